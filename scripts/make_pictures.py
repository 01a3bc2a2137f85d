"""Draws the pictures in docs/ from the real dashboard, on the sample log and on the demo's."""

import asyncio
import re
import tempfile
from pathlib import Path
from threading import Thread

from logtop import demo
from logtop.cli.arguments import options_from
from logtop.cli.commands import unset_options
from logtop.cli.explorer import Explorer
from logtop.cli.watching import new_watch
from logtop.client.protocol import Opening
from logtop.engine.plan import Plan
from tui.app import LogtopApp

FOLDER, SAMPLE = Path("docs/pictures"), "sample_logs/access.log"
#: Each with its size and the keys that lead to it.
PICTURES = {
    "start": ((80, 24), ()),
    "changes": ((80, 24), ("w",)),
    "drilled": ((80, 24), ("w", "enter")),
    "requests": ((80, 24), ("w", "enter", "l")),
}


async def draw(log: str, name: str, size: tuple[int, int], keys: tuple[str, ...], **more: object) -> str:
    given = {**unset_options(), "paths": (log,), **more}
    options = options_from(given)
    watch = new_watch(given, Plan(options, is_open_ended=True), name=name)
    (service := watch.service).start()
    app = LogtopApp(Explorer(service, watch.inputs, {}, given, watch.monitor), Opening(options.by))
    async with app.run_test(size=size) as pilot:
        await pilot.pause(3)
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.7)
        picture = app.export_screenshot()
    service.stop()
    return re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # it would fetch a font


if __name__ == "__main__":
    pictures = {name: asyncio.run(draw(SAMPLE, SAMPLE, *how)) for name, how in PICTURES.items()}
    with tempfile.TemporaryDirectory() as folder:
        next(writer := demo.write_forever(log := f"{folder}/access.log"))
        Thread(target=next, args=(writer,), daemon=True).start()
        pictures["dashboard"] = asyncio.run(draw(log, "demo shop", (132, 38), (), **demo.OPTIONS))
    for name, picture in pictures.items():
        (FOLDER / f"{name}.svg").write_text(picture, encoding="utf-8")
