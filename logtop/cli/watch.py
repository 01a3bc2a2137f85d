"""Shows a watch: on the dashboard, or as lines of JSON."""

import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from threading import Thread

from logtop.alerts.watching import watch_with_alerts
from logtop.api.dataset import Dataset
from logtop.api.periodic import reports
from logtop.api.views import named_views
from logtop.cli import verbose
from logtop.cli.output import emit, tell, tell_about
from logtop.client.notices import Notice, Topic
from logtop.client.protocol import Opening
from logtop.engine.live.engine import Engine
from logtop.errors import InputError, UsageError
from logtop.outputs.data import as_json

_NO_TERMINAL = "the dashboard needs a terminal. For a pipe or a script, use --output json."
_LAST_DELIVERY_SECONDS = 2


def print_reports(dataset: Dataset, interval: float, should_stop: Callable[[], bool]) -> None:
    """Prints a report as JSON every so many seconds."""
    watch, monitor = watch_with_alerts(dataset, lambda: dataset.watch(is_open_ended=False))
    told = set[Notice]()
    watch.service.start()
    for report in reports(watch, monitor, interval, should_stop):
        topics = Topic.FAILURE, Topic.WARNING, Topic.NOTE, Topic.ENDED
        emit(as_json(report, topics, monitor.alerts if monitor else None))
        for notice in report.about(Topic.WARNING, Topic.GAP, Topic.FAILURE):
            if notice not in told:
                told.add(notice)
                tell(str(notice))
    tell_about(report)
    if report.about(Topic.FAILURE):
        raise InputError("not every input was read to its end; the cause is above.")


def show_dashboard(dataset: Dataset, theme: str, should_stop: Callable[[], bool]) -> None:
    """Runs the dashboard until the user closes it."""
    options, has_store = dataset.options, dataset.options.has_store
    opening = Opening(options.by, options.sort, options.per, options.top, options.having)
    opening = replace(opening, views=tuple(named_views(dataset.arguments.view, dataset.arguments, options)))
    if options.is_comparing and options.selection.since:  # here the range is a window, which the user can change
        opening = replace(opening, compared=(options.selection.since, options.selection.until))
        dataset = Dataset(replace(dataset.arguments, compare=False, since=None, until=None))
    stdin = _take_keyboard(is_reading_stdin="-" in dataset.arguments.files)
    watch, monitor = watch_with_alerts(dataset, lambda: dataset.watch(is_on_screen=True, stdin=stdin))
    service = watch.service
    if has_store:  # it is read outside the interpreter, and so beside the imports below
        service.start()
    from logtop.api.explorer import Explorer
    from tui.app import LogtopApp

    explorer = Explorer(service, watch.inputs, watch.arguments, options, monitor)
    app = LogtopApp(explorer, opening, is_light=theme == "light")
    app.should_exit = lambda: should_stop() or explorer.has_refused
    Thread(target=_hang_up_with_the_terminal, daemon=True).start()
    with verbose.beside_the_dashboard(stderr := os.dup(2)):
        os.dup2(1, 2)  # Textual draws on stderr, which may have been sent elsewhere
        try:
            if not has_store:  # only now: parsing would slow the imports above, and so the first screen
                service.start()
            app.run()
        finally:
            os.dup2(stderr, 2)
    if app.clipboard.startswith(("logtop batch", "logtop watch")) and app.clipboard.isprintable():
        print(app.clipboard)  # not every terminal lets us copy, and here it can be selected in one piece
    if has_store and not service.failure:
        service.submit(Engine.save).result()
    if monitor:
        monitor.finish(_LAST_DELIVERY_SECONDS)
        for notice in monitor.notices:
            tell(str(notice))
    if explorer.failure:
        raise explorer.failure
    if app.return_code:
        raise InputError("the dashboard failed; the cause is above.")


def show_demo(theme: str, should_stop: Callable[[], bool]) -> None:
    """Runs the dashboard on made-up traffic. The user's own defaults, such as a --format, do not apply."""
    from logtop import demo

    if not sys.stdout.isatty():
        raise UsageError("the dashboard needs a terminal.")
    with tempfile.TemporaryDirectory(prefix="logtop-demo-") as folder:

        def hang_up(number: int, frame: object) -> None:
            shutil.rmtree(folder)
            os._exit(128 + number)  # with the terminal gone, Textual would wait for ever to restore it

        signal.signal(signal.SIGHUP, hang_up)
        show_dashboard(Dataset(demo.start(folder)), theme, should_stop)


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


def _hang_up_with_the_terminal() -> None:
    """Under make or sudo, the signal for a closed terminal goes only to the parent."""
    while os.isatty(0):
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGHUP)
