"""The states of a set of aggregators, and the snapshots that are read from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.pairs import PairDictionary, parts_of
from aggregators.columns.rows import Rows
from aggregators.columns.timestamps import DAY
from aggregators.measures.contract import ALL, Aggregator, BeyondSummary
from aggregators.measures.quantiles import Quantiles
from aggregators.measures.spans import Extremes, Span
from aggregators.measures.sums import Sum, Tally
from aggregators.measures.timeline import Chart, Timeline
from aggregators.query.having import Having
from aggregators.query.measures import measure_named
from aggregators.query.query import Query, Ranking, Snapshot, Table
from aggregators.query.ranking import TopN, leading, scores_of, top_rows
from aggregators.query.search import key_matcher

Partials = Mapping[Aggregator[Any], Any]
#: The built-in `map`, or a thread pool's. Work on different dimensions shares no state.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
_SPARE_ROWS = 8


def map_rows(aggregators: Iterable[Aggregator[Any]], rows: Rows) -> Partials:
    """Counts the rows with each aggregator, into states that a `Reduction` can merge."""
    return {aggregator: aggregator.map(rows) for aggregator in aggregators}


class Reduction:
    """Holds the running states of some aggregators. Only one thread at a time may work on each dimension."""

    def __init__(self, dictionaries: Dictionaries) -> None:
        self.dictionaries = dictionaries
        self.states: dict[Aggregator[Any], Any] = {}
        self._top_n: dict[str, TopN] = {}

    def state(self, aggregator: Aggregator[Any]) -> Any:
        """Gives an aggregator's state, which is empty at first."""
        if aggregator not in self.states:
            self.states[aggregator] = aggregator.empty()
        return self.states[aggregator]

    @property
    def row_count(self) -> int:
        """How many rows have been counted."""
        return int(self.state(Sum(None)).of(np.array([ALL]))[0])

    def forget(self, aggregator: Aggregator[Any]) -> None:
        """Frees an aggregator's state."""
        self.states.pop(aggregator, None)
        self._top_n.clear()

    def merge(self, partials: Partials) -> None:
        """Adds the states from `map_rows`, which are used up."""
        for aggregator, part in partials.items():
            self.states[aggregator] = aggregator.merge(self.state(aggregator), part)

    def merge_all(self, several: Sequence[Partials], spread: Mapper) -> None:
        """Merges several results of `map_rows` for the same aggregators, with one task for each aggregator."""

        def merge_one(aggregator: Aggregator[Any]) -> None:
            for partials in several:
                self.merge({aggregator: partials[aggregator]})

        list(spread(merge_one, several[0]))

    def snapshot(
        self,
        query: Query,
        baseline: "Reduction | None" = None,
        axis: Span | None = None,
        spread: Mapper = map,
        log: Span | None = None,
    ) -> Snapshot:
        """Answers a query from the present states, compared with those of `baseline` if it is given.

        `axis` is the span to chart, if not just that of the rows. Times outside `log` are outliers.
        """
        rankings: dict[Table, Ranking] = {}
        span = self.state(Extremes()).span(log)
        axis = axis or span
        whole = Snapshot(query, {}, (), span)
        buckets = query.buckets(axis)

        def work_on(dimension: str | None) -> None:
            nonlocal whole
            if dimension is None:
                chart = Chart.of(self.state(Timeline()), buckets) if buckets else None
                if chart and buckets and query.chart_measure:
                    figures = self._columns(buckets.name, [query.chart_measure], np.arange(buckets.count) + 1)[0]
                    chart = replace(chart, figures=tuple(figures))
                before = baseline.totals(query.totals) if baseline else None
                whole = Snapshot(query, self.totals(query.totals), (), span, chart, before, requests=self.row_count)
                if (durations := Quantiles(None)) in query.aggregators():
                    whole = replace(whole, timed=int(self._result(durations, np.array([ALL]))[0, -1]))
            for table in query.tables:
                if table.dimension == dimension:
                    rankings[table] = self.ranking(table, baseline)

        list(spread(work_on, dict.fromkeys([*(table.dimension for table in query.tables), None])))
        if baseline:
            span_before = baseline.state(Extremes()).span(log)
            whole = replace(whole, span_before=span_before, is_unequal=self.is_unequal_to(baseline, query))
        return replace(whole, rankings=tuple(rankings[table] for table in query.tables))

    def is_unequal_to(self, baseline: "Reduction", query: Query) -> bool:
        """Whether a change of the clocks makes two compared periods differ in length, where that matters."""
        if not (before := query.baseline) or not before.since or not before.since.is_local:
            return False
        matters = bool(before.shift % DAY) and before.shift < 7 * DAY
        return matters and (self.state(Extremes()) + baseline.state(Extremes())).has_a_clock_change

    def totals(self, measures: Iterable[str]) -> dict[str, float | None]:
        """Gives each of these measures over all rows."""
        return {column.name: column.item() for column in self._columns(None, measures, np.array([ALL]))}

    def ranking(self, table: Table, baseline: "Reduction | None" = None) -> Ranking:
        """Ranks the keys of one table, and gives its rows with their figures."""
        dictionary = self.dictionaries.dictionary(table.dimension)
        counts: Tally = self.state(Sum(table.dimension))
        score = partial(self._scores, table, baseline)
        touched, key_count = counts.take_touched()
        top_n = self._top_n.pop(table.dimension, None)
        is_selected = table.search or table.having or table.omitted
        is_incremental = bool(table.top) and not (baseline or is_selected) and self._only_grows(table)
        if is_incremental and touched is not None and top_n and top_n.table == table:
            ids = top_n.update(touched, score, dictionary)
        else:
            ids = counts.present(baseline.state(Sum(table.dimension))) if baseline else counts.present()
            if table.omitted:
                omitted = self.dictionaries.dictionary(parts_of(table.dimension)[0]).ids_of(table.omitted)
                firsts = dictionary.part_ids(ids)[0] if isinstance(dictionary, PairDictionary) else ids
                ids = ids[~np.isin(firsts, omitted)]
            if table.search:
                ids = ids[key_matcher(self.dictionaries, table.dimension, table.search)(ids) != 0]
            for test in table.having:
                ids = ids[self._passing(test, table.dimension, baseline, ids)]
            ids, key_count = leading(ids, score(ids), dictionary, table), len(ids)
        if is_incremental:
            self._top_n[table.dimension] = TopN(table, ids)
        columns = [dictionary.decode(ids), *self._columns(table.dimension, table.measures, ids)]
        for column in baseline._columns(table.dimension, table.measures, ids) if baseline else ():
            columns.append(column.alias(f"before_{column.name}"))
        rows = pl.DataFrame(columns)
        return Ranking(table, top_rows(rows, table) if baseline and table.rank_by == "now" else rows, key_count)

    def contenders(self, table: Table, later: "Reduction") -> Ints:
        """Gives the keys that the table shows once the `later` rows are added, and those that are close behind."""
        ids: Ints = self.state(Sum(table.dimension)).present(later.state(Sum(table.dimension)))
        ranked_by = (table.sort, *(test.measure for test in table.having))
        is_selected = table.having or table.omitted
        if not table.top or is_selected or any(name != "key" and not measure_named(name).adds_up for name in ranked_by):
            return ids
        wider = replace(table, top=table.top + table.top // 2 + _SPARE_ROWS)
        scores = self._scores(table, None, ids) + later._scores(table, None, ids)
        return leading(ids, scores, self.dictionaries.dictionary(table.dimension), wider)

    def _passing(self, test: Having, dimension: str, baseline: "Reduction | None", ids: Ints) -> Mask:
        """Marks the keys that pass. In a comparison, one whose figure has vanished may pass by its earlier figure."""
        now = self._columns(dimension, [test.measure], ids)[0]
        if not baseline:
            return test.mask(now)
        has_vanished: Mask = (now.fill_null(0) == 0).to_numpy()
        return test.mask(now) | (has_vanished & test.mask(baseline._columns(dimension, [test.measure], ids)[0]))

    def _scores(self, table: Table, rival: "Reduction | None", ids: Ints) -> Ints:
        if table.sort == "key":
            return np.zeros(len(ids), np.int64)
        now = self._columns(table.dimension, [table.sort], ids)[0]
        if not rival:
            return scores_of(now)
        before = rival._columns(table.dimension, [table.sort], ids)[0]
        if table.rank_by == "change":  # a percentile that one side lacks has not moved
            return scores_of((now - before).abs())
        return np.maximum(scores_of(now), scores_of(before))  # so vanished keys stay in sight

    def _only_grows(self, table: Table) -> bool:
        if table.sort == "key":
            return True
        measure = measure_named(table.sort)
        inputs = measure.aggregators(table.dimension)
        return measure.only_grows and not any(each.may_have_fallen(self.state(each)) for each in inputs)

    def _columns(self, dimension: str | None, measures: Iterable[str], ids: Ints) -> list[pl.Series]:
        chosen = [(measure_named(name), measure_named(name).aggregators(dimension)) for name in measures]
        results = {each: self._result(each, ids) for each in {each for _, inputs in chosen for each in inputs}}
        return [measure.finish(*map(results.get, inputs)).alias(measure.name) for measure, inputs in chosen]

    def _result(self, aggregator: Aggregator[Any], ids: Ints) -> Ints:
        try:
            return aggregator.result(self.state(aggregator), ids)
        except BeyondSummary as lack:
            lack.aggregator = aggregator
            raise
