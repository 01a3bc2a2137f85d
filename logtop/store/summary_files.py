"""The files in which a store caches figures that it has counted. Any of them may be deleted at any time."""

import io
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, glob

from logtop.files import replacing, write_private

SUMMARIES = "summaries"
_MOST_FILES = 4


def read(folder: str, name: str) -> dict[str, bytes] | None:
    """Gives the members of a summary's archive by name, or None if it is missing or damaged."""
    path = os.path.join(folder, SUMMARIES, name)
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
    except Exception:  # damage has many classes of error, and all mean the same
        return None
    with suppress(OSError):
        os.utime(path)
    return members


def write(folder: str, name: str, members: Mapping[str, bytes]) -> None:
    """Saves a summary, whole or not at all, and removes the least recently used ones. Raises OSError."""
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    os.makedirs(home := os.path.join(folder, SUMMARIES), 0o700, exist_ok=True)
    with replacing(os.path.join(home, name)) as draft:
        write_private(draft, data.getbuffer(), is_durable=False)
    _remove(sorted(_files(folder), key=os.path.getmtime)[:-_MOST_FILES])


def remove_all(folder: str) -> None:
    """Deletes every summary. They name the visitors and pages of requests, so they must not outlive those."""
    _remove(_files(folder))


def _files(folder: str) -> list[str]:
    return glob(os.path.join(escape(folder), SUMMARIES, "*"))


def _remove(paths: list[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
