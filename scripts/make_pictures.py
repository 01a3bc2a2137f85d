"""Draws the pictures in docs/ from the real dashboard, on the sample log and on the demo's."""

import asyncio
import re
import tempfile
from pathlib import Path

from logtop import demo
from logtop.alerts.watching import watch_with_alerts
from logtop.api.arguments import Arguments
from logtop.api.dataset import Dataset
from logtop.api.explorer import Explorer
from logtop.client.protocol import Opening
from tui.app import LogtopApp

FOLDER, SAMPLE = (
    Path("docs/pictures"),
    Arguments(paths=("sample_logs/access.log",), error_log=("sample_logs/error.log",)),
)
#: Each with its size and the keys that lead to it.
PICTURES = {
    "start": ((80, 24), ()),
    "changes": ((80, 24), ("w",)),
    "drilled": ((80, 24), ("w", "enter")),
    "requests": ((80, 24), ("w", "enter", "l")),
}


async def draw(arguments: Arguments, size: tuple[int, int], keys: tuple[str, ...]) -> str:
    dataset = Dataset(arguments)
    watch, monitor = watch_with_alerts(dataset, dataset.watch)
    (service := watch.service).start()
    app = LogtopApp(Explorer(service, watch.inputs, arguments, dataset.options, monitor), Opening(dataset.options.by))
    async with app.run_test(size=size) as pilot:
        await pilot.pause(3)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.7)
        picture = app.export_screenshot()
    service.stop()
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # it would fetch a font


if __name__ == "__main__":
    pictures = {name: asyncio.run(draw(SAMPLE, *how)) for name, how in PICTURES.items()}
    with tempfile.TemporaryDirectory() as folder:
        pictures["dashboard"] = asyncio.run(draw(demo.start(folder), (132, 38), ()))
    for name, picture in pictures.items():
        (FOLDER / f"{name}.svg").write_text(picture, encoding="utf-8")
