"""`logtop watch` and `logtop demo`."""

import glob
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any

from aggregators.moments import parse_span
from logtop.batch import WORKERS, kind_to_read
from logtop.cli.arguments import options_from, parse_size
from logtop.cli.output import emit, tell, tell_about
from logtop.errors import InputError, UsageError
from logtop.formats.servers import configured_logs
from logtop.live.engine import Engine
from logtop.live.inputs import Inputs
from logtop.live.reporter import reports
from logtop.live.store import Budget
from logtop.reports.data import as_json

_NO_TERMINAL = "the dashboard needs a terminal. For a pipe or a script, use --output json."


def run_watch(given: Mapping[str, Any], signals: list[int], name: str | None = None) -> None:
    """`signals` collects SIGINT and SIGTERM."""
    options, is_json = options_from(given), given["output"] == "json"
    budget = Budget(parse_size("--memory", given["memory"]), parse_size("--spill", given["spill"]))
    keep = parse_span(given["keep"]) if given["keep"] else None
    if given["keep"] and not keep:
        raise UsageError(f"--keep: '{given['keep']}' is not a span. Write it as 24h or 90m.")
    stdin = 0 if is_json else _take_keyboard(is_reading_stdin="-" in given["paths"])
    inputs = Inputs(given["paths"], options.encoding, given["tail"], stdin)
    pool = ThreadPoolExecutor(WORKERS)
    engine = Engine(
        inputs.feed,
        options,
        pool,
        budget if keep or not is_json else None,
        keep,
        keeps_all_fields=not is_json,
        kind=kind_to_read(inputs.files_at_start(), options),
    )
    if not is_json:
        _show_dashboard(engine, inputs, given, signals, name)
        return
    told: set[str] = set()
    for report in reports(engine, inputs, given["interval"], lambda: bool(signals)):
        emit(as_json(report))
        gaps = (f"gap in {file}: {reason}" for file, reason in report.gaps)
        for note in (*inputs.feed.status().notes, *engine.warnings, *gaps):
            if note not in told:
                told.add(note)
                tell(note)
    tell_about(report, with_notes=False)


def with_the_servers_logs(given: dict[str, Any]) -> dict[str, Any]:
    """With the paths of the logs that the configuration names, and that exist."""
    configured = configured_logs(given["server_config"], asks_nginx=True)
    paths = dict.fromkeys(path for path, _ in configured if any(map(os.path.isfile, [path, *glob.glob(path)])))
    if not paths and given["server_config"]:
        raise InputError(f"{given['server_config']}: it names no access log that is a file here. Give the log's path.")
    return given | {"paths": tuple(paths), "configured": configured}


def run_demo(given: Mapping[str, Any], signals: list[int]) -> None:
    from logtop.demo import write_forever

    if not sys.stdout.isatty():
        raise UsageError("the dashboard needs a terminal.")
    with tempfile.TemporaryDirectory(prefix="logtop-demo-") as folder:

        def hang_up(number: int, frame: object) -> None:
            shutil.rmtree(folder)
            os._exit(128 + number)  # with the terminal gone, Textual would wait for ever to restore it

        signal.signal(signal.SIGHUP, hang_up)
        path = os.path.join(folder, "access.log")
        writer = write_forever(path)
        next(writer)
        Thread(target=next, args=(writer,), daemon=True).start()
        run_watch({**given, "paths": (path,)}, signals, "demo shop")


def _take_keyboard(*, is_reading_stdin: bool) -> int:
    """Puts the terminal where Textual looks for it, and gives the descriptor that standard input now has."""
    if not sys.stdout.isatty():
        raise UsageError(_NO_TERMINAL)
    if os.isatty(0):
        if is_reading_stdin:
            raise UsageError(
                "nothing is piped in. Give a file, or pipe a log, as in: tail -F access.log | logtop watch -"
            )
        return 0
    try:
        keyboard = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise UsageError(_NO_TERMINAL) from None
    piped = os.dup(0)
    os.dup2(keyboard, 0)
    return piped


def _show_dashboard(
    engine: Engine, inputs: Inputs, given: Mapping[str, Any], signals: list[int], name: str | None
) -> None:
    from logtop.live.runner import Runner
    from tui.app import LogtopApp

    runner = Runner(engine, inputs, given, name)
    app = LogtopApp(runner, engine.options.by, engine.options.sort, is_light=given["theme"] == "light")
    app.should_exit = lambda: bool(signals) or runner.has_refused
    stderr = os.dup(2)
    os.dup2(1, 2)  # Textual draws on stderr, which may have been sent elsewhere
    runner.start()
    Thread(target=_hang_up_with_the_terminal, daemon=True).start()
    try:
        app.run()
    finally:
        os.dup2(stderr, 2)
    if app.clipboard.startswith("logtop batch") and app.clipboard.isprintable():
        print(app.clipboard)  # not every terminal lets us copy, and here it can be selected in one piece
    if runner.failure:
        raise runner.failure
    if app.return_code:
        raise InputError("the dashboard failed; the cause is above.")


def _hang_up_with_the_terminal() -> None:
    """Under make or sudo, the signal for a closed terminal goes only to the parent."""
    while os.isatty(0):
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGHUP)
