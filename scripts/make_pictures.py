"""Draws the pictures in docs/ from the real dashboard, on the sample log."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from logtop.live.engine import Engine
from logtop.live.inputs import Inputs
from logtop.live.runner import Runner
from logtop.live.store import Budget
from logtop.options import Options
from tui.app import LogtopApp

FOLDER = Path("docs/pictures")
#: Each with its size and the keys that lead to it.
PICTURES = {
    "dashboard": ((132, 36), ()),
    "start": ((80, 24), ()),
    "changes": ((80, 24), ("w",)),
    "drilled": ((80, 24), ("w", "enter")),
    "requests": ((80, 24), ("w", "enter", "l")),
}


async def draw(size: tuple[int, int], keys: tuple[str, ...]) -> str:
    inputs = Inputs(["sample_logs/access.log"], "utf-8", None)
    runner = Runner(Engine(inputs.feed, Options(), ThreadPoolExecutor(), Budget()), inputs, {})
    runner.start()
    app = LogtopApp(runner)
    async with app.run_test(size=size) as pilot:
        await pilot.pause(1.5)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.7)
        picture = app.export_screenshot()
    runner.stop()
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # it would fetch a font


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (size, keys) in PICTURES.items():
        (FOLDER / f"{name}.svg").write_text(asyncio.run(draw(size, keys)), encoding="utf-8")
