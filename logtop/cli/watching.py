"""Puts a watch together from the command line, for whoever will show it."""

import glob
import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Thread
from typing import TYPE_CHECKING, Any

from logtop.cli.arguments import name_of, parse_size, span_of
from logtop.cli.output import tell, tell_notice
from logtop.cli.run_store import retention_of, store_for
from logtop.engine.inputs import Inputs, is_pipe
from logtop.engine.intake import Intake
from logtop.engine.live.engine import Engine
from logtop.engine.live.service import Service
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.recording import Recording, snapshot_of, take_over_when_free
from logtop.engine.store_pass import summarise_the_opening
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summary import OPENING, Summaries, for_the_opening
from logtop.errors import InputError, UsageError
from logtop.formats.servers import configured_logs
from logtop.parse.files import kind_to_read
from logtop.parse.pipeline import WORKERS
from logtop.store.recorder import Recorder
from logtop.store.retention import KeepForRules, KeepNothing, KeepRecent, KeepRows
from logtop.store.row_buffer import Budget
from logtop.store.store import Store

if TYPE_CHECKING:
    from logtop.alerts.monitor import AlertMonitor

_SETTLING_SECONDS, _SUMMARY_SECONDS, _LAST_READ_SECONDS = 0.5, 900, 1.0


@dataclass(frozen=True)
class Watch:
    """Nothing is read until its service is started."""

    service: Service
    engine: Engine
    inputs: Inputs
    #: None if there are no rules.
    monitor: "AlertMonitor | None"

    def read_the_rest(self) -> None:
        """What was written just before the signal to stop. A store then gets all that has been read."""

        def read(engine: Engine) -> None:
            deadline, engine.intake.is_stopping = time.monotonic() + _LAST_READ_SECONDS, True
            self.service.read()
            while engine.intake.is_busy and not self.service.failure and time.monotonic() < deadline:
                self.service.read()
            if not self.service.failure:
                engine.save()

        self.service.submit(read).result()

    def finish_alerts(self, seconds: float) -> None:
        if self.monitor:
            self.monitor.finish(seconds)
            for notice in self.monitor.notices:
                tell_notice(notice)


def new_watch(
    given: Mapping[str, Any], plan: Plan, stdin: int = 0, name: str | None = None, *, is_on_screen: bool = False
) -> Watch:
    options, paths = plan.options, given["paths"]
    budget = Budget(parse_size("--memory", given["memory"]), parse_size("--spill", given["spill"]))
    keep = kept_seconds(given)
    if rule := next((rule for rule in options.rules if keep and rule.seconds > keep), None):
        raise UsageError(f"'{rule.text}' looks further back than --keep or --retain keeps.")
    if (given["notify"] or given["exec"]) and not options.rules and not is_on_screen:
        tell("there is no --alert, so nothing will be sent")
    if options.rules:
        from logtop.cli import alerting

        destinations = alerting.destinations_in(given)  # before any store is opened or any pipe is read
    recorder = store_for(given, options) if given["store"] or given["retain"] else None
    inputs = Inputs(paths, options.hints.encoding, given["tail"], stdin, recorder.tracker if recorder else None)
    is_summarised = is_on_screen and not keep
    if recorder:
        intake: Intake = _recording(given, plan, inputs, recorder, is_summarised=is_summarised)
    else:
        intake = Intake(
            inputs.feed, plan, ThreadPoolExecutor(WORKERS), kind_to_read(inputs.files_at_start(), options.hints)
        )
    # Files that turn up later are compared with the rows, unless a store has those.
    is_compared = not (recorder and recorder.writer.store.is_ours_to_write) and not all(map(is_pipe, paths))
    engine = Engine(intake, KeepRecent(budget, seconds=keep) if keep else _retention(plan, budget, is_compared))
    if recorder and keep and not str(options.selection) and (end := recorder.writer.end(int(time.time()))):
        engine.coverage.horizon = end - keep  # so that older parts are never read
    service = Service(engine, inputs, name or name_of(given, options))
    if recorder and is_on_screen:
        store = given["store"] if is_summarised else None
        Thread(target=_prepare_for_questions, args=(service, store, options), daemon=True).start()
    return Watch(
        service,
        engine,
        inputs,
        alerting.monitor_for(service, inputs, options, given, destinations) if options.rules else None,
    )


def kept_seconds(given: Mapping[str, Any]) -> int | None:
    return min(filter(None, (span_of("--keep", given["keep"], "24h or 90m"), retention_of(given))), default=None)


def _recording(
    given: Mapping[str, Any], plan: Plan, inputs: Inputs, recorder: Recorder, *, is_summarised: bool
) -> Recording:
    earlier = snapshot_of(recorder)
    summary = Summaries(earlier, for_the_opening(plan.options), OPENING).find() if is_summarised else None
    recording = Recording(inputs.feed, plan, ThreadPoolExecutor(WORKERS), recorder, earlier, summary)
    if given["paths"] and not recorder.writer.store.is_ours_to_write:
        take_over_when_free(recording, given["paths"], retention_of(given))
    return recording


def _retention(plan: Plan, budget: Budget, is_compared: bool) -> KeepRows:
    reach = plan.options.rules_reach
    if is_compared or plan.is_open_ended or plan.needs_visits or plan.options.is_comparing or reach is None:
        return KeepRows(budget)
    return KeepForRules(budget, seconds=reach) if reach else KeepNothing()


def _prepare_for_questions(service: Service, store: str | None, options: Options) -> None:
    """Once the first screen is up: reads the columns that it did not need, and keeps the summary of `store` fresh."""
    while not service.status.has_loaded:
        time.sleep(_SETTLING_SECONDS)
    time.sleep(_SETTLING_SECONDS)
    service.submit(lambda engine: engine.buffer).result().make_ready()
    while store:
        with suppress(InputError), closing(folder := Store(store)):  # the watch itself tells what is wrong
            summarise_the_opening(StoreSnapshot(store, folder.read().parts), options, workers=1)
        time.sleep(_SUMMARY_SECONDS)


def with_the_servers_logs(given: dict[str, Any]) -> dict[str, Any]:
    """With the paths of the logs that the configuration names, and that exist."""
    configured = configured_logs(given["server_config"], asks_nginx=True)
    paths = dict.fromkeys(path for path, _ in configured if any(map(os.path.isfile, [path, *glob.glob(path)])))
    if not paths and given["server_config"]:
        raise InputError(f"{given['server_config']}: it names no access log that is a file here. Give the log's path.")
    return given | {"paths": tuple(paths), "configured": configured}
