"""Hadoop's rules for the names in a folder: hidden files, parts, partitions, and the marks that a job leaves."""

import re
from collections.abc import Container
from urllib.parse import unquote

from logtop.client.notices import Notice, warnings

#: A job writes into the folder TEMPORARY, and leaves the file SUCCESS when it has finished.
TEMPORARY, SUCCESS = "_temporary", "_SUCCESS"
#: What Hive writes in a `key=value` folder's name where there is no value.
NO_PARTITION_KEY = "__HIVE_DEFAULT_PARTITION__"
_PART = re.compile(r"part-(?:[mr]-)?\d{5}|\d{6}_\d")


def is_hidden(name: str) -> bool:
    """Tells whether a name is one that Hadoop does not take for data, or that of an upload under way."""
    return name.startswith(("_", ".")) or name.endswith("._COPYING_")


def is_hadoop_part(path: str) -> bool:
    """Tells whether a file is named as the output of one task is, such as `part-r-00000` or `000000_0`."""
    return bool(_PART.match(path.rpartition("/")[2]))


def partitions_of(path: str) -> tuple[tuple[str, str], ...]:
    """Returns the key and the value of each `key=value` folder above a file."""
    if "=" not in path:
        return ()
    folders = (folder.partition("=") for folder in re.split(r"[/\\]", path)[:-1])
    return tuple(
        (key, "" if value == NO_PARTITION_KEY else unquote(value))
        for key, equals, value in folders
        if equals and key.isidentifier()
    )


def unfinished_job(folder: str, names: Container[str]) -> list[Notice]:
    """Returns a warning if the names in a folder show that a job is still writing to it."""
    if TEMPORARY in names and SUCCESS not in names:
        return warnings([f"{folder} has _temporary and no _SUCCESS: its job has not finished, so parts may be missing"])
    return []
