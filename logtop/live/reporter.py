"""`watch --output json`: a report every so often, with no screen."""

import time
from collections.abc import Callable, Iterator

from aggregators.moments import Moment
from logtop.live.engine import Engine
from logtop.live.inputs import Inputs
from logtop.reports.report import Report

#: Seconds for reading what was written just before the signal to stop.
_LAST_READ = 1.0


def reports(engine: Engine, inputs: Inputs, interval: float, should_stop: Callable[[], bool]) -> Iterator[Report]:
    # The first is held back a moment, so that a small log's first report is already its whole count.
    due = time.monotonic() + min(interval, 1.0)
    is_first = True
    while not should_stop():
        has_read = engine.step()
        if inputs.feed.status().ended and not engine.intake.is_busy and inputs.has_pipes:
            break
        is_ready = is_first and not engine.intake.is_busy and not inputs.has_pipes
        if (started := time.monotonic()) >= due or is_ready:
            yield _report(engine, inputs)
            # A table of millions of rows must still leave time for reading.
            due, is_first = max(started + interval, 2 * time.monotonic() - started), False
        inputs.wait(has_read, engine.intake.is_busy, max(0.0, due - time.monotonic()))
    deadline = time.monotonic() + _LAST_READ
    engine.step()
    while engine.intake.is_busy and time.monotonic() < deadline:
        engine.step()
    yield _report(engine, inputs)


def _report(engine: Engine, inputs: Inputs) -> Report:
    options, status, schema = engine.options, inputs.feed.status(), engine.schema
    snapshot, clock = engine.answer(options.query(schema)), engine.log.clock if engine.log else 0
    assert snapshot
    loading = ["still reading what was already there"] if engine.intake.is_busy and not engine.has_loaded else []
    waiting = () if status.ended else status.endings
    return Report(
        ", ".join(inputs.paths),
        tuple(engine.ledger.formats),
        schema,
        options.selection.within(Moment(engine.horizon) if engine.horizon else None, None, clock).on(clock),
        engine.ledger.lines,
        snapshot,
        options.labels,
        engine.ledger.first_rejects,
        engine.intake.skipped,
        [(gap.file, gap.reason) for gap in status.gaps],
        [*loading, *inputs.warnings, *status.notes, *engine.notes, *engine.warnings, *waiting],
    )
