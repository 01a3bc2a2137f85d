"""`logtop watch` and `logtop demo`."""

import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from threading import Thread
from typing import Any

from aggregators.query.selection import Selection
from logtop.cli.arguments import options_from
from logtop.cli.output import emit, tell_about, tell_notice
from logtop.cli.reporter import reports
from logtop.cli.watching import Watch, new_watch
from logtop.client.notices import Notice, Topic
from logtop.client.protocol import Opening
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.errors import InputError, UsageError
from logtop.outputs.data import as_json

_NO_TERMINAL = "the dashboard needs a terminal. For a pipe or a script, use --output json."


def run_watch(given: Mapping[str, Any], signals: list[int], name: str | None = None) -> None:
    """`signals` collects SIGINT and SIGTERM."""
    options, is_json = options_from(given), given["output"] == "json"
    opening = Opening(options.by, options.sort, options.per, options.top, options.having)
    if options.is_comparing and options.selection.since and not is_json:  # there it is a window, which can be changed
        opening = replace(opening, compared=(options.selection.since, options.selection.until))
        options = replace(options, is_comparing=False, selection=Selection(options.selection.conditions))
    stdin = 0 if is_json else _take_keyboard(is_reading_stdin="-" in given["paths"])
    watch = new_watch(given, Plan(options, is_open_ended=not is_json), stdin, name, is_on_screen=not is_json)
    if is_json:
        _print_reports(watch, given["interval"], signals)
    else:
        _show_dashboard(watch, options, opening, given, signals)


def _print_reports(watch: Watch, interval: float, signals: list[int]) -> None:
    told, monitor = set[Notice](), watch.monitor
    watch.service.start()
    for report in reports(watch, interval, lambda: bool(signals)):
        report = replace(report, notices=[*monitor.notices, *report.notices]) if monitor else report
        topics = Topic.FAILURE, Topic.WARNING, Topic.NOTE, Topic.ENDED
        emit(as_json(report, topics, monitor.alerts if monitor else None))
        for notice in report.about(Topic.WARNING, Topic.GAP, Topic.FAILURE):
            if notice not in told:
                told.add(notice)
                tell_notice(notice)
    tell_about(report)
    if report.about(Topic.FAILURE):
        raise InputError("not every input was read to its end; the cause is above.")


def run_demo(given: Mapping[str, Any], signals: list[int]) -> None:
    from logtop.demo import OPTIONS, write_forever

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
        run_watch({**given, **OPTIONS, "paths": (path,)}, signals, "demo shop")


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
    watch: Watch, options: Options, opening: Opening, given: Mapping[str, Any], signals: list[int]
) -> None:
    service = watch.service
    if given["store"]:  # it is read outside the interpreter, and so beside the imports below
        service.start()
    from logtop.cli.explorer import Explorer
    from tui.app import LogtopApp

    explorer = Explorer(service, watch.inputs, options.labels, given, watch.monitor)
    app = LogtopApp(explorer, opening, is_light=given["theme"] == "light")
    app.should_exit = lambda: bool(signals) or explorer.has_refused
    stderr = os.dup(2)
    os.dup2(1, 2)  # Textual draws on stderr, which may have been sent elsewhere
    if not given["store"]:  # only now: parsing would slow the imports above, and so the first screen
        service.start()
    Thread(target=_hang_up_with_the_terminal, daemon=True).start()
    try:
        app.run()
    finally:
        os.dup2(stderr, 2)
    if app.clipboard.startswith("logtop batch") and app.clipboard.isprintable():
        print(app.clipboard)  # not every terminal lets us copy, and here it can be selected in one chunk
    if given["store"] and not service.failure:
        service.submit(Engine.save).result()
    watch.finish_alerts(2)
    if explorer.failure:
        raise explorer.failure
    if app.return_code:
        raise InputError("the dashboard failed; the cause is above.")


def _hang_up_with_the_terminal() -> None:
    """Under make or sudo, the signal for a closed terminal goes only to the parent."""
    while os.isatty(0):
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGHUP)
