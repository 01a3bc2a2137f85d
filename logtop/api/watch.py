"""`Watch`: a dataset that is followed as it grows."""

import glob
import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from threading import Thread
from typing import Protocol

from logtop.api.annotations import follow_error_logs
from logtop.api.arguments import Arguments
from logtop.api.parsing import parse_size, span_of
from logtop.api.question import earliest_needed
from logtop.api.stores import retention_of, store_for
from logtop.client.alerts import Alert
from logtop.client.notices import Notice
from logtop.client.protocol import Status
from logtop.engine.explaining import Explainer
from logtop.engine.filling import open_store, take_over_when_free
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.live.service import Service
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summarising import summarise_the_opening
from logtop.errors import InputError, UsageError
from logtop.formats.servers import configured_logs
from logtop.parse.files import kind_to_read
from logtop.sources.feed import Feed
from logtop.store.follower import StoreFollower
from logtop.store.retention import KeepForRules, KeepNothing, KeepRecent, KeepRows
from logtop.store.row_buffer import Budget
from logtop.store.store import Store

_SETTLING_SECONDS, _SUMMARY_SECONDS, _LAST_READ_SECONDS = 0.5, 900, 1.0


class Monitor(Protocol):
    """Evaluates a watch's alert rules. This is what a screen or a report needs of it."""

    alerts: tuple[Alert, ...]
    #: Why the watch must not go on.
    refusal: UsageError | None

    @property
    def notices(self) -> list[Notice]:
        """Warnings about rules and deliveries."""

    def added_to(self, status: Status) -> Status:
        """Returns a status with the alerts and the notices added."""

    def finish(self, seconds: float) -> None:
        """Evaluates what was read last, and gives the events so long to be delivered."""


class Watch:
    """Opens a dataset's inputs and its store. Nothing is read until the `service` is started.

    `Dataset.watch` makes it. `stdin` is the descriptor to read for the path `-`.
    """

    def __init__(
        self, arguments: Arguments, options: Options, stdin: int, *, is_on_screen: bool, is_open_ended: bool
    ) -> None:
        self.arguments, self.options, paths = arguments, options, arguments.inputs
        budget = Budget(parse_size("--memory", arguments.memory), parse_size("--spill", arguments.spill))
        retain = retention_of(arguments)
        #: Requests are forgotten once they are so many seconds old.
        self.keep = keep = min(filter(None, (span_of("--keep", arguments.keep, "24h or 90m"), retain)), default=None)
        if rule := next((rule for rule in options.rules if keep and rule.seconds > keep), None):
            raise UsageError(f"'{rule.text}' looks further back than --keep or --retain keeps.")
        recorder = open_store(store_for(arguments, options), paths, retain) if arguments.store or retain else None
        is_recording = bool(recorder and recorder.writer.store.is_ours_to_write)

        def since() -> float | None:
            if recorder:  # it is to hold all history, whatever this watch shows
                return recorder.horizon()
            return max(earliest_needed(options) or 0, time.time() - keep if keep else 0) or None

        tracker = recorder.tracker if recorder else None
        self.inputs = Inputs(paths, options.hints.encoding, arguments.tail, stdin, tracker, since=since)
        feed: Feed = self.inputs.feed
        if recorder and not paths and not is_recording:
            feed = StoreFollower(recorder.writer.store, recorder.writer.parts, recorder.writer.facts.rejected)
        # Files that turn up later are compared with the rows kept here, unless a store has those.
        compares_files = not is_recording and not all(each.is_pipe or each.is_syslog for each in paths)
        plan = Plan(options, is_open_ended=is_open_ended, compares_files=compares_files)
        is_summarised = is_on_screen and not keep
        explainer = Explainer(arguments.store, is_anonymous=options.is_anonymous)
        self.engine = Engine(
            feed,
            plan,
            KeepRecent(budget, seconds=keep) if keep else _retention(plan, budget),
            kind=None if recorder else kind_to_read(self.inputs.files_at_start(), options.hints),
            recorder=recorder,
            is_summarised=is_summarised,
            explainer=explainer,
        )
        follow_error_logs(arguments, options, explainer, stdin)
        if recorder and paths and not is_recording:
            take_over_when_free(recorder.writer.store.path, paths, options.hints, retain, self._show_store_notices)
        if recorder and keep and not str(options.selection) and (end := recorder.writer.end(int(time.time()))):
            self.engine.skip_stored_before(end - keep)
        self.service = Service(self.engine, self.inputs, arguments.alias or arguments.name)
        if recorder and is_on_screen:
            Thread(target=self._prepare_for_questions, args=(is_summarised,), daemon=True).start()

    def read_the_rest(self) -> None:
        """Reads what was written just before the signal to stop. A store then gets all that has been read."""

        def read(engine: Engine) -> None:
            deadline = time.monotonic() + _LAST_READ_SECONDS
            engine.text.is_stopping = True
            self.service.read()
            while engine.loop.is_busy and not self.service.failure and time.monotonic() < deadline:
                self.service.read()
            if not self.service.failure:
                engine.save()

        self.service.submit(read).result()

    def _show_store_notices(self, notices: list[Notice]) -> None:
        self.engine.store_notices = notices

    def _prepare_for_questions(self, is_summarised: bool) -> None:
        """Once the first screen is up, reads the stored columns that it did not need, and keeps its summary fresh."""
        while not self.service.status.has_loaded:
            time.sleep(_SETTLING_SECONDS)
        time.sleep(_SETTLING_SECONDS)
        self.service.submit(lambda engine: engine.buffer).result().make_ready()
        while is_summarised and (path := self.arguments.store):
            with suppress(InputError), closing(store := Store(path)):  # the watch itself tells what is wrong
                summarise_the_opening(StoreSnapshot(path, store.read().parts), self.options, workers=1)
            time.sleep(_SUMMARY_SECONDS)


def _retention(plan: Plan, budget: Budget) -> KeepRows:
    reach = plan.options.rules_reach
    if plan.compares_files or plan.is_open_ended or plan.needs_visits or plan.options.is_comparing or reach is None:
        return KeepRows(budget)
    return KeepForRules(budget, seconds=reach) if reach else KeepNothing()


def with_the_servers_logs(arguments: Arguments) -> Arguments:
    """If the arguments name no input, adds the access logs that nginx's or Apache's configuration names."""
    if arguments.inputs or arguments.store:
        return arguments
    configured = configured_logs(arguments.server_config, asks_nginx=True)
    paths = dict.fromkeys(path for path, _ in configured if any(map(os.path.isfile, [path, *glob.glob(path)])))
    if not paths and arguments.server_config:
        raise InputError(f"{arguments.server_config}: it names no access log that is a file here. Give the log's path.")
    return replace(arguments, paths=tuple(paths), configured=configured)
