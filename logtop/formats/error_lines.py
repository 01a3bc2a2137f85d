"""Reads the lines of nginx's and Apache's error logs, and takes out of each what varies from line to line."""

from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from aggregators.columns.series import patch
from logtop.formats.envelopes.finding import peel
from logtop.formats.envelopes.opening import Envelope
from logtop.formats.values.secrets import hidden_in
from logtop.formats.values.shapes import ERROR_LINE
from logtop.native.regexes import extract

#: For each server: the start of its lines, the layout of their time, and the start of what is added about the request.
_SERVERS = (
    (
        r"^(?P<time>[0-9/]{10} [0-9:]{8}) \[(?P<level>[a-z]+)\] [0-9]+#[0-9]+: (?:\*[0-9]+ )?(?P<text>.*)",
        "%Y/%m/%d %H:%M:%S",
        (", client: ", ", server: ", ", context: ", ' [file "'),
    ),
    (
        r"^\[[A-Z][a-z]{2} (?P<time>[A-Z][a-z]{2} +[0-9]+ [0-9:.]+ [0-9]{4})\] "
        r"\[(?:[a-z_0-9]*:)?(?P<level>[a-z0-9]+)\] (?P<text>.*)",
        "%b %e %H:%M:%S%.f %Y",
        (", referer", ' [file "'),
    ),
)
#: Apache gives each line of a Python traceback a head of its own. Only the last says what went wrong.
_OF_A_STACK_TRACE = r"^(?:\[(?:pid|client|remote) [^\]]*\] )*(?:  |Traceback \(most|$)"
_LONGEST_READ, _LONGEST_SHOWN, _SAMPLE = 2100, 200, 200
#: Each step has a regex for what varies, one for what looks like that but says what went wrong, and the replacement.
_STEPS = (
    # Stack traces, and the labels in brackets that Apache and ModSecurity add
    (r'(?:\\[nr]|Stack trace:).*|\[(?:pid|client|remote) [^\]]*\] ?| \[[a-z_]+ ".*', "", ""),
    # The quotes around all that an application has written, and any message after its first
    (r"""(?:FastCGI sent in stderr: "|Got error ')(?:PHP message: )?|PHP message: .*""", "", ""),
    (r"""" while reading \w+ header from upstream$|(with message )'([^']*)'""", "", "${1}${2}"),
    # The folder of the script in which an error arose
    (r"\bin /(?:[^/]*/)*([\w.-]+\.[a-z]{2,4})(?: on line |:)([0-9]{1,5})\b", "", "in ${1} on line ${2}"),
    # nginx does not escape a quote, so all from the first to the last is taken out
    (r'^user ".*" was not found in ".*', "", "user … not found"),
    (r'^([^"]*)"(?:[^"]*"[^"]*")*[^"]*$|".*"', "", '${1}"…"'),
    (r"\B['`][^']*(?:'\B|$)", "", "'…'"),
    (r"\b'$", "", ""),
    # URLs and paths, mail addresses, the values of parameters, and the names of users
    (r"(: )/.*", "", "${1}…"),
    (
        r"[a-z]+:/\S*[^\s:,)]|\b[A-Za-z]+:[A-Za-z]\S*|\B(?:\.{0,2}/[^\s/:,()]*)+/?(?:\?\S*)?|\S+@\S+|\b[\w.-]+=\S+",
        "",
        "…",
    ),
    (r"\b([Uu]ser(?:name)?) [^:]+?(:| not found)", "", "${1} …${2}"),
    # Addresses, ids and amounts, but not the numbers of errors, statuses and lines, or names such as accept4()
    (
        r"\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*[0-9][0-9A-Fa-f]*(?:\]:[0-9]+)?|[\w.%+-]*[0-9](?:[\w.%+:-]*\w)?",
        r"\([0-9]{1,5}(?:: |\))|\bAH[0-9]{5}\b|\b(?:code|status|signal) [0-9]{1,3}\b|\bin [\w.-]+ on line [0-9]+"
        r"|\berror:[0-9A-F]{8}:|\b[A-Za-z_]+[0-9]{1,2}(?:_[a-z_]+)?\(|\b(?:SSL|TLS|HTTP|IP|SIG[A-Z]+)[v/]?[0-9](?:\.[0-9])?\b",
        "…",
    ),
)


def envelope_of(lines: pl.Series) -> Envelope | None:
    """Finds what syslog or a container has put around some error lines. None if they are not error lines."""
    found = (
        (pl.Series(inner, dtype=pl.String).str.contains(f"^(?:{ERROR_LINE})").sum(), envelope)
        for envelope, inner in peel(lines.gather_every(len(lines) // _SAMPLE + 1).to_list(), 0.2, ())
    )
    count, envelope = max(found, key=lambda each: each[0])
    return envelope if count else None


def error_lines_in(lines: pl.Series) -> pl.DataFrame:
    """Gives the `line`, `time`, `level` and message `text` of each error line among some lines.

    Neither server logs its time zone, so `time` is the local time as if it were in UTC.
    """
    frames = []
    for start, layout, about_the_request in _SERVERS:
        is_its, fields = extract(lines, start)
        frame = pl.DataFrame({"line": lines, **fields}).filter(is_its)
        frames.append(
            frame.select(
                "line",
                pl.col("time").str.to_datetime(layout, strict=False).dt.epoch("s"),
                "level",
                _before(about_the_request, pl.col("text").str.head(_LONGEST_READ)).alias("text"),
            )
        )
    frame = pl.concat(frames).drop_nulls("time").filter(~pl.col("text").str.contains(_OF_A_STACK_TRACE))
    texts = frame["text"].unique()
    return frame.with_columns(pl.col("text").replace_strict(texts, _messages(texts), return_dtype=pl.String))


def _before(marks: Iterable[str], texts: pl.Expr) -> pl.Expr:
    for mark in marks:
        texts = texts.str.splitn(mark, 2).struct[0]
    return texts


def _messages(texts: pl.Series) -> pl.Series:
    texts = texts.str.replace_all("[\x01\x02]", "")
    for varies, stays, mark in _STEPS:
        if stays:  # every match is put between two marks, and those with nothing between them are what varied
            texts = texts.str.replace_all(f"({stays})|{varies}", "\x01${1}\x02")
            texts = texts.str.replace_all("\x01\x02", mark, literal=True).str.replace_all("[\x01\x02]", "")
        else:
            texts = texts.str.replace_all(varies, mark)
    texts = texts.str.replace_all(r"\s+", " ").str.replace_all("…(?:[ .:/-]?…)+", "…").str.strip_chars(" ,")
    texts = patch(texts, texts.str.len_chars() > _LONGEST_SHOWN, lambda long: long.str.head(_LONGEST_SHOWN) + "…")
    return texts.replace_strict(known := texts.unique(), list(map(_hidden, known)), return_dtype=pl.String)


_hidden = lru_cache(1 << 12)(hidden_in)
