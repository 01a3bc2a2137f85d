"""A watch in this process: its engine alone, or the whole dashboard under Textual's Pilot."""

import asyncio
import time
from contextlib import asynccontextmanager

from logtop.alerts.alerter import Alerter
from logtop.alerts.monitor import AlertMonitor
from logtop.api.arguments import Arguments
from logtop.api.explorer import Explorer
from logtop.client.protocol import Opening
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.live.service import Service
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.store.retention import KeepRecent, KeepRows
from logtop.store.row_buffer import Budget
from tui.app import LogtopApp
from tui.widgets.line_widget import LineWidget


def engine_on(path, options=None, budget=None, tail=None, keep=None, recorder=None, **more):
    inputs, budget = Inputs([str(path)], "utf-8", tail, tracker=recorder and recorder.tracker), budget or Budget()
    plan = Plan(options or Options(), is_open_ended=True)
    retention = KeepRecent(budget, seconds=keep) if keep else KeepRows(budget)
    return Engine(inputs.feed, plan, retention, recorder=recorder, **more), inputs


def read_all(engine):
    while engine.step() or engine.loop.is_busy:
        pass
    return engine


class User:
    def __init__(self, pilot, source):
        self.pilot, self.app, self.source, self.keys = pilot, pilot.app, source, 0

    @property
    def dashboard(self):
        return self.app.dashboard

    @property
    def screen(self):
        """The text of the top screen, a widget after another."""
        widgets = [widget for widget in self.app.screen.query(LineWidget) if widget.display]
        return "\n".join(widget.render_line(y).text for widget in widgets for y in range(widget.size.height))

    def rows(self, number=None):
        panel = self.dashboard.panel if number is None else self.dashboard.grid.panels[number - 1]
        return panel.ranking.rows

    async def until(self, holds):
        deadline = time.monotonic() + 20
        while not holds():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.01)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def press(self, *keys):
        for key in keys:
            self.keys += 1
            await self.pilot.press(key)
            await self.until(lambda: not self.dashboard.is_stale or not self.source.status().schema)


@asynccontextmanager
async def dashboard(path, size=(80, 24), options=None, opening=None, **more):
    engine, inputs = engine_on(path, options, **more)
    service = Service(read_all(engine), inputs, str(path))
    monitor = (
        AlertMonitor(
            service, Alerter(options, [], "test", lambda transition: {"command": ""}, engine.explainer.annotations)
        )
        if options and options.rules
        else None
    )
    source = Explorer(service, inputs, Arguments(), engine.options, monitor)
    service.start()
    try:
        async with LogtopApp(source, opening or Opening()).run_test(size=size) as pilot:
            user = User(pilot, source)
            await user.until(lambda: not user.dashboard.is_stale or not engine.stats.formats)
            await pilot.pause()
            yield user
    finally:
        if monitor:
            monitor.finish(1)
        service.stop(10)
