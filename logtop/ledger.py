"""The account of what was read: lines, rejects, formats, and what the user should know about them."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from aggregators.catalog import Schema
from aggregators.dictionary import Derivation
from aggregators.query import Lines
from logtop.formats.base import WEB_TABLES, Format
from logtop.formats.values import PRIVATE_NETWORKS
from logtop.parsing import REJECTS_KEPT, Parsed

_FIRST_KEPT = 5
#: Until a line has been read, a log is taken for the commonest kind.
_FIELDS_OF_NOTHING = frozenset(
    {"pv", "visitor", "bytes", "ip", "page", "status", "method", "agent", "referrer", "time"}
)


@dataclass(frozen=True)
class Reject:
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
        return "the line is over 1 MiB" if self.text is None else self.format.why_rejected(self.text)


@dataclass
class Ledger:
    lines: Lines = field(default_factory=Lines)
    fields: frozenset[str] = frozenset()
    #: Each format's name, in order of appearance, with its main tables.
    formats: dict[str, tuple[str, ...]] = field(default_factory=dict)
    first_rejects: list[Reject] = field(default_factory=list)
    last_rejects: deque[Reject] = field(default_factory=lambda: deque(maxlen=REJECTS_KEPT))
    #: In the origin that was added to last.
    lines_passed: int = 0
    proxied: int = 0
    a_proxy: str | None = None
    #: By field, how many of its values could not be read, and one of them.
    unread: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add(self, parsed: Parsed) -> None:
        """In the order that the pieces were read."""
        self.lines += parsed.lines
        self.fields |= parsed.fields
        self.formats.setdefault(parsed.format.name, parsed.format.main)
        for piece in parsed.pieces:
            passed = piece.origin.lines_passed + piece.lines_before
            self.lines_passed = piece.origin.lines_passed = passed + piece.line_count
            for line, text in sorted(piece.rejects, key=lambda reject: reject[0]):
                number = None if piece.origin.is_mid_file else passed + line + 1
                self.last_rejects.append(Reject(piece.origin.name, number, text, parsed.format))
                if len(self.first_rejects) < _FIRST_KEPT:
                    self.first_rejects.append(self.last_rejects[-1])
        if parsed.proxies is not None and len(parsed.proxies):
            self.proxied += len(parsed.proxies)
            self.a_proxy = self.a_proxy or parsed.proxies[0]
        for name, values in parsed.unread.items():
            self._count_unread(name, len(values), values[0][:60])

    def _count_unread(self, name: str, count: int, example: str) -> None:
        earlier, example = self.unread.get(name, (0, example))
        self.unread[name] = earlier + count, example

    def join(self, later: "Ledger", lines_before: int) -> None:
        """Adds the account of the next stretch of input, which began `lines_before` lines into its file."""
        self.lines += later.lines
        self.fields |= later.fields
        self.formats |= {name: main for name, main in later.formats.items() if name not in self.formats}
        renumbered = [
            replace(reject, line=reject.line and reject.line + lines_before) for reject in later.first_rejects
        ]
        self.first_rejects = (self.first_rejects + renumbered)[:_FIRST_KEPT]
        self.proxied, self.a_proxy = self.proxied + later.proxied, self.a_proxy or later.a_proxy
        for name, (count, example) in later.unread.items():
            self._count_unread(name, count, example)

    def schema(self, derivations: Mapping[str, Derivation], named: tuple[str, ...] = ()) -> Schema:
        """`named` are fields to take on trust while there is no line to go by."""
        fields = self.fields or _FIELDS_OF_NOTHING.union(named)
        return Schema.of(fields, derivations, self.main)

    @property
    def main(self) -> tuple[str, ...]:
        return next(iter(self.formats.values()), WEB_TABLES)

    def notes(self) -> list[str]:
        notes = []
        if self.a_proxy and 2 * self.proxied > self.lines.counted + self.lines.filtered:
            address = self.a_proxy.removeprefix("::ffff:")
            network = next(network for network, start in PRIVATE_NETWORKS.items() if re.match(start, address))
            notes.append(f"Most clients look like proxies. To count the visitors behind them: --trust-proxy {network}")
        for name, (count, example) in sorted(self.unread.items()):
            notes.append(f"The {name} could not be read in {count:,} of the lines, as in '{example}'")
        return notes
