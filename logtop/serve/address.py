"""A view as the query string of its address, and the addresses that lead on from it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from aggregators.columns.moments import spell
from aggregators.columns.pairs import parts_of, split_key
from aggregators.query.conditions import Condition
from aggregators.query.query import Table
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments, ReportOptions
from logtop.errors import UsageError

_REPEATABLE = ("where", "by", "having")
PARAMETERS = (*_REPEATABLE, "per", "top", "sort", "measures", "since", "until")
_MOST_PARAMETERS = 40


@dataclass(frozen=True)
class Address:
    """The parameters of a page's address: names and values, in order."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Address":
        """Makes one that has no empty or repeated parameter, and no token."""
        return cls(tuple(dict.fromkeys((name, value) for name, value in pairs if value.strip() and name != "token")))

    def __str__(self) -> str:
        """Relative, so that it holds behind a proxy's prefix too."""
        return f"?{urlencode(self.pairs, safe='/:,')}" if self.pairs else "./"

    def values(self, name: str) -> list[str]:
        """Returns each value of a parameter."""
        return [value for other, value in self.pairs if other == name]

    def asked(self, defaults: Arguments) -> Arguments:
        """Returns the question that it puts. The server's own tables are the defaults. Raises UsageError."""
        if unknown := next((name for name, _ in self.pairs if name not in PARAMETERS), None):
            raise UsageError(f"unknown parameter '{unknown}'. Pick from: {', '.join(PARAMETERS)}")
        if len(self.pairs) > _MOST_PARAMETERS:
            raise UsageError(f"an address may have {_MOST_PARAMETERS} parameters at most.")
        if any(not (top.isascii() and top.isdigit() and len(top) < 10) for top in self.values("top")):
            raise UsageError("top is a number of rows.")
        # The server's own filters have been applied to the requests already.
        arguments = replace(defaults, where=(), since=None, until=None).updated(
            {name: self.values(name) if name in _REPEATABLE else value for name, value in self.pairs}, ReportOptions
        )
        # The + of a pair arrives as a space, unless it was escaped.
        tables = (table for text in arguments.by for table in text.split(","))
        return replace(arguments, by=tuple("+".join(table.replace("+", " ").split()) for table in tables))

    def without(self, name: str, value: str | None = None) -> "Address":
        """Drops a parameter, or just one of its values."""
        return Address(tuple(pair for pair in self.pairs if pair[0] != name or value not in (None, pair[1])))

    def within(self, since: str | None, until: str | None = None) -> "Address":
        """Replaces the range of time."""
        bounds = ("since", since or ""), ("until", until or "")
        return Address.of((*self.without("since").without("until").pairs, *bounds))

    def narrowed(self, conditions: Iterable[Condition]) -> "Address":
        """Adds these filters."""
        return Address.of((*self.pairs, *(("where", str(condition)) for condition in conditions)))

    def of_row(self, table: Table, key: str | None) -> str:
        """Returns the link that drills into one row of a table."""
        return str(self.narrowed(map(Condition.for_key, parts_of(table.dimension), split_key(key, table.dimension))))

    def showing(self, selection: Selection, seconds: int | None = None) -> "Address":
        """Replaces the filters and the range of time. With `seconds`, the range is a window that slides."""
        since, until = (spell(moment) if moment else None for moment in (selection.since, selection.until))
        address = self.without("where").narrowed(selection.conditions)
        return address.within(f"{seconds}s") if seconds else address.within(since, until)
