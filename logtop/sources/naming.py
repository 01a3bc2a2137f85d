"""Gives each of several logs its `source`: its host, or the part of its path that tells it from the others."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.follow.names import family_of, is_rotated
from logtop.sources.paths import absolute, split_url

#: A log's folders and name, without what differs among its own files.
Log = tuple[str, ...]
_DAY = r"20[0-9]{2}[-_]?[01][0-9][-_]?[0-3][0-9]"
_HOUR = rf"(?<![0-9]){_DAY}[-_T]?[0-2][0-9](?:[0-9]{{2}}){{0,2}}(?![0-9])"
#: A service names each file for its hour, and goes on with a node's address or a random id. People go on with a host.
_FROM_THE_HOUR_ON = re.compile(rf"^{_HOUR}[._-](?=[a-z][a-z-]*[0-9]{{0,3}}\.[a-z])|[._-]?{_HOUR}.*")
#: What else a program puts in a name to make it new: a day, a UUID, a serial number, or Fluent Bit's random word.
_MADE_UP = re.compile(
    rf"(?:^|[._+-])(?:{_DAY}|[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|[0-9]{{6,}}|object\w{{8}})(?![0-9a-z])"
    r"|^[0-9]+(?=\.[A-Za-z]|-object|$)|\+[0-9]+"
)
_DATED_FOLDERS = re.compile(rf"/(?:20[0-9]{{2}}(?:[/-][0-9]{{1,2}}){{0,4}}|{_DAY}[0-9T_:.Z-]*|\w+=[0-9T%:-]*)(?=/)")
_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")
#: What says nothing about which log it is: first at the end of a name, and then at its start.
_USUAL_ENDING = re.compile(r"(?:[._-](?:access|log|json|jsonl|txt|csv|tsv|[0-9a-f]{16}))+$")
_USUAL_START = re.compile(r"^[._-]*(?:access(?:[._-]log)?[._-]|elasticloadbalancing_[a-z0-9-]+_)?")


@lru_cache(1 << 12)
def log_behind(path: str) -> Log:
    """Returns what the files of one log have in common, whether they are rotations or are named for their time."""
    folder, name = os.path.split(absolute(path))
    # 10.0.0.1.log is no rotation of 10.0.0.log
    name = _ADDRESS.sub(lambda address: address[0].replace(".", "\0"), name)
    name = _MADE_UP.sub("", family_of(_FROM_THE_HOUR_ON.sub("", name))).replace("\0", ".")
    folders = filter(None, _DATED_FOLDERS.sub("", f"{folder}/").split("/"))
    return (*(each.rpartition("=")[2] for each in folders), name)


def host_of(path: str) -> str:
    """Returns the host of an ssh URL, with its port if it has one. Any other path has none."""
    return split_url(path)[0].rpartition("@")[2].removeprefix("ssh://") if path.startswith("ssh://") else ""


class SourceNames:
    """Names the logs that it has been shown. A log keeps its name when more turn up.

    A single log gets no name, unless the run `has_other_inputs` to tell it from.
    """

    def __init__(self, *, has_other_inputs: bool = False) -> None:
        self._fewest = 1 if has_other_inputs else 2
        self._names: dict[Log, str] = {}

    def add(self, paths: Iterable[str]) -> bool:
        """Takes note of some more files. True if some log has got its name."""
        count = len(self._names)
        for path in sorted(filter(_may_be_an_access_log, paths), key=is_rotated):
            self._names.setdefault(self._log_of(path), "")
        if is_naming := count < len(self._names) >= self._fewest:
            self._names = {log: self._names[log] or name for log, name in _told_apart(list(self._names)).items()}
        return is_naming

    def of(self, path: str) -> str:
        """Returns the source of a file's requests, or "" if they need none."""
        return host_of(path) or (self._names.get(self._log_of(path), "") if self._names else "")

    def _log_of(self, path: str) -> Log:
        log = log_behind(path)
        above = (*log[:-2], log[-1])  # logrotate's olddir keeps the rotations in a folder below the log
        return above if log not in self._names and above in self._names and is_rotated(path) else log


def _may_be_an_access_log(path: str) -> bool:
    """The files of an export are parts of one table, and an error log lies beside most access logs."""
    return not (host_of(path) or is_hadoop_part(path) or re.search(r"error[._-]log[^/]*$|\.parquet$", path))


def _told_apart(logs: list[Log]) -> dict[Log, str]:
    names = [_USUAL_START.sub("", _USUAL_ENDING.sub("", log[-1])) or "/".join(log[-2:-1]) for log in logs]
    if len(set(names)) == len(logs):
        return dict(zip(logs, names, strict=True))
    start, end = _shared_parts(logs), _shared_parts([log[::-1] for log in logs])
    middles = ("/".join(log[start : len(log) - end]).strip("/") for log in logs)
    return {log: middle or name for log, middle, name in zip(logs, middles, names, strict=True)}


def _shared_parts(logs: list[Log]) -> int:
    """How many parts they all begin with."""
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*logs, strict=False)))
