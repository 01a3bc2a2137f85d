"""Rewords the command line's messages for someone who reads a page, and has no command line."""

import re
from datetime import datetime

from aggregators.columns.moments import reading, zone_name
from aggregators.columns.timestamps import seconds_of

#: The options that a page's address has too, and what they are called there.
_ON_THE_PAGE = {"where": "a filter", "since": "since", "until": "until", "by": "by", "top": "top", "per": "per"}
_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z-]*)")
#: Advice that comes after a comma or a semicolon, and needs a flag or a command.
_ADVICE = re.compile(r"[,;] (?:or |and |so )?(?:use|give|raise|run|in a watch) [^.]*(?:--[a-z]|logtop [a-z])[^.]*")
#: A list of all fields is more than a phone has room for, and is not needed after a good guess.
_AFTER_A_GUESS = re.compile(r"(though there is '[^']*'\.) Pick from: .*")
_IN_UTC = re.compile(r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_FOLDERS = re.compile(r"(?<=\bin )[~.]*/\S*/(?=\S+ (?:come|is not UTF))")


def for_a_reader(message: str, utc_offset: int = 0) -> str:
    """Returns a message with its times on the log's clock, and without its advice about flags and commands."""

    def local(time: re.Match[str]) -> str:
        seconds = seconds_of(datetime.fromisoformat(time[0].removesuffix("Z")))
        return f"{reading(seconds, utc_offset)} {zone_name(utc_offset)}"

    message = _IN_UTC.sub(local, _ADVICE.sub("", _FOLDERS.sub("", re.sub(r"^--[a-z-]+: ", "", message))))
    first, *others = re.split(r"(?<=\.) (?=[A-Z-])", _AFTER_A_GUESS.sub(r"\1", message))
    others = [
        each
        for each in others
        if {*_FLAG.findall(each)} <= {*_ON_THE_PAGE} and not re.search(r"(?i)(?:use|run:?) .?logtop ", each)
    ]
    return _FLAG.sub(lambda flag: _ON_THE_PAGE.get(flag[1], flag[1].replace("-", " ")), " ".join([first, *others]))


def short_name(source: str) -> str:
    """Returns what an input is called, without its folders."""
    return source.rstrip("/").rpartition("/")[2] or source
