"""What rotation does to the name of a log."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from logtop.sources.paths import is_hadoop_part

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


def log_of(path: str) -> str:
    """The path of the log that a file is, or is a rotation of."""
    folder, name = os.path.split(path)
    return os.path.join(folder, family_of(name))


def have_the_same_log_name(path: str, other: str) -> bool:
    """In whichever folders they are."""
    return family_of(os.path.basename(path)) == family_of(os.path.basename(other))


def families_of(path: str) -> list[Family]:
    """The folder and name of the log that a file belongs to. A symlink's rotations may also lie beside its target."""
    aliases = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
    return [(os.path.dirname(os.path.abspath(alias)), family_of(os.path.basename(alias))) for alias in aliases]


def is_rotated(path: str) -> bool:
    return bool(earlier_names(os.path.basename(path)))


def is_named_as_a_log(path: str) -> bool:
    return bool(re.search("(?i)log|access", os.path.basename(path))) or is_hadoop_part(path)


def is_backup(path: str) -> bool:
    """Whether it has a name that people give to copies more often than servers do to rotations."""
    return without_archive_suffix(path).endswith(("old", "bak", "backup"))


def rotation_number(name: str) -> int | None:
    match = re.search(r"\.(\d{1,3})(?:\.[A-Za-z]\w*)?$", without_archive_suffix(name))
    return int(match[1]) if match else None


def rotation_date(name: str) -> int | None:
    """The day or hour in a rotation's name, in seconds from 1970."""
    if is_rotated(name) and (dates := re.findall(r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)(?:[-_T]?(\d\d))?", name)):
        year, month, day, hour = (int(part or 0) for part in dates[-1])
        with suppress(ValueError):
            return int(datetime(year, month, day, hour, tzinfo=UTC).timestamp())
    return None
