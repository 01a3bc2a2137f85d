"""The other formats in a file: those of the lines that its main format rejects."""

from collections import Counter
from dataclasses import dataclass, replace
from threading import Lock

import polars as pl

from logtop.formats.base import Ambiguous, Format, nothing
from logtop.formats.detection.detect import detect
from logtop.formats.detection.fitting import is_proxied
from logtop.formats.detection.sample import Hints
from logtop.formats.inference.column import ENOUGH
from logtop.formats.inference.durations import BY_DECIMALS
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.text import lines_of, text_of
from logtop.formats.values.shapes import ERROR_LINE, LIKE_A_REQUEST

#: A format is made again from more lines until it has been made from this many.
_ENOUGH = 150
_MOST_FORMATS = 32
#: After this many kinds of line have led nowhere, only common ones are tried.
_PATIENCE, _COMMON = 40, 20
_MOST_SHAPES = 20_000


@dataclass
class OtherFormat:
    """One further format, with the lines that it was made from."""

    format: Format
    examples: list[str]
    #: How many examples it had when it was last made.
    made_from: int


def may_be_requests(lines: pl.Series) -> pl.Series:
    """Marks the lines that look like requests and have a status, and are not from a server's error log."""
    return (
        lines.str.contains(LIKE_A_REQUEST) & lines.str.contains(r"\b[1-5][0-9]{2}\b") & ~lines.str.contains(ERROR_LINE)
    )


class OtherFormats:
    """Finds and remembers the formats of the lines that one main format rejects. Any thread may use it."""

    def __init__(self, main: Format, hints: Hints) -> None:
        self.known: list[OtherFormat] = []
        self._main, self._hints, self._lock = main, hints, Lock()
        #: By their shape, how many lines have been seen that fit nothing, and how many when they were last tried.
        self._seen: Counter[str] = Counter()
        self._tried: dict[str, int] = {}

    def refine(self, other: OtherFormat, lines: pl.Series) -> None:
        """Detects a format again with more examples, if it was made from only a few lines."""
        if other.made_from >= _ENOUGH:
            return
        spread = lines.gather_every(len(lines) // 200 + 1)
        with self._lock:
            other.examples += spread.gather(_accepted(other.format, spread)).to_list()
            if len(other.examples) >= 1.5 * other.made_from:
                other.format = self._detect(other.examples) or other.format
                other.made_from = len(other.examples)

    def discover(self, lines: pl.Series, known_count: int) -> bool:
        """Looks for one more format in lines that the first `known_count` reject. True if there are more now."""
        shapes = lines.str.head(300).str.replace_all(r'"[^"]*"([^:])', "q$1").str.replace_all(r"[0-9.]+", "0")
        shapes = shapes.str.replace_all(r"/[^ \t|]*|[\w-]*[^\W0][\w-]*", "a").str.head(80)
        with self._lock:
            if len(self.known) != known_count or known_count >= _MOST_FORMATS:
                return len(self.known) > known_count
            counts = dict(shapes.value_counts(sort=True).head(50).iter_rows())
            self._seen.update(counts if len(self._seen) < _MOST_SHAPES else ())
            # Detection is slow, so a shape that led nowhere waits until it has become twice as common.
            least = 1 if len(self._tried) < _PATIENCE else _COMMON
            totals = {shape: max(self._seen[shape], count) for shape, count in counts.items()}
            due = [shape for shape in totals if totals[shape] >= max(least, 2 * self._tried.get(shape, 0))]
            for group in [due] * (len(due) > 1) + [[shape] for shape in due[:8]]:
                alike = lines.filter(shapes.is_in(group))
                examples = alike.gather_every(len(alike) // 200 + 1)
                if (format := self._detect(examples.to_list())) and (accepted := _accepted(format, examples)):
                    self.known.append(OtherFormat(format, examples.gather(accepted).to_list(), len(accepted)))
                    return True
                if len(group) == 1:
                    self._tried[group[0]] = totals[group[0]]
            return False

    def _detect(self, lines: list[str]) -> Format | None:
        text = text_of(lines)
        try:
            detected = detect(text, self._hints, only_requests=True)
        except Ambiguous:
            return None
        if not detected or detected.header_lines or not self._is_proven(format := detected.format):
            return None
        is_a_guess = len(lines) < ENOUGH and any(why.startswith(BY_DECIMALS) for *_, why in format.explanation.reasons)
        if is_a_guess and isinstance(format, PatternFormat) and "duration_ms" not in self._main.provides:
            format = format.without_duration()  # or a few odd lines would give the percentiles of the whole log
        is_through_proxies = self._main.is_proxied or is_proxied(
            format, format.envelope.open(lines_of(text)).lines, is_a_part=True
        )
        date_order = self._hints.date_order or self._main.date_order
        return replace(format, date_order=date_order, is_proxied=is_through_proxies)

    def _is_proven(self, format: Format) -> bool:
        """Whether a format is surely one of requests. An application's messages name paths and statuses too."""
        needed = {"page", "status"} | (self._main.provides & {"ip"} if format.name == "inferred" else set())
        tokens = format.layout.tokens if isinstance(format, PatternFormat) and format.layout else ()
        labels = [token.split()[-1] for token in tokens if isinstance(token, str) and token.endswith("=")]
        return format.provides >= needed and len(labels) == len(set(labels))


def _accepted(format: Format, lines: pl.Series) -> list[int]:
    inner = format.envelope.open(lines)
    return sorted(set(inner.numbered(format.split(inner.lines, nothing).lines).tolist()))
