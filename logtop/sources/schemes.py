"""Looks up the source of a path by its scheme."""

from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name

from logtop.errors import UsageError
from logtop.sources.local import LOCAL
from logtop.sources.locations import SYSLOG
from logtop.sources.paths import scheme_of
from logtop.sources.source import ABSENT, Kind, Source

#: For each scheme, the module and class of its source. A module is imported when a path first needs it.
SCHEMES = {
    "ssh": "logtop.sources.ssh.files:SshFiles",
    "s3": "logtop.sources.s3:S3",
    "hdfs": "logtop.hadoop.hdfs:Hdfs",
    "viewfs": "logtop.hadoop.hdfs:Hdfs",
}


def source_of(path: str) -> Source:
    """Returns the source that has a path. Raises UsageError if its scheme is unknown."""
    if not (scheme := scheme_of(path)):
        return LOCAL
    check_schemes([path])
    if scheme == SYSLOG:
        raise UsageError(
            "syslog:// never ends, so it needs `watch` or `serve`. Give that a --store, and ask the store."
        )
    return _load(SCHEMES[scheme])


def check_schemes(paths: Iterable[str]) -> None:
    """Raises UsageError if some path has an unknown scheme. It imports no source."""
    for scheme in filter(None, map(scheme_of, paths)):
        if scheme not in (*SCHEMES, SYSLOG):  # the rest of the URL is not shown, since it may hold a secret
            known = ", ".join(f"{each}://" for each in (*SCHEMES, SYSLOG))
            raise UsageError(f"logtop does not know {scheme}:// paths. Give a local path, or one of {known}.")


def is_file(path: str) -> bool:
    """Tells whether there is a file at a path. Raises OSError if its source cannot say."""
    try:
        return source_of(path).stat(path).kind is Kind.FILE
    except (*ABSENT, PermissionError):
        return False


@cache
def _load(name: str) -> Source:
    source: Source = resolve_name(name)()
    return source
