"""Requests that were written with no newline between them, as syslog's datagrams are."""

import re
from itertools import pairwise

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.series import patch
from logtop.formats.envelopes.documents import objects_in
from logtop.formats.text import null_as_false
from logtop.formats.values.shapes import BSD_TIME, LIKE_A_REQUEST, METHOD, TIME
from logtop.native.arrow import Texts
from logtop.native.library import call

RUN_TOGETHER = "it holds several requests with no newline between them"
#: A cheap test, which few other lines pass.
MAY_BE_SEVERAL = rf'{METHOD}\W.*{METHOD}\W|[}}\[] ?\{{ *"|UnixNano"'
_STAMP = rf"{TIME}|{BSD_TIME}|\b1[0-9]{{9}}\.[0-9]{{3}}\b"
#: A quote that a request follows closes nothing: the field before it was cut short.
_QUOTED = rf'(?<!\\)"((?:[^"\\]++|\\.)*+)"(?!{METHOD} )'
_REQUEST = rf'{METHOD}"?[ \t|]+(?:\w+[=:])?"?(?:/|https?:)'
_WORD = r"[\w.:%@-]"
_METHOD_ENDINGS = np.array(
    [int.from_bytes(ending.encode(), "little") for ending in set(re.findall(r"[A-Z]{3}\b", METHOD))], np.int32
)


def count_methods(lines: pl.Series) -> Ints:
    """Counts the words of each line that look like methods. That is a far cheaper test than `MAY_BE_SEVERAL`."""
    texts, counts = Texts(lines), np.empty(len(lines), np.int32)
    call("count_methods", texts.record, _METHOD_ENDINGS, len(_METHOD_ENDINGS), counts)
    return counts


def hold_several(lines: pl.Series) -> pl.Series:
    """Marks the lines that hold more than one request, or a list of them."""

    def checked(likely: pl.Series) -> pl.Series:
        return pl.Series([line if requests_in(line) != [line] else None for line in likely], dtype=pl.String)

    if not (is_likely := null_as_false(lines.str.contains(MAY_BE_SEVERAL))).any():
        return is_likely
    return is_likely & patch(lines, is_likely, checked).is_not_null()


def requests_in(line: str) -> list[str]:
    """Splits a line into its requests. Gives none if it holds several and it is unclear where one ends."""
    if re.match(r'(?:\[ ?)?\{ *"', line):
        return objects_in(line)
    # What a client sent stands between quotes, and may imitate a line.
    bare = re.sub(_QUOTED, lambda match: f'"{_masked(match[1])}"', line)
    stretches = pairwise([0, *_beginnings(bare), len(line)])
    starts = [0, *[start for start, end in stretches if re.search(LIKE_A_REQUEST, line[start:end])][1:]]
    # In `200 5121.2.3.4`, nothing tells where the size ends and the next client begins.
    are_clear = all(re.search(r'[^\s|=,;\[]$|" $', bare[start - 2 : start]) for start in starts[1:])
    requests = [line[start:end].strip(" ") for start, end in pairwise([*starts, len(line)])]
    # Some proxies log what they passed on as well as what they were asked.
    marks = re.findall(f'"{_REQUEST}', bare) or re.findall(_REQUEST, bare)
    if len(marks) > 2 * len(starts) or (len(starts) == 1 < len(marks) and re.search(f"[0-9]{_REQUEST}", bare)):
        return []
    if are_clear:
        return requests if len(requests) > 1 else [line]
    begins_with_a_word = re.match(_WORD, line) and not re.match(_STAMP, line)
    return [] if begins_with_a_word else [line]  # a second time after a space is just another field


def _masked(quoted: str) -> str:
    request = re.match(rf"(?:{METHOD} )?(?:/|https?:)|{METHOD}$|(?:{_STAMP})$", quoted)
    return (request[0] if request else "").ljust(len(quoted), "_")


def _beginnings(line: str) -> list[int]:
    """Finds where later requests may begin: where the line looks as it does from its start to its first time."""
    if not (stamp := re.search(_STAMP, line[:400])):
        return []
    head = "".join(
        f"{_WORD}+" if place % 2 else re.escape(part)
        for place, part in enumerate(re.split(f"({_WORD}+)", line[: stamp.start()]))
    )
    time = re.sub(
        r"[0-9]|[A-Za-z]|(?:\\ )+[0-9]?",
        lambda match: "[0-9]" if match[0].isdigit() else "[A-Za-z]" if match[0].isalpha() else " +[0-9]?",
        re.escape(stamp[0][:15]),
    )
    # Without this, a long word would be tried from each of its letters.
    at_a_word = f"(?<!{_WORD})" if head.startswith(_WORD) else ""
    return [match.start() for match in re.compile(at_a_word + head + time).finditer(line, stamp.end())]
