"""Draws the pictures in docs/ from the real dashboard, on the sample log."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from logtop.cli.explorer import Explorer
from logtop.planning.options import Options
from logtop.planning.plan import Plan
from logtop.service.engine import Engine
from logtop.service.inputs import Inputs
from logtop.service.intake import Intake
from logtop.service.service import Service
from logtop.store.retention import KeepRows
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
    intake = Intake(inputs.feed, Plan(Options(), is_open_ended=True), ThreadPoolExecutor())
    service = Service(Engine(intake, KeepRows()), inputs, inputs.paths[0])
    service.start()
    app = LogtopApp(Explorer(service, inputs, {}, {}))
    async with app.run_test(size=size) as pilot:
        await pilot.pause(1.5)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.7)
        picture = app.export_screenshot()
    service.stop()
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # it would fetch a font


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (size, keys) in PICTURES.items():
        (FOLDER / f"{name}.svg").write_text(asyncio.run(draw(size, keys)), encoding="utf-8")
