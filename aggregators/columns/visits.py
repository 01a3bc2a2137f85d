"""Forms visits: runs of one visitor's page views, each soon after the last. The order of rows does not matter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from aggregators.columns.arrays import LOW_HALF, Ints, Mask, pack, run_starts, spans_of
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import MILLISECOND, NEIGHBOURS, ROW, as_keys, field_named, may_be_in_a_visit
from aggregators.columns.rows import Rows
from aggregators.columns.visit_table import ENTRY, EXIT, Paths, VisitTable, split_attribute

DEFAULT_GAP = 1800
_COLUMNS = ("visitors", "starts", "ends", "start_ms", "end_ms", "views", "numbers")


@dataclass(frozen=True)
class VisitRule:
    """Says where a visit ends, and what must be kept of its page views."""

    gap: int = DEFAULT_GAP
    #: Names such as `entry.channel` and `exit.page`.
    attributes: frozenset[str] = frozenset()
    has_paths: bool = False

    def serving(self, fields: Iterable[str]) -> "VisitRule":
        """Gives a rule that also keeps what these fields need. They must include those that they are derived from."""
        fields = set(fields)
        asked = {name for each in fields if (name := field_named(each).attribute)}
        pages = {f"{split_attribute(name)[0]}.page" for name in asked}  # which settle ties
        return VisitRule(self.gap, self.attributes | asked | pages, self.has_paths or not fields.isdisjoint(NEIGHBOURS))


class Visits(VisitTable):
    """A table of visits that can be formed from rows, joined with others, and sent to another process."""

    @classmethod
    def of(cls, rows: Rows, rule: VisitRule) -> "Visits":
        """Forms the visits in some rows. They get their numbers when they are `joined`."""
        places = np.flatnonzero(may_be_in_a_visit(rows))

        def column(name: str) -> Ints:
            return rows.plain(name)[places].astype(np.uint32)

        visitors, times, within = column("visitor"), column("time"), rows[MILLISECOND][places].astype(np.uint16)
        attributes = {name: column(as_keys(split_attribute(name)[1])) for name in rule.attributes}
        ones, paths = np.ones(len(places), np.uint32), None
        if rule.has_paths:
            time, row = times.astype(np.int64) * 1000 + within, rows[ROW][places].astype(np.int64)
            frame = pl.DataFrame({"visitor": visitors, "time": time, "page": column("page"), "row": row})
            paths = Paths(frame, rule.gap, rows.dictionaries.dictionary("page"))
        views = cls(visitors, times, times, within, within, ones, 0 * ones, attributes, rule.gap, paths)
        return views._merged(rows.dictionaries)

    @classmethod
    def joined(cls, parts: Sequence[VisitTable], dictionaries: Dictionaries, last_number: int | None = 0) -> "Visits":
        """Merges some tables, and gives the visits that have no number the ones after any `last_number`.

        A visitor's visits become one if they overlap or lie within the gap. It keeps the lowest of their numbers.
        """
        visits = cls.stacked(parts)._merged(dictionaries)
        if last_number is not None:
            # Numbered by time, the visits of neighbouring requests are near each other in memory, and quick to read.
            new = np.flatnonzero(visits.numbers == 0)
            visits.numbers[new[_order_of(visits.starts[new])]] = last_number + 1 + np.arange(len(new))
        return visits

    def of_visitors(self, visitors: Ints) -> "Visits":
        """Gives the visits of some visitors, whose ids must ascend."""
        return self._take(self._indexes_of(visitors))

    def updated(self, newer: "Visits") -> "Visits":
        """Gives a table in which the visitors that `newer` has have only the visits that they have there."""
        is_kept = np.ones(len(self.visitors) + len(newer.visitors), np.bool_)
        is_kept[self._indexes_of(newer.visitors[run_starts(newer.visitors)])] = False
        order = np.argsort((both := self.stacked([self, newer])).visitors, kind="stable")
        return both._take(order[is_kept[order]])

    def to_frames(self, dictionaries: Dictionaries) -> list[pl.DataFrame]:
        """Gives the table, and any paths, with keys in place of ids, for another process. Each begins with visitors."""
        frames = [pl.DataFrame({name: getattr(self, name) for name in _COLUMNS} | dict(self.attributes))]
        return [
            frame.with_columns(
                dictionaries.dictionary(owner).decode(column.to_numpy()).alias(column.name)
                for column in frame
                if (owner := _owner(column.name))
            )
            for frame in frames + ([self.paths.views] if self.paths else [])
        ]

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, rule: VisitRule, dictionaries: Dictionaries) -> "Visits":
        """Reads any rows of a frame from `to_frames`. The result is unsorted until it has been `joined`."""
        columns = {
            each.name: dictionaries.dictionary(owner).encode(each) if (owner := _owner(each.name)) else each.to_numpy()
            for each in frame
        }
        if "row" in columns:
            paths = Paths(pl.DataFrame(columns), rule.gap, dictionaries.dictionary("page"))
            return replace(cls.none(rule), paths=paths)
        own = {name: columns.pop(name) for name in _COLUMNS}
        return cls(
            **own | {"numbers": 0 * own["numbers"]}, attributes=columns, gap=rule.gap, paths=None, closed_before=0
        )

    @classmethod
    def none(cls, rule: VisitRule) -> "Visits":
        """Gives a table with no visits."""
        ids, within = np.zeros(0, np.uint32), np.zeros(0, np.uint16)
        return cls(ids, ids, ids, within, within, ids, ids, dict.fromkeys(rule.attributes, ids), rule.gap)

    @classmethod
    def stacked(cls, parts: Sequence[VisitTable]) -> "Visits":
        """Puts some tables one after another. The result is unsorted until it has been `joined`."""
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        attributes = {name: np.concatenate([part.attributes[name] for part in parts]) for name in parts[0].attributes}
        some = [part.paths for part in parts if part.paths]
        paths = replace(some[0], views=pl.concat([each.views for each in some])) if some else None
        return cls(**columns, attributes=attributes, gap=parts[0].gap, paths=paths, closed_before=0)

    def _take(self, indexes: Ints) -> "Visits":
        attributes = {name: column[indexes] for name, column in self.attributes.items()}
        return Visits(**{name: getattr(self, name)[indexes] for name in _COLUMNS}, attributes=attributes, gap=self.gap)

    def _indexes_of(self, visitors: Ints) -> Ints:
        visitors = visitors.astype(self.visitors.dtype)  # or the search would convert the whole table
        return spans_of(self.visitors.searchsorted(visitors), self.visitors.searchsorted(visitors, "right"))

    def _merged(self, dictionaries: Dictionaries) -> "Visits":
        if not len(self.visitors):
            return self
        parts = self._take(_order_of(pack(self.visitors, self.starts)))
        visitors, starts, ends = parts.visitors, parts.starts, parts.ends
        # With the visitor in the high bits, the running maximum is the latest end so far of this visitor alone.
        is_first = run_starts(visitors)
        is_first[1:] |= pack(visitors, starts)[1:] > np.maximum.accumulate(pack(visitors, ends))[:-1] + self.gap
        firsts, visits = np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.uint32) - np.uint32(1)
        first_times, last_times, attributes = starts[firsts], np.maximum.reduceat(ends, firsts), {}

        def edge(which: str, milliseconds: Ints, is_in_its_second: Mask) -> Ints:
            """Gives the millisecond at one end of each visit, and fills in the attributes of the page view there."""
            places = np.flatnonzero(is_in_its_second)
            owners, within = visits[places], milliseconds[places]
            best = (np.maximum if which == EXIT else np.minimum).reduceat(within, np.flatnonzero(run_starts(owners)))
            places, page = places[within == best[owners]], f"{which}.page"
            for name in sorted((each for each in self.attributes if each.startswith(which)), key=page.__ne__):
                ids, dictionary = parts.attributes[name][places], dictionaries.dictionary(name)
                attributes[name] = one_each(visits[places], ids, len(firsts), dictionary, is_last=which == EXIT)
                places = places[ids == attributes[name][visits[places]]] if name == page else places
            return best

        start_ms = edge(ENTRY, parts.start_ms, starts == first_times[visits])
        end_ms = edge(EXIT, parts.end_ms, ends == last_times[visits])
        views = np.add.reduceat(parts.views, firsts, dtype=np.uint32)
        # Less 1, the 0 that stands for no number wraps around to the highest.
        numbers = np.minimum.reduceat(parts.numbers + np.uint32(LOW_HALF), firsts) + np.uint32(1)
        columns = visitors[firsts], first_times, last_times, start_ms, end_ms, views, numbers
        return Visits(*columns, attributes, self.gap, self.paths)


def _order_of(values: Ints) -> Ints:
    """Gives the indexes that sort some numbers, in less than half the time that NumPy takes."""
    return pl.Series(values).arg_sort().to_numpy().astype(np.intp)


def _owner(column: str) -> str:
    """Names the dictionary of a frame's column, if that holds ids."""
    return "visitor" if column == "visitors" else column if column in ("visitor", "page") or "." in column else ""


def one_each(groups: Ints, ids: Ints, count: int, dictionary: Dictionary, *, is_last: bool = False) -> Ints:
    """Picks one of the ids in each of `count` groups: that of the known key which sorts first, or last."""
    chosen, is_tied = np.zeros(count, np.uint32), np.zeros(count, np.bool_)
    chosen[groups] = ids
    is_tied[groups[ids != chosen[groups]]] = True
    if len(tied := np.flatnonzero(is_tied[groups])):
        frame = pl.DataFrame({"group": groups[tied], "id": ids[tied], "key": dictionary.decode(ids[tied])})
        best = frame.sort("key", descending=is_last, nulls_last=True).unique("group", keep="first")
        chosen[best["group"].to_numpy()] = best["id"].to_numpy()
    return chosen
