"""Counts a store with the help of its summaries, and keeps those up to date."""

import logging
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from aggregators.measures.catalog import MEASURES
from aggregators.measures.contract import BeyondSummary
from aggregators.measures.sums import Sum
from aggregators.query.reduction import Reduction
from logtop.client.protocol import FIRST_DEPTH
from logtop.engine.one_pass import OnePass
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.report import QueryResult
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summary import OPENING, Summaries, Summary, for_the_opening
from logtop.engine.tabulation import Tabulation
from logtop.engine.variety import Variety, candidates
from logtop.parse.pipeline import WORKERS

_log = logging.getLogger(__name__)


def report_with_summary(stored: StoreSnapshot, new_pass: Callable[[], OnePass]) -> QueryResult:
    """Answers a question about a store, counting only the parts that its summary does not cover."""
    one_pass = new_pass()
    if not stored.parts or (plan := one_pass.plan).needs_visits or not {*plan.options.named_measures} <= {*MEASURES}:
        return one_pass.report()
    schema = plan.options.schema_of(stored.fields, one_pass.dictionaries.derivations, plan.main)
    summaries = Summaries(stored, plan.options, (plan.query(schema), plan.options.sites))
    if not summaries.is_worth_having:
        return one_pass.report()
    if found := summaries.find():
        with suppress(BeyondSummary):  # keys that the summary did not follow have risen to the top
            return one_pass.report(_count(stored, one_pass, summaries, found))
        one_pass = new_pass()
    return one_pass.report(_count(stored, one_pass, summaries, None))


def summarise_the_opening(stored: StoreSnapshot, options: Options, workers: int = WORKERS) -> None:
    """Saves what a dashboard first shows of a store, if much of that is new."""
    options = for_the_opening(options)
    summaries = Summaries(stored, options, OPENING)
    if not summaries.is_due(found := summaries.find()):
        return
    schema = options.schema_of(stored.fields, options.dictionaries().derivations, stored.parts[0].formats[0].main)
    tables = tuple(dict.fromkeys(filter(schema.has, (*schema.main, *candidates(schema), "static"))))
    plan = Plan(replace(options, by=tables, measures=schema.always_counted, top=FIRST_DEPTH), chart_buckets=1)
    variety = Variety()
    variety.varied = found.varied if found else frozenset()

    def count(summary: Summary | None) -> Tabulation:
        one_pass = OnePass(stored, plan, pool, observer=lambda batch: variety.add(batch.rows, schema))
        return _count(stored, one_pass, summaries, summary, variety)

    with ThreadPoolExecutor(workers) as pool:
        try:
            count(found).snapshot(plan.query(replace(schema, chosen=schema.always_counted)), None, pool.map)
        except BeyondSummary:
            count(None)


def _count(
    stored: StoreSnapshot,
    one_pass: OnePass,
    summaries: Summaries,
    found: Summary | None,
    variety: Variety | None = None,
) -> Tabulation:
    """Goes on from the summary that was `found`, and saves a new one of the lasting parts if that is due."""
    plan, dictionaries, spread = one_pass.plan, one_pass.dictionaries, one_pass.loop.pool.map
    query = plan.query(plan.options.schema_of(stored.fields, dictionaries.derivations, plan.main))
    tabulation, covered = Tabulation(plan, dictionaries), list(found.parts if found else ())
    if found:
        _log.info("a summary covers %d of the store's %d files", len(covered), len(stored.parts))
        one_pass.stats.join(found.restore(dictionaries), 0)
        states = zip(query.aggregators(), spread(found.state, query.aggregators()), strict=True)
        tabulation.sides[0].states |= {aggregator: state for aggregator, state in states if state is not None}
        replace(stored, parts=covered).check()
        one_pass.on_read(sum(part.size for part in covered))
    names = {part.name for part in covered}
    uncovered = [part for part in summaries.lasting if part.name not in names]
    one_pass.loop.parts = deque(uncovered)
    one_pass.tabulate(tabulation)
    names.update(part.name for part in uncovered)
    one_pass.loop.parts = deque(part for part in stored.parts if part.name not in names)
    if not summaries.is_due(found):
        return one_pass.tabulate(tabulation)
    # Where keys are nearly tied, the other parts decide which ones the summary must be able to show.
    rest, later, lasting = list(one_pass.each(tabulation.map)), Reduction(dictionaries), tabulation.sides[0]
    for mapped in rest:
        later.merge({each: state for each, state in mapped.counts[0].items() if isinstance(each, Sum)})
    keys = {table.dimension: lasting.contenders(table, later) for table in query.tables}
    summaries.save(covered + uncovered, lasting, keys, variety.varied if variety else (), spread)
    for mapped in rest:
        tabulation.merge(mapped)
    return tabulation
