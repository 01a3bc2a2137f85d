"""The interface of every format, and the records that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from logtop.formats.envelopes.opening import Envelope
from logtop.native.regexes import matches

#: Whether a field is needed, by its role or its name.
Wants = Callable[[str], bool]

#: One of the programs that write to a stream: its source's name without numbers, and whether it writes the main format.
Writer = tuple[str, bool]

WEB_TABLES = ("page", "ip", "status", "source", "province", "referrer_site", "browser")


class Ambiguous(ValueError):
    """Raised when the lines can be read in two ways that give different counts."""


@dataclass(frozen=True)
class Records:
    """The fields that a format found in a block, and the lines that it rejected.

    Lines are numbered from 0. One that is in neither list was blank or a header.
    """

    #: The text of each field that was wanted, by role or name.
    fields: dict[str, pl.Series]
    #: The line of each record, ascending.
    lines: Ints
    rejected: Ints
    line_count: int

    @classmethod
    def select(cls, fields: dict[str, pl.Series], lines: pl.Series, is_accepted: Mask, blank: str) -> "Records":
        """Keeps the accepted lines, from fields with a row for every line.

        The rest are rejected, unless they match the regex `blank`.
        """
        left = np.flatnonzero(~is_accepted)
        if len(left):
            fields = {name: column.filter(is_accepted) for name, column in fields.items()}
            left = left[~matches(lines.gather(left), blank)]
        return cls(fields, np.flatnonzero(is_accepted), left, len(lines))


@dataclass(frozen=True)
class Explanation:
    """Tells the user how a format was arrived at."""

    #: The options that would name this format explicitly.
    options: tuple[str, ...] = ()
    #: For each role, the field that plays it and why.
    reasons: tuple[tuple[str, str, str], ...] = ()
    #: A sentence for each role that could not be settled, with the option that settles it.
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """One way to read lines. It is frozen, so equal formats can share a job, and Spark can send it to executors."""

    name: str
    #: The tables to show by default.
    main: tuple[str, ...] = WEB_TABLES
    #: What its lines can give, as `Schema.of` takes it. Some lines may give more.
    provides: frozenset[str] = frozenset()
    #: What must come off each line before `split` sees it.
    envelope: Envelope = field(default_factory=Envelope)
    #: The zone of times that name none, if the format settles that. Otherwise they are local times.
    zone: tzinfo | None = None
    #: How to read 01/02/2024: "dmy" or "mdy".
    date_order: str | None = None
    #: Many of its requests come through private proxies or a CDN, whose X-Forwarded-For is therefore believed.
    is_proxied: bool = False
    #: The writers whose lines are passed over, as another has logged the same requests.
    repeating: frozenset[Writer] = frozenset()
    #: Between columns, in a format that has them.
    separator: str = ""
    #: What stands for a missing value.
    blanks: tuple[str, ...] = ("-", "")
    #: What the spaces of an agent are written as, as a regex.
    agent_space: str | None = None
    #: Its columns are known by position alone. A line with no time is then no fault, and the address does not stand in
    #: for a missing visitor.
    is_positional: bool = False
    explanation: Explanation = field(default=Explanation(), compare=False)

    @property
    def has_decimal_comma(self) -> bool:
        """Whether numbers are written as 1,5, which is usual where semicolons separate the columns."""
        return self.separator == ";"

    @property
    def holds_requests(self) -> bool:
        """Whether each line is one request, and not a result of an earlier count."""
        return "pv" in self.provides

    @property
    def lines_stand_alone(self) -> bool:
        """Whether reading may begin at any line, once the top of the file has been seen."""
        return not self.envelope.splits_lines

    @abstractmethod
    def split(self, lines: pl.Series, wants: Wants) -> Records:
        """Cuts lines into the wanted fields. No line is null, or has a NUL or a line break in it."""

    @abstractmethod
    def why_rejected(self, line: str) -> str:
        """Says in a few words why `split` rejects this line."""

    def lenient(self) -> "Format | None":
        """Gives a looser format, if there is one, for lines that neither this nor any other format accepts."""
        return None

    def unfinished_from(self, data: bytes) -> int:
        """Finds where a record begins that goes on in lines still to come. The length of `data` if none does."""
        return self.envelope.unfinished_from(data) if self.envelope.splits_lines else len(data)


def everything(name: str) -> bool:
    """Wants every field."""
    return True


def nothing(name: str) -> bool:
    """Wants no field, for when only the lines that fit matter."""
    return False
