"""`logtop watch` and `logtop demo`."""

import glob
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from threading import Thread
from typing import Any

from aggregators.selection import Selection
from logtop.batch.store_pass import summarise_the_opening
from logtop.cli.arguments import options_from, parse_size, span_of
from logtop.cli.output import emit, tell_about, tell_notice
from logtop.cli.reporter import reports
from logtop.cli.run_store import retention_of, store_for
from logtop.client.notices import Notice, Topic
from logtop.client.protocol import Opening
from logtop.errors import InputError, UsageError
from logtop.ingest.files import kind_to_read
from logtop.ingest.formats.servers import configured_logs
from logtop.ingest.pipeline import WORKERS
from logtop.outputs.data import as_json
from logtop.planning.disguise import without_folders
from logtop.planning.holdings import Holdings
from logtop.planning.options import Options
from logtop.planning.plan import Plan
from logtop.planning.report import Report
from logtop.planning.summary import OPENING, Summaries, for_the_opening
from logtop.service.engine import Engine
from logtop.service.inputs import Inputs
from logtop.service.intake import Intake
from logtop.service.recording import Recording, holdings_of, take_over_when_free
from logtop.service.service import Service
from logtop.store.folder import Folder
from logtop.store.retention import KeepNothing, KeepRecent, KeepRows
from logtop.store.store import Budget

_SETTLING_SECONDS, _SUMMARY_SECONDS = 0.5, 900
_NO_TERMINAL = "the dashboard needs a terminal. For a pipe or a script, use --output json."


def run_watch(given: Mapping[str, Any], signals: list[int], name: str | None = None) -> None:
    """`signals` collects SIGINT and SIGTERM."""
    options, is_json = options_from(given), given["output"] == "json"
    budget = Budget(parse_size("--memory", given["memory"]), parse_size("--spill", given["spill"]))
    keep = span_of("--keep", given["keep"], "24h or 90m")
    opening = Opening(options.by, options.sort, options.per, options.top, options.having)
    if options.is_comparing and options.selection.since and not is_json:  # there it is a window, which can be changed
        opening = replace(opening, compared=(options.selection.since, options.selection.until))
        options = replace(options, is_comparing=False, selection=Selection(options.selection.conditions))
    stdin = 0 if is_json else _take_keyboard(is_reading_stdin="-" in given["paths"])
    paths, plan = given["paths"], Plan(options, is_open_ended=not is_json)
    retain = retention_of(given)
    recorder = store_for(given, options) if given["store"] or retain else None
    inputs = Inputs(paths, options.hints.encoding, given["tail"], stdin, recorder.journal if recorder else None)
    pool, keep = ThreadPoolExecutor(WORKERS), min(filter(None, (keep, retain)), default=None)
    if recorder:
        earlier, is_whole = holdings_of(recorder), plan.is_open_ended and not keep
        summary = Summaries(earlier, for_the_opening(options), OPENING).find() if is_whole else None
        intake: Intake = (recording := Recording(inputs.feed, plan, pool, recorder, earlier, summary))
        if paths and not recorder.shelf.folder.is_ours_to_write:
            take_over_when_free(recording, paths, retain)
    else:
        intake = Intake(inputs.feed, plan, pool, kind_to_read(inputs.files_at_start(), options.hints))
    paths = paths or (given["store"],)
    needs_rows = not is_json or plan.needs_visits or options.is_comparing
    retention = KeepRecent(budget, seconds=keep) if keep else KeepRows(budget) if needs_rows else KeepNothing()
    name = name or ("(stdin)" if paths[0] == "-" else paths[0]) + (f" +{len(paths) - 1}" if len(paths) > 1 else "")
    engine = Engine(intake, retention)
    if recorder and keep and not str(options.selection) and (end := recorder.shelf.end(int(time.time()))):
        engine.coverage.horizon = end - keep  # so that older parts are never read
    service = Service(engine, inputs, without_folders(name, paths) if options.is_anonymous else name)
    if recorder and plan.is_open_ended:
        Thread(
            target=_prepare_for_questions, args=(service, None if keep else given["store"], options), daemon=True
        ).start()
    if is_json:
        service.start()
        _print_reports(
            reports(service, inputs, lambda schema: intake.plan.query(schema), given["interval"], lambda: bool(signals))
        )
    else:
        _show_dashboard(service, inputs, options, opening, given, signals)


def _prepare_for_questions(service: Service, store: str | None, options: Options) -> None:
    """Once the first screen is up: reads the columns that it did not need, and keeps the summary of `store` fresh."""
    while not service.status.has_loaded:
        time.sleep(_SETTLING_SECONDS)
    time.sleep(_SETTLING_SECONDS)
    service.submit(lambda engine: engine.store).result().make_ready()
    while store:
        with suppress(InputError), closing(folder := Folder(store)):  # the watch itself tells what is wrong
            summarise_the_opening(Holdings([], [], store, folder.read().parts), options, workers=1)
        time.sleep(_SUMMARY_SECONDS)


def _print_reports(stream: Iterator[Report]) -> None:
    told: set[Notice] = set()
    for report in stream:
        emit(as_json(report, (Topic.FAILURE, Topic.WARNING, Topic.NOTE, Topic.ENDED)))
        for notice in report.about(Topic.WARNING, Topic.GAP, Topic.FAILURE):
            if notice not in told:
                told.add(notice)
                tell_notice(notice)
    tell_about(report)
    if report.about(Topic.FAILURE):
        raise InputError("not every input was read to its end; the cause is above.")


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
    service: Service, inputs: Inputs, options: Options, opening: Opening, given: Mapping[str, Any], signals: list[int]
) -> None:
    if given["store"]:  # it is read outside the interpreter, and so beside the imports below
        service.start()
    from logtop.cli.explorer import Explorer
    from tui.app import LogtopApp

    explorer = Explorer(service, inputs, options.labels, given)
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
        print(app.clipboard)  # not every terminal lets us copy, and here it can be selected in one piece
    if given["store"] and not service.failure:
        service.submit(Engine.save).result()
    if explorer.failure:
        raise explorer.failure
    if app.return_code:
        raise InputError("the dashboard failed; the cause is above.")


def _hang_up_with_the_terminal() -> None:
    """Under make or sudo, the signal for a closed terminal goes only to the parent."""
    while os.isatty(0):
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGHUP)
