"""The live engine, with the queries of a 160x48 dashboard: ticks, drill-downs, and a long watch."""

import os
import statistics
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from aggregators.query.conditions import NO_ASSETS, NO_BOTS, Condition
from aggregators.query.query import Query
from benchmarks import logs
from logtop.client.protocol import Opening
from logtop.client.windows import Now
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.sources.blocks import BLOCK_SIZE, Block, LineCutter, Origin
from logtop.sources.feed import FeedStatus
from logtop.store.retention import KeepRecent, KeepRows
from logtop.store.row_buffer import Budget
from tui.grid import arrange
from tui.state import ViewState, first_panels, query_for

_DRILLS = (
    "ip=0.0.0.0",
    "page=/catalog/0-item",
    "status=5xx",
    "status=200",
    "page~item$",
    "ip=0.0.0.0/1",
    "ip!=10.0.0.0/8",
    "bot=false",
)
_OF_REQUESTS = ("pv", "uv", "bytes", "errors", "error_pct", "p50_ms", "p95_ms", "p99_ms", "max_ms")
_OF_VISITS = ("views", "viewers", "visits", "bounces", "bounce_pct", "visit_s")


class Watch:
    """An engine whose feed hands out what it is given."""

    def __init__(self, retention: KeepRows, measures: tuple[str, ...] = ()) -> None:
        self._cutter = LineCutter(Origin("made up"))
        self._chunks: Iterator[bytes] = iter(())
        self._backlog = 0
        self.now = float(logs.START)
        plan = Plan(Options(measures=measures), is_open_ended=True)
        self.engine = Engine(self, plan, retention, now=lambda: self.now)

    def poll(self) -> list[Block]:
        chunk = next(self._chunks, b"")
        self._backlog = len(chunk) * (len(chunk) == BLOCK_SIZE)
        return self._cutter.feed(chunk)

    def status(self) -> FeedStatus:
        return FeedStatus(self._backlog)

    def close(self) -> None:
        self._chunks = iter(())

    def read(self, texts: Iterable[bytes]) -> None:
        for text in texts:
            self._chunks = (text[start : start + BLOCK_SIZE] for start in range(0, len(text), BLOCK_SIZE))
            self.engine.step()
            while self.engine.loop.is_busy:
                self.engine.step()

    def query(self, *conditions: Condition) -> Query:
        schema = self.engine.ingest_report().schema
        place = ViewState(first_panels(schema, self.engine.variety.varied, Opening()), conditions=conditions)
        widths = {number: box.width for number, box in arrange(len(place.panels), 0, 160, 36, 48).items()}
        if schema.chosen:
            widths = dict.fromkeys(widths, 1000)  # room for them all
        return query_for(place, schema, Now(0, 0, True), widths, 150)

    def seconds_to_answer(self, *conditions: Condition) -> float:
        start = time.perf_counter()
        self.engine.answers.to(self.query(*conditions))
        return time.perf_counter() - start


def _tick(watch: Watch, lines: list[bytes]) -> float:
    times = []
    for first in range(0, len(lines), 1000):
        start = time.perf_counter()
        watch.read([b"".join(lines[first : first + 1000])])
        watch.seconds_to_answer()
        times.append(time.perf_counter() - start)
    return statistics.mean(times[5:])


def _drill_downs(watch: Watch) -> Iterator[tuple[str, str]]:
    times = []
    for text in _DRILLS:
        query, start = watch.query(*Condition.parse_all(text)), time.perf_counter()
        watch.engine.answers.to(watch.engine.answers.ranks_first(query) or query)
        ranked = time.perf_counter() - start
        snapshot, whole = watch.engine.answers.to(query), time.perf_counter() - start
        rows = snapshot.requests if snapshot else 0
        times.append((whole, text))
        yield f"drill-down {text}", f"ranks {ranked * 1000:,.0f} ms, all {whole * 1000:,.0f} ms; {rows:,} rows"
    yield "the slowest drill-down", f"{max(times)[0] * 1000:,.0f} ms, {max(times)[1]}"


def drills(lines: int = 10_000_000) -> Iterator[tuple[str, str]]:
    """Every measure in every panel, without and with those of visits. The log has durations, unlike a combined one."""
    for measures in (_OF_REQUESTS, _OF_REQUESTS + _OF_VISITS):
        watch = Watch(KeepRows(), measures)
        with logs.log("ingress", lines).open("rb") as file:
            watch.read(iter(lambda: file.read(4 * BLOCK_SIZE), b""))
        watch.seconds_to_answer()
        yield f"{lines:,} lines, {len(watch.query().tables)} panels", ",".join(watch.query().tables[0].measures)
        yield from _drill_downs(watch)


def ticks_and_drills() -> Iterator[tuple[str, str]]:
    fresh = next(logs.chunks("combined", 10_000_000, seed=2, start=logs.START + 259_200)).splitlines(keepends=True)[
        :205_000
    ]
    with logs.log("combined", 10_000_000).open("rb") as file:
        first_lines = b"".join(islice(file, 10_000))
        for loaded, rest in (("10,000", ()), ("10,000,000", iter(lambda: file.read(4 * BLOCK_SIZE), b""))):
            watch = Watch(KeepRows())
            watch.read(chain([first_lines], rest))
            watch.seconds_to_answer()
            yield (
                f"a tick of 1,000 lines, {loaded} loaded",
                f"{_tick(watch, fresh if rest else fresh[:25_000]) * 1000:.1f} ms",
            )
    yield from _drill_downs(watch)
    for key, condition in (("b", NO_BOTS), ("a", NO_ASSETS)):
        watch.seconds_to_answer(condition)
        watch.read([b"".join(fresh[:1000])])
        watch.seconds_to_answer()
        yield f"{key} again, 1,000 lines later", f"{watch.seconds_to_answer(condition) * 1000:.0f} ms"
    watch.seconds_to_answer()
    yield "Esc", f"{watch.seconds_to_answer() * 1000:.0f} ms"


def resident_mib(pid: int, measure: str = "VmRSS") -> float:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(measure))
    return int(line.split()[1]) / 1024


def weeks() -> Iterator[tuple[str, str]]:
    """30M lines at 35 a second are ten days."""
    watch, peaks = Watch(KeepRecent(Budget(memory=32 << 20), seconds=86_400)), []
    for number, chunk in enumerate(logs.chunks("combined", 30_000_000, per_second=35), 1):
        watch.now = logs.START + number * 250_000 / 35
        watch.read([chunk])
        watch.seconds_to_answer()
        peaks.append(resident_mib(os.getpid()))
        if number % 20 == 0:
            yield f"{number // 4}M lines", f"{max(peaks[-20:]):,.0f} MiB, {watch.engine.stats.lines.counted:,} counted"
