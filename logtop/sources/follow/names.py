"""What rotation does to the name of a log."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.local import LOCAL
from logtop.sources.paths import absolute, is_url, split_path

#: A log's folder and name.
Family = tuple[str, str]
_ARCHIVE = re.compile(r"\.(?:gz|bz2|xz|zst|zstd|deflate|snappy|lz4)(?:\.tmp)?$")
_DATE = r"(?:\d{4}-\d\d(?:-\d\d)?|\d{6})[\dT:._-]*Z?(?:-size|-time)?"
_ROTATED = (
    re.compile(rf"(.+?)[._-](?:{_DATE}|\d+|old|bak|backup)()"),
    # A bare number before the extension counts only after a dot: web-2.log is another server's log.
    re.compile(rf"(.+?)(?:[._-]{_DATE}|\.\d+)(\.[A-Za-z]\w*)"),
)


def without_archive_suffix(path: str) -> str:
    """Removes an ending such as `.gz` from a path."""
    return _ARCHIVE.sub("", path)


@lru_cache(maxsize=1 << 16)
def earlier_names(name: str) -> tuple[str, ...]:
    """Returns the names that a file may have had before rotation gave it this one, the latest first."""
    earlier = without_archive_suffix(name)
    if earlier == name and not is_hadoop_part(name):
        match = next(filter(None, (pattern.fullmatch(name) for pattern in _ROTATED)), None)
        earlier = match[1] + match[2] if match else name
    return () if earlier in (name, "") else (earlier, *earlier_names(earlier))


def family_of(name: str) -> str:
    """Returns the name that a log and all its rotations share: `access.log` for `access.log.2.gz`."""
    return (name, *earlier_names(name))[-1]


def log_of(path: str) -> str:
    """Returns the path of the log that a file is, or is a rotation of."""
    folder, name = split_path(path)
    return os.path.join(folder, family_of(name))


def have_the_same_log_name(path: str, other: str) -> bool:
    """Tells whether two files are named after the same log, in whichever folders they are."""
    return family_of(os.path.basename(path)) == family_of(os.path.basename(other))


def families_of(path: str) -> list[Family]:
    """Returns the folder and name of the log that a file belongs to, and for a symlink those of its target too."""
    # Only local links are looked into, since a checkpoint may name a host that this run has no reason to contact.
    aliases = dict.fromkeys([path, path if is_url(path) else LOCAL.link_target(path)])
    return [(folder, family_of(name)) for folder, name in map(split_path, map(absolute, aliases))]


def is_rotated(path: str) -> bool:
    """Tells whether a file has a name that rotation or compression gives."""
    return bool(earlier_names(os.path.basename(path)))


def is_named_as_a_log(path: str) -> bool:
    """Tells whether a file's name suggests that a server or a job wrote it, and not a person."""
    return bool(re.search("(?i)log|access", os.path.basename(path))) or is_hadoop_part(path)


def is_backup(path: str) -> bool:
    """Tells whether a file has a name that people give to copies more often than servers do to rotations."""
    return without_archive_suffix(path).endswith(("old", "bak", "backup"))


def rotation_number(name: str) -> int | None:
    """Returns the number in a rotation's name: 2 for `access.log.2.gz`."""
    match = re.search(r"\.(\d{1,3})(?:\.[A-Za-z]\w*)?$", without_archive_suffix(name))
    return int(match[1]) if match else None


def rotation_date(name: str) -> int | None:
    """Returns the day or hour in a rotation's name, in seconds from 1970."""
    if is_rotated(name) and (dates := re.findall(r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)(?:[-_T]?(\d\d))?", name)):
        year, month, day, hour = (int(part or 0) for part in dates[-1])
        with suppress(ValueError):
            return int(datetime(year, month, day, hour, tzinfo=UTC).timestamp())
    return None
