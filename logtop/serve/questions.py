"""From an address to its report, within limits that leave the watch free to count."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl

import polars as pl

from aggregators.columns.fields import field_named
from aggregators.columns.moments import parse_span
from aggregators.columns.timestamps import DAY
from aggregators.query.conditions import BadCondition
from aggregators.query.findings import Review
from aggregators.query.funnel import MOST_STEPS, step_names
from aggregators.query.measures import MEASURES_HELP, is_measure
from aggregators.query.query import Lines, Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.api.question import conditions_in, with_question
from logtop.api.watch import Watch
from logtop.client.notices import Notice, Topic
from logtop.client.windows import Between, Day, Now, parse_bound
from logtop.engine import overview
from logtop.engine.anonymizer import anonymizer_for
from logtop.engine.live.answers import Session
from logtop.engine.memory import memory_size, peak_memory
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.report import IngestReport, QueryResult
from logtop.errors import InputError, UsageError
from logtop.outputs.export import lack_text
from logtop.outputs.html import CHART_BUCKETS
from logtop.serve.address import MOST_ROWS, VISITORS, Address

DEADLINE_SECONDS, _MOST_AT_ONCE = 10, 4
#: A question that had to wait for its turn still gets this long, or in a crowd none might ever be finished.
_LEAST_SECONDS = 4
_MOST_TABLES, _MOST_PER_KEYS, _MOST_PARTS = 12, 1000, 3
#: The views of so many selections are kept, each for so many seconds after it was last asked for.
_SESSIONS_KEPT, _SESSION_SECONDS = 24, 120
#: The page shows the first four that the log has.
_PAGE_MEASURES = ("pv", "uv", "error_pct", "p95_ms", "bytes")
#: On the page they follow the log's main tables, if they have more than one key.
_PAGE_TABLES = ("route", "host", "source", "referrer_site")
#: The first answer to each of these sorts every request's visitor or duration, or finds which are page views.
_PREPARED = ("sort=uv", "sort=p95_ms", "where=pageview=true&by=status&measures=pv")
_POLL_SECONDS = 0.5
#: That work is done again after this many times what it took, but within these many seconds.
_REST_FACTOR, _PREPARING_REST = 20, (3, 10)
#: It stops for good once logtop has used the machine's memory divided by this.
_MEMORY_SHARE = 3


class Questions:
    """Answers the questions in addresses from a watch. Only the event loop's thread may call it."""

    def __init__(self, watch: Watch) -> None:
        self._service, self._options, self._defaults = watch.service, replace(watch.options, rules=()), watch.arguments
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._sessions: dict[object, tuple[Session, float]] = {}
        #: Whoever serves a page sets this.
        self.page_is_open = asyncio.Event()

    def window_of(self, address: Address, *, is_page: bool) -> Selection:
        """Returns the requests that an address selects. On the page, its windows are those of the dashboard.

        Raises UsageError.
        """
        selection = self._asked(address).selection
        if self._options.is_anonymous:
            _refuse_unmasking(selection)
        if not is_page:
            return selection
        now = self._now()
        since, until = (parse_bound(address.last(name), now) for name in ("since", "until"))
        return replace(selection, since=since, until=until)

    def _now(self) -> Now:
        status = self._service.status
        utc_offset = status.span.utc_offset if status.span else 0
        return Now(status.log_end or int(time.time()), utc_offset, status.log_end is not None)

    async def report(self, address: Address, *, is_page: bool, is_of_a_click: bool = False) -> QueryResult:
        """Counts what an address asks for. Raises UsageError, InputError or TimeoutError.

        The answer to a click may be pending. After that or a timeout, asking again goes on where the counting stopped.
        """
        options, selection = self._asked(address), self.window_of(address, is_page=is_page)
        # Views that differ only in their tables or their order share their counts.
        own = tuple(pair for pair in address.pairs if pair[0] in ("where", "since", "until", "compare"))
        session = self._session((own, is_page)) if own else None
        async with asyncio.timeout(DEADLINE_SECONDS) as deadline, self._places:
            deadline.reschedule(max(deadline.when() or 0, asyncio.get_running_loop().time() + _LEAST_SECONDS))
            if options.per:
                await self._check_per(options, selection)
            query = partial(self._query, replace(options, selection=selection), address, is_page=is_page)
            report = await asyncio.wrap_future(self._service.answer_once(query, session, is_of_a_click=is_of_a_click))
        return _narrowed(report, is_cut=options.top == 0)

    async def prepare(self) -> None:
        """Does the work that would slow the first click on a heading, a switch or a tab, until it is cancelled.

        That takes memory and time, so it forms visits and keeps up with new lines only while the page is open.
        """
        while not self._service.status.has_loaded:
            await asyncio.sleep(_POLL_SECONDS)
        await self._count(_PREPARED)
        while await self.page_is_open.wait() and _MEMORY_SHARE * peak_memory() < memory_size():
            started, (least, most) = time.monotonic(), _PREPARING_REST
            await self._count([*_PREPARED, f"view={VISITORS}"])
            self.page_is_open.clear()
            await asyncio.sleep(min(max(_REST_FACTOR * (time.monotonic() - started), least), most))

    async def _count(self, queries: Iterable[str]) -> None:
        for query in queries:
            with suppress(UsageError, InputError, TimeoutError):
                await self.report(Address.of(parse_qsl(query)), is_page=True)

    async def changes(self, address: Address) -> tuple[Review, IngestReport]:
        """Finds the episodes in the requests that an address selects. Raises what `report` does."""
        selection = self.window_of(address, is_page=False)

        def query(schema: Schema) -> Query:
            return Query(selection=checked(self._options, selection, schema), wants_review=True)

        if self._options.needs_visits(selection.fields):
            raise UsageError("changes cannot be narrowed by a field of visits.")
        session = self._session(("changes", selection.conditions)) if selection.conditions else None
        async with asyncio.timeout(DEADLINE_SECONDS), self._places:
            report = await asyncio.wrap_future(self._service.answer_once(query, session))
        return report.snapshot.review or Review(), report

    def _asked(self, address: Address) -> Options:
        options = with_question(self._options, address.asked(self._defaults))
        if len(options.by) > _MOST_TABLES or any(name.count("+") >= _MOST_PARTS for name in options.by):
            raise UsageError(f"at most {_MOST_TABLES} tables, of {_MOST_PARTS} dimensions each, can be asked for here.")
        if (options.top or 0) > MOST_ROWS:
            raise UsageError(f"top may be {MOST_ROWS:,} at most. Use logtop batch for more.")
        if address.last("view") not in (None, VISITORS):
            raise UsageError(f"there is no view called '{address.last('view')}'.")
        if (charted := address.last("chart")) and not is_measure(charted):
            raise UsageError(f"the chart cannot show '{charted}'. Pick from: {MEASURES_HELP}")
        if address.last("compare") and not options.selection.since:
            raise UsageError("a comparison needs a time window, and shows the one before it.")
        if len(steps := address.values("step")) > MOST_STEPS:
            raise UsageError(f"a funnel may have {MOST_STEPS} steps at most.")
        return replace(options, steps=tuple(conditions_in("--step", text) for text in steps))

    def _session(self, key: object) -> Session:
        now = time.monotonic()
        session, _ = self._sessions.pop(key, (Session(), now))
        recent = [(other, entry) for other, entry in self._sessions.items() if entry[1] > now - _SESSION_SECONDS]
        self._sessions = dict([*recent[1 - _SESSIONS_KEPT :], (key, (session, now))])
        return session

    async def _check_per(self, options: Options, selection: Selection) -> None:
        def keys(schema: Schema) -> Query:
            replace(options, selection=selection).check_against(schema)
            return Query((), (Table(str(options.per), (), "key", 1),), selection, wants_advice=False)

        session = self._session((options.per, selection.conditions))
        count = (await asyncio.wrap_future(self._service.answer_once(keys, session))).snapshot.rankings[0].key_count
        if count > _MOST_PER_KEYS:
            raise UsageError(
                f"{options.per} has {count:,} keys, and per takes {_MOST_PER_KEYS:,} here. Use logtop batch."
            )

    def _query(self, options: Options, address: Address, schema: Schema, *, is_page: bool) -> Query:
        is_of_visitors, varied = address.last("view") == VISITORS, self._service.status.varied
        steps = step_names(options.steps) if is_page else ()
        charted = address.last("chart") or ("viewers" if is_of_visitors else "pv")
        chosen, main = options.measures, schema.main
        if is_of_visitors and schema.own and "visits" not in schema.measures:
            raise UsageError("this log has no visits, which need a page, a visitor and a time of day.")
        if is_of_visitors:
            chosen = (address.last("measures") and chosen) or (*overview.HEADLINES, "visit_s")
            main, options = (
                tuple(filter(schema.has, overview.LIVE_TABLES)),
                replace(options, by=options.by * bool(address.values("by"))),
            )
        elif is_page and "status" in schema.dimensions and "page" in main:
            chosen = chosen or tuple(name for name in _PAGE_MEASURES if name in schema.measures)[:4]
            main = tuple(
                dict.fromkeys([*main, *(each for each in (*schema.upstreams, *_PAGE_TABLES) if each in varied)])
            )
        selection = checked(
            replace(options, measures=(*chosen, *steps, *{charted} - {"pv"})), options.selection, schema
        )
        if options.is_anonymous:
            _refuse_unmasking(Selection(sum(options.steps, ())))
        buckets = CHART_BUCKETS // 2 if is_page and schema.has_time else 0
        query = Plan(replace(options, steps=()), buckets).query(replace(schema, chosen=chosen, main=main))
        most = MOST_ROWS // 100 if options.per else MOST_ROWS
        tables = tuple(replace(table, top=min(table.top or most, most)) for table in query.tables)
        if is_of_visitors and not address.last("measures"):
            tables = tuple(overview.table_of_visitors(each, has_own_sort=bool(options.sort)) for each in tables)
        return replace(
            query,
            totals=(*query.totals, *steps),
            tables=tables,
            selection=selection,
            baseline=self._baseline(address, selection),
            chart_measure=charted if buckets and charted != "pv" else None,
        )

    def _baseline(self, address: Address, selection: Selection) -> Selection | None:
        """Today is set against the same hours of yesterday, and any other window against the one just before."""
        if not address.last("compare") or not selection.since:
            return None
        now, since = self._now(), address.values("since")[-1]
        if since == "today" and not selection.until:
            return Selection(selection.conditions, *Day(0).before(now), shift=DAY)
        end = selection.since.seconds + length if (length := parse_span(since)) else Between(selection.since).end(now)
        return replace(selection.before(end, now.utc_offset), is_whole=False)


def checked(options: Options, selection: Selection, schema: Schema) -> Selection:
    """Returns a selection as it reads in a log with this schema. Raises UsageError if it or the options do not fit."""
    try:
        selection = selection.reparsed(schema.own)
    except BadCondition as mistake:
        raise UsageError(f"{mistake}.") from None
    replace(options, selection=selection).check_against(schema)
    return selection


def _refuse_unmasking(selection: Selection) -> None:
    """Filters see the real keys, so by asking often enough anyone could spell one out."""
    for condition in (part for each in selection.conditions for part in each.parts):
        if anonymizer := anonymizer_for(condition.field):
            choices = pl.Series(condition.choices)
            is_as_shown = anonymizer(choices).equals(choices) and not (
                condition.field == "ip" and "/" in condition.value
            )
            if condition.op.lstrip("!") not in ("=", "==") or not is_as_shown:
                raise UsageError(f"keys are masked here, so {condition.field} takes only = and a key as it is shown.")


def _narrowed(report: QueryResult, *, is_cut: bool) -> QueryResult:
    """With its lines and its filter as a batch run with both filters would give them."""
    snapshot, whole, utc_offset = report.snapshot, report.selection, report.utc_offset
    asked, lines = snapshot.query.selection.on(utc_offset), report.lines
    selection = replace(
        whole.within(asked.since, asked.until, utc_offset), conditions=whole.conditions + asked.conditions
    )
    lack = lack_text(snapshot.whole_after, is_loading=report.is_loading)
    cut = (each for each in snapshot.rankings if is_cut and len(each.rows) < each.key_count)
    notes = [
        *([f"This is not the whole count: {lack}"] if lack else []),
        *(
            f"{field_named(each.table.name).title}: only {len(each.rows):,} of {each.key_count:,} rows are served"
            for each in cut
        ),
        *snapshot.notes,
    ]
    report = replace(report, snapshot=replace(snapshot, notes=tuple(notes)))
    if str(asked):
        lines += Lines(snapshot.requests - lines.counted, lines.counted - snapshot.requests)
    return replace(
        report,
        selection=selection,
        lines=lines,
        notices=[*report.notices, *(Notice(Topic.NOTE, text) for text in notes)],
    )
