"""From an address to its report, within limits that leave the watch free to count."""

import asyncio
import time
from dataclasses import replace
from functools import partial

import polars as pl

from aggregators.columns.fields import field_named
from aggregators.columns.moments import Moment, parse_span
from aggregators.query.query import Lines, Query, Table
from aggregators.query.schema import Schema
from aggregators.query.selection import Selection
from logtop.api.question import with_question
from logtop.api.watch import Watch
from logtop.client.notices import Notice, Topic
from logtop.engine.anonymizer import anonymizer_for
from logtop.engine.live.answers import Session
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.report import QueryResult
from logtop.errors import UsageError
from logtop.outputs.export import lack_text
from logtop.outputs.html import CHART_BUCKETS
from logtop.serve.address import Address

DEADLINE_SECONDS, _MOST_AT_ONCE = 10, 4
#: A question that had to wait for its turn still gets this long, or in a crowd none might ever be finished.
_LEAST_SECONDS = 4
_MOST_TABLES, _MOST_ROWS, _MOST_PER_KEYS, _MOST_PARTS = 12, 10_000, 1000, 3
#: The views of so many addresses are kept, each for so many seconds after it was last asked for.
_SESSIONS_KEPT, _SESSION_SECONDS = 24, 120
#: The page shows the first four that the log has.
_PAGE_MEASURES = ("pv", "uv", "error_pct", "p95_ms", "bytes")
#: On the page they follow the log's main tables, if they have more than one key.
_PAGE_TABLES = ("route", "host", "source", "referrer_site")


class Questions:
    """Answers the questions in addresses from a watch. Only the event loop's thread may call it."""

    def __init__(self, watch: Watch) -> None:
        self._service, self._options, self._defaults = watch.service, replace(watch.options, rules=()), watch.arguments
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        self._sessions: dict[tuple[Address, bool], tuple[Session, float]] = {}

    def window_of(self, address: Address, *, is_page: bool) -> Selection:
        """Returns the requests that an address selects. On the page, a span back from now moves in steps."""
        selection = self._asked(address).selection
        if is_page and selection.since and (span := parse_span(address.values("since")[-1])):
            return replace(
                selection, since=Moment(selection.since.seconds - selection.since.seconds % max(1, span // 60))
            )
        return selection

    async def report(self, address: Address, *, is_page: bool) -> QueryResult:
        """Counts what an address asks for. Raises UsageError, InputError or TimeoutError.

        After a timeout, asking again goes on where the counting stopped.
        """
        options, selection = self._asked(address), self.window_of(address, is_page=is_page)
        if options.is_anonymous:
            _refuse_unmasking(selection)
        session = self._session(address, is_page=is_page) if address.pairs else None
        async with asyncio.timeout(DEADLINE_SECONDS) as deadline, self._places:
            deadline.reschedule(max(deadline.when() or 0, asyncio.get_running_loop().time() + _LEAST_SECONDS))
            if options.per:
                await self._check_per(options, selection)
            query = partial(self._query, replace(options, selection=selection), is_page=is_page)
            report = await asyncio.wrap_future(self._service.answer_once(query, session))
        return _narrowed(report, is_cut=options.top == 0)

    def _asked(self, address: Address) -> Options:
        options = with_question(self._options, address.asked(self._defaults))
        if len(options.by) > _MOST_TABLES or any(name.count("+") >= _MOST_PARTS for name in options.by):
            raise UsageError(f"at most {_MOST_TABLES} tables, of {_MOST_PARTS} dimensions each, can be asked for here.")
        if (options.top or 0) > _MOST_ROWS:
            raise UsageError(f"top may be {_MOST_ROWS:,} at most. For more, use logtop batch.")
        return options

    def _session(self, address: Address, *, is_page: bool) -> Session:
        now = time.monotonic()
        session, _ = self._sessions.pop((address, is_page), (Session(), now))
        recent = [(key, entry) for key, entry in self._sessions.items() if entry[1] > now - _SESSION_SECONDS]
        self._sessions = dict([*recent[1 - _SESSIONS_KEPT :], ((address, is_page), (session, now))])
        return session

    async def _check_per(self, options: Options, selection: Selection) -> None:
        def keys(schema: Schema) -> Query:
            replace(options, selection=selection).check_against(schema)
            return Query((), (Table(str(options.per), (), "key", 1),), selection, wants_advice=False)

        session = self._session(Address.of([("per", f"{options.per} {selection.conditions}")]), is_page=False)
        count = (await asyncio.wrap_future(self._service.answer_once(keys, session))).snapshot.rankings[0].key_count
        if count > _MOST_PER_KEYS:
            raise UsageError(
                f"{options.per} has {count:,} keys, and per takes {_MOST_PER_KEYS:,} here. Use logtop batch."
            )

    def _query(self, options: Options, schema: Schema, *, is_page: bool) -> Query:
        options = replace(options, selection=options.selection.reparsed(schema.own))
        options.check_against(schema)
        chosen, main = options.measures, schema.main
        if is_page and "status" in schema.dimensions and "page" in main:
            varied = self._service.status.varied
            chosen = chosen or tuple(name for name in _PAGE_MEASURES if name in schema.measures)[:4]
            main = tuple(
                dict.fromkeys([*main, *(name for name in (*schema.upstreams, *_PAGE_TABLES) if name in varied)])
            )
        buckets = CHART_BUCKETS // 2 if is_page and schema.has_time else 0
        query = Plan(options, buckets).query(replace(schema, chosen=chosen, main=main))
        most = _MOST_ROWS // 100 if options.per else _MOST_ROWS
        tables = tuple(replace(table, top=min(table.top or most, most)) for table in query.tables)
        return replace(query, tables=tables, selection=options.selection)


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
    snapshot, whole, utc_offset = report.snapshot, report.selection, report.log.utc_offset if report.log else 0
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
    if str(asked):
        lines += Lines(snapshot.requests - lines.counted, lines.counted - snapshot.requests)
    return replace(
        report,
        selection=selection,
        lines=lines,
        notices=[*report.notices, *(Notice(Topic.NOTE, text) for text in notes)],
    )
