"""A watch in this process: its engine alone, or the whole dashboard under Textual's Pilot."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from logtop.live.engine import Engine
from logtop.live.inputs import Inputs
from logtop.live.runner import Runner
from logtop.live.store import Budget
from logtop.options import Options
from tui.app import LogtopApp
from tui.widgets.painted import Painted

POOL = ThreadPoolExecutor(2)


def engine_on(path, options=None, budget=None, tail=None, **more):
    inputs = Inputs([str(path)], "utf-8", tail)
    return Engine(inputs.feed, options or Options(), POOL, budget or Budget(), **more), inputs


def read_all(engine):
    while engine.step() or engine.intake.is_busy:
        pass
    return engine


class User:
    def __init__(self, pilot, runner):
        self.pilot, self.app, self.runner, self.keys = pilot, pilot.app, runner, 0

    @property
    def dashboard(self):
        return self.app.dashboard

    @property
    def screen(self):
        """The text of the top screen, a widget after another."""
        widgets = [widget for widget in self.app.screen.query(Painted) if widget.display]
        return "\n".join(widget.render_line(y).text for widget in widgets for y in range(widget.size.height))

    def rows(self, number=None):
        panel = self.dashboard.panel if number is None else self.dashboard.board.panels[number - 1]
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
            await self.until(lambda: not self.dashboard.is_stale or not self.runner.status().schema)


@asynccontextmanager
async def dashboard(path, size=(80, 24), options=None, **more):
    engine, inputs = engine_on(path, options, **more)
    runner = Runner(read_all(engine), inputs, {})
    runner.start()
    try:
        async with LogtopApp(runner).run_test(size=size) as pilot:
            user = User(pilot, runner)
            await user.until(lambda: not user.dashboard.is_stale or not engine.ledger.formats)
            await pilot.pause()
            yield user
    finally:
        runner.stop(10)
