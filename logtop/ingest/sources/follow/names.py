"""What rotation does to the name of a log."""

import re
from functools import lru_cache

from logtop.ingest.sources.paths import is_hadoop_part

_ARCHIVE = re.compile(r"\.(?:gz|bz2|xz|zst|zstd|deflate|snappy|lz4)(?:\.tmp)?$")
_DATE = r"(?:\d{4}-\d\d(?:-\d\d)?|\d{6})[\dT:._-]*Z?(?:-size|-time)?"
_ROTATED = (
    re.compile(rf"(.+?)[._-](?:{_DATE}|\d+|old|bak|backup)()"),
    # A bare number before the extension counts only after a dot: web-2.log is another server's log.
    re.compile(rf"(.+?)(?:[._-]{_DATE}|\.\d+)(\.[A-Za-z]\w*)"),
)


def without_archive_suffix(path: str) -> str:
    return _ARCHIVE.sub("", path)


@lru_cache(maxsize=1 << 16)
def earlier_names(name: str) -> tuple[str, ...]:
    """The names that a file may have had before rotation gave it this one, the nearest first."""
    earlier = without_archive_suffix(name)
    if earlier == name and not is_hadoop_part(name):
        match = next(filter(None, (pattern.fullmatch(name) for pattern in _ROTATED)), None)
        earlier = match[1] + match[2] if match else name
    return () if earlier in (name, "") else (earlier, *earlier_names(earlier))


def family_of(name: str) -> str:
    """The same for a log and all its rotations."""
    return (name, *earlier_names(name))[-1]


def is_draft_of(path: str, log: str) -> bool:
    """Whether it is a usual name for the next version of a file, while that is being written."""
    return path.startswith(log) and path.removeprefix(log) in (".tmp", ".temp", ".new", ".part")


def rotation_number(name: str) -> int | None:
    match = re.search(r"\.(\d{1,3})(?:\.[A-Za-z]\w*)?$", without_archive_suffix(name))
    return int(match[1]) if match else None
