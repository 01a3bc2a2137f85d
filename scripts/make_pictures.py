"""Draws the pictures in docs/ from the real dashboard and the live page, on the sample log and on the demo's."""

import asyncio
import re
import subprocess
import sys
import tempfile
import time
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


def photograph(paths: tuple[str, ...], alert: str, profile: str) -> None:
    serve = [f"{Path(sys.executable).parent}/logtop", "serve", *paths, "--alert", alert, "--listen", "127.0.0.1:0"]
    with subprocess.Popen([*serve, "--title", "demo shop"], stderr=subprocess.PIPE, text=True) as server:
        link = next(found[0] for line in server.stderr or () if (found := re.search(r"http://\S+", line)))
        time.sleep(8)  # for the alert to fire
        flags = "--headless", "--no-sandbox", "--no-proxy-server", "--hide-scrollbars", "--window-size=1280,820"
        picture = f"--screenshot={FOLDER / 'page.png'}"
        subprocess.run(
            ["chromium", *flags, f"--user-data-dir={profile}", picture, f"{link}&since=1h&top=7"], check=False
        )
        server.terminate()


if __name__ == "__main__":
    pictures = {name: asyncio.run(draw(SAMPLE, *how)) for name, how in PICTURES.items()}
    with tempfile.TemporaryDirectory() as folder:
        pictures["dashboard"] = asyncio.run(draw(shop := demo.start(folder), (132, 38), ()))
        photograph(shop.paths, shop.alert[0], f"{folder}/chromium")
    for name, picture in pictures.items():
        (FOLDER / f"{name}.svg").write_text(picture, encoding="utf-8")
