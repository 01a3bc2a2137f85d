"""What a format is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from aggregators.arrays import Ints
from logtop.formats.text import surely

#: Whether a field is needed, by its role or its name.
Wants = Callable[[str], bool]

WEB_TABLES = ("page", "ip", "status", "province", "referrer_site", "browser")


@dataclass(frozen=True)
class Records:
    """What a format made of a block. Lines are numbered from 0; one that is in neither list was blank or a header."""

    #: The text of each field that was wanted, by role or name.
    fields: dict[str, pl.Series]
    #: The line of each record, ascending.
    lines: Ints
    rejected: Ints
    line_count: int

    @classmethod
    def sift(cls, fields: dict[str, pl.Series], accepted: pl.Series, ignored: pl.Series) -> "Records":
        """From fields that have a row for every line."""
        accepted, ignored = surely(accepted), surely(ignored)
        accepted &= ~ignored
        if not accepted.all():
            fields = {name: column.filter(accepted) for name, column in fields.items()}
        rejected = np.flatnonzero((~accepted & ~ignored).to_numpy())
        return cls(fields, np.flatnonzero(accepted.to_numpy()), rejected, len(accepted))


@dataclass(frozen=True, kw_only=True)
class Format(ABC):
    """A frozen value, so that equal formats share their blocks and executors can be sent one."""

    name: str
    #: The tables to show unasked.
    main: tuple[str, ...] = WEB_TABLES
    #: What its lines can give, as `Schema.of` takes it. Some lines may give more.
    provides: frozenset[str] = frozenset()
    #: Times with no zone are UTC by the format's own definition, not the server's local time.
    is_utc: bool = False
    #: How to read 01/02/2024: "dmy" or "mdy".
    date_order: str | None = None
    #: Between columns, in a format that has them.
    separator: str = ""
    #: What stands for a missing value.
    blanks: tuple[str, ...] = ("-", "")

    @property
    def has_decimal_comma(self) -> bool:
        return self.separator == ";"

    @abstractmethod
    def split(self, text: bytes, wants: Wants) -> Records:
        """`text` is valid UTF-8 without NULs, and every line of it ends with LF."""

    @abstractmethod
    def why_rejected(self, line: str) -> str: ...


def everything(name: str) -> bool:
    return True


def nothing(name: str) -> bool:
    return False
