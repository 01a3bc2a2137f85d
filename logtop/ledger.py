"""The account of what was read: lines, rejects, formats, and what the user should know about them."""

import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from aggregators.catalog import Schema
from aggregators.dictionary import Derivation
from aggregators.misses import Misses
from aggregators.moments import reading
from aggregators.query import Lines
from aggregators.spans import Ends, Span
from logtop.formats.base import WEB_TABLES, Format
from logtop.formats.following import opened
from logtop.formats.values.secrets import hidden_in
from logtop.formats.values.texts import PRIVATE_NETWORKS
from logtop.options import Options
from logtop.parsing import REJECTS_KEPT, Parsed
from tui.display import plural

_FIRST_KEPT = 5
_MOST_DOUBTS = 4
#: Until a line has been read, a log is taken for the commonest kind.
_FIELDS_OF_NOTHING = frozenset(
    {"pv", "visitor", "bytes", "ip", "page", "status", "method", "agent", "referrer", "time"}
)


@dataclass(frozen=True)
class Reject:
    """A line that could not be read."""

    file: str
    #: From 1; None where reading began mid-file.
    line: int | None
    #: None if it was too long to keep.
    text: str | None
    format: Format

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def reason(self) -> str:
        if self.text is None:
            return "the line is over 1 MiB"
        return self.format.why_rejected(opened(self.format, f"{self.text}\n".encode()).decode()[:-1])


@dataclass
class Ledger:
    """All that has been parsed, but for the rows."""

    lines: Lines = field(default_factory=Lines)
    fields: frozenset[str] = frozenset()
    #: Each format's name, in order of appearance, with its main tables.
    formats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    first_rejects: list[Reject] = field(default_factory=list)
    last_rejects: deque[Reject] = field(default_factory=lambda: deque(maxlen=REJECTS_KEPT))
    #: In the origin that was added to last.
    lines_passed: int = 0
    #: Of all requests, selected or not.
    ends: Ends = field(default_factory=Ends)
    misses: Misses = field(default_factory=Misses)
    #: How many requests came through a private proxy that was not trusted, and one such proxy.
    proxied: int = 0
    a_proxy: str | None = None
    #: By field, how many of its values could not be read, and one of them.
    unread: dict[str, tuple[int, str]] = field(default_factory=dict)
    #: By file, what its latest format leaves unsettled.
    doubts: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: The files whose proxies are trusted unasked, and those that are not all UTF-8.
    trusting: dict[str, None] = field(default_factory=dict)
    mended: dict[str, None] = field(default_factory=dict)

    def add(self, parsed: Parsed) -> None:
        """In the order that the pieces were read."""
        self.lines += parsed.lines
        self.fields |= parsed.fields
        self.ends += parsed.ends
        self.misses += parsed.misses or Misses()
        for found in parsed.formats:
            self.formats.setdefault(found.name, found.main)
        for outcome in parsed.pieces:
            piece, origin = outcome.piece, outcome.piece.block.origin
            passed = origin.lines_passed + piece.lines_before
            self.lines_passed = origin.lines_passed = passed + outcome.line_count
            for line, text in sorted(outcome.rejects, key=lambda reject: reject[0]):
                number = None if origin.is_mid_file else passed + line + 1
                self.last_rejects.append(Reject(origin.name, number, text, piece.format))
                if len(self.first_rejects) < _FIRST_KEPT:
                    self.first_rejects.append(self.last_rejects[-1])
            self.doubts[origin.name] = piece.format.explanation.doubts
            if outcome.is_mended:
                self.mended[origin.name] = None
            if piece.format.is_proxied:
                self.trusting[origin.name] = None
        mains, name = {id(outcome.piece.format) for outcome in parsed.pieces}, parsed.pieces[-1].piece.block.origin.name
        for found in (found for found in parsed.formats if id(found) not in mains):
            self.doubts[f"{name}\0other"] = found.explanation.doubts
            self.trusting |= {name: None} if found.is_proxied else {}
        for proxies in filter(len, parsed.proxies):
            self.proxied += len(proxies)
            self.a_proxy = self.a_proxy or proxies[0]
        for name, values in parsed.unread:
            self._count_unread(name, len(values), hidden_in(values[0][:200])[:60])

    def _count_unread(self, name: str, count: int, example: str) -> None:
        earlier, example = self.unread.get(name, (0, example))
        self.unread[name] = earlier + count, example

    def join(self, later: "Ledger", lines_before: int) -> None:
        """Adds the account of the next stretch of input, which began `lines_before` lines into its file."""
        self.lines += later.lines
        self.fields |= later.fields
        self.ends += later.ends
        self.misses += later.misses
        self.formats |= {name: main for name, main in later.formats.items() if name not in self.formats}
        renumbered = [
            replace(reject, line=reject.line and reject.line + lines_before) for reject in later.first_rejects
        ]
        self.first_rejects = (self.first_rejects + renumbered)[:_FIRST_KEPT]
        self.proxied, self.a_proxy = self.proxied + later.proxied, self.a_proxy or later.a_proxy
        self.doubts |= later.doubts
        self.trusting |= later.trusting
        self.mended |= later.mended
        for name, (count, example) in later.unread.items():
            self._count_unread(name, count, example)

    def schema(self, derivations: Mapping[str, Derivation], named: tuple[str, ...] = ()) -> Schema:
        """`named` are fields to take on trust while there is no line to go by."""
        fields = self.fields or _FIELDS_OF_NOTHING.union(named)
        return Schema.of(fields, derivations, self.main)

    @property
    def main(self) -> tuple[str, ...]:
        return next(iter(self.formats.values()), WEB_TABLES)

    @property
    def span(self) -> Span | None:
        """Of the whole log, without stray times."""
        return self.ends.bulk(int(time.time()))

    def notes(self, options: Options, log: Span | None) -> Iterator[str]:
        """`log` is its span, as the report has it."""
        if self.lines.filtered and not self.lines.counted and str(options.selection):
            yield from self.misses.notes(options.selection, log, options.labels)
        if self.trusting and options.trusted_proxies is None:
            yield (
                f"Nearly all requests in {_some(self.trusting)} come through private proxies, so each client is taken"
                " from X-Forwarded-For. --trust-proxy none turns that off"
            )
        if self.a_proxy and 2 * self.proxied > self.lines.counted + self.lines.filtered:
            network = next(network for network, start in PRIVATE_NETWORKS.items() if re.match(start, self.a_proxy))
            yield f"Most clients look like proxies. To count the visitors behind them: --trust-proxy {network}"
        # Files of one layout differ only in their examples.
        doubts = {re.sub(r"\(as in .*?\)", "", doubt): doubt for doubts in self.doubts.values() for doubt in doubts}
        yield from list(doubts.values())[:_MOST_DOUBTS]
        for name, (count, example) in sorted(self.unread.items()):
            yield f"The {name} could not be read in {count:,} of the lines, as in '{example}'"
        if self.mended:
            yield f"Some text in {_some(self.mended)} is not UTF-8, and reads like \\xe9. Give its --encoding"
        if log and len(strays := self.ends.outside(log)):
            when = " to ".join(
                dict.fromkeys(f"{reading(int(time), log.clock):%Y-%m-%d %H:%M}" for time in strays[[0, -1]])
            )
            requests = plural(len(strays), "request")
            yield f"Counted, but left out of the log's span: {requests} dated far from the rest ({when})"


def _some(files: Mapping[str, None]) -> str:
    return next(iter(files)) if len(files) == 1 else f"{len(files):,} files"
