"""A view as the query string of its address, and the addresses that lead on from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from aggregators.columns.moments import spell
from aggregators.columns.pairs import parts_of, split_key
from aggregators.query.conditions import Condition
from aggregators.query.query import Table
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments
from logtop.api.views import arguments_for
from logtop.errors import UsageError

#: The value of `view` for a site's owner.
VISITORS = "visitors"
#: The most rows that a table may have, and the most requests that the page lists.
MOST_ROWS, MOST_LISTED = 10_000, 400
_MOST_PARAMETERS, _MOST_ROWS_SHOWN = 40, 1000
_SWITCHED_OFF = (("compare", "0"), ("compare", "false"))


@dataclass(frozen=True)
class Address:
    """The parameters of a page's address: names and values, in order."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Address":
        """Makes one that has no empty or repeated parameter, none that is switched off, and no token."""
        kept = [pair for pair in pairs if pair[1].strip() and pair[0] != "token" and pair not in _SWITCHED_OFF]
        # A funnel may have the same step twice.
        return cls(
            tuple(
                pair
                for place, pair in enumerate(kept)
                if pair[0] == "step" or pair not in kept[: min(place, _MOST_PARAMETERS)]
            )
        )

    def __str__(self) -> str:
        """Relative, so that it holds behind a proxy's prefix too."""
        return f"?{urlencode(self.pairs, safe='/:,')}" if self.pairs else "./"

    def values(self, name: str) -> list[str]:
        """Returns each value of a parameter."""
        return [value for other, value in self.pairs if other == name]

    def last(self, name: str) -> str | None:
        """Returns the value of a parameter that takes one."""
        return next(reversed(self.values(name)), None)

    def asked(self, defaults: Arguments) -> Arguments:
        """Returns the question that it puts. The server's own tables are the defaults. Raises UsageError."""
        if len(self.pairs) > _MOST_PARAMETERS:
            raise UsageError(f"an address may have {_MOST_PARAMETERS} parameters at most.")
        return arguments_for(self.pairs, defaults)

    def with_only(self, name: str, value: str | None) -> "Address":
        """Gives a parameter just this value, or none."""
        return Address.of((*self.without(name).pairs, (name, value or "")))

    def without(self, name: str, value: str | None = None) -> "Address":
        """Drops a parameter, or just one of its values."""
        return Address(tuple(pair for pair in self.pairs if pair[0] != name or value not in (None, pair[1])))

    def without_place(self, place: int) -> "Address":
        """Drops the parameter at this place, though another may be just like it."""
        return Address(self.pairs[:place] + self.pairs[place + 1 :])

    def within(self, since: str | None, until: str | None = None) -> "Address":
        """Replaces the range of time."""
        address = self.with_only("since", since).with_only("until", until)
        return address if since else address.without("compare")

    def narrowed(self, conditions: Iterable[Condition]) -> "Address":
        """Adds these filters."""
        return Address.of((*self.pairs, *(("where", str(condition)) for condition in conditions)))

    def of_row(self, table: Table, key: str | None) -> tuple[str, str]:
        """Returns the link that drills into one row of a table, and the link that leaves that row out."""
        keys = split_key(key, table.dimension)
        only = self.narrowed(map(Condition.for_key, parts_of(table.dimension), keys))
        return str(only), str(self.narrowed([Condition.without_row(table.dimension, keys)]))

    def sorted_by(self, measure: str) -> str:
        """Returns the link that sorts the tables by a measure, or by `key`."""
        return str(self.with_only("sort", measure))

    def charting(self, measure: str) -> str:
        """Returns the link that charts a measure."""
        return str(self.with_only("chart", measure))

    def with_more_rows(self, table: Table) -> str:
        """Returns the link to longer tables, unless they are as long as a page can bear."""
        most = _MOST_ROWS_SHOWN // 10 if table.per else _MOST_ROWS_SHOWN
        return str(self.with_only("top", str(min(most, 4 * table.top)))) if 0 < table.top < most else ""

    def of_a_csv(self, dimension: str) -> str:
        """Returns the link to one whole table as CSV."""
        return f"report.csv{self.with_only('by', dimension).with_only('top', '0').without('requests')}"

    def showing(self, selection: Selection, seconds: int | None = None) -> "Address":
        """Replaces the filters and the range of time. With `seconds`, the range is a window that slides."""
        since, until = (spell(moment) if moment else None for moment in (selection.since, selection.until))
        address = self.without("where").narrowed(selection.conditions)
        return address.within(f"{seconds}s") if seconds else address.within(since, until)
