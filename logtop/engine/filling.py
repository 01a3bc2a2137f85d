"""Opens a store, and adds to it whatever some logs have beyond it."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Thread

from aggregators.columns.dictionaries import Dictionaries
from logtop.client.display import plural
from logtop.client.notices import Notice, Topic, warnings
from logtop.engine.inputs import Inputs
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.read_loop import ReadLoop
from logtop.engine.recording import Recording
from logtop.engine.stats import IngestStats
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.text_inputs import FeedInput
from logtop.errors import InputError, explained
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import REQUESTS
from logtop.parse.batches import RecordBatch
from logtop.parse.pipeline import WORKERS
from logtop.sources.locations import Location, locations_of
from logtop.store.recorder import Recorder
from logtop.store.store import Store

_log = logging.getLogger(__name__)
#: Filling begins new dictionaries after so many requests, so that its memory is bounded.
_ROWS_PER_DICTIONARIES = 4_000_000
_TAKEOVER_SECONDS = 1.0


def open_store(store: Store, paths: Sequence[str | Location], retain: int | None) -> Recorder:
    """Opens a store: as its writer, if there is anything to change and it has no other.

    Raises InputError. The caller must close the store even then, since it may hold a lock.
    """
    if not paths and not store.exists:
        raise InputError(
            f"{store.path}: there is no store here. Give a log to begin one, as in: logtop batch LOG --store DIR"
        )
    contents = store.begin_writing() if paths or retain else None
    if not contents and (streams := [each for each in locations_of(paths) if each.is_stream]):
        lines = "piped lines" if streams[0].is_pipe else f"the lines of {streams[0].title}"
        raise InputError(f"{store.path}: {why_not_written(store)}, so {lines} cannot be stored. None was read.")
    recorder = Recorder(store, contents or store.read(), retain)
    use = "writing" if contents else "reading"
    _log.info("opened the store %s for %s, with %s", store.path, use, plural(len(recorder.writer.parts), "file"))
    recorder.keep_to_retention()
    return recorder


def why_not_written(store: Store) -> str:
    """Says why this process is not the store's writer."""
    return "another logtop is writing to it" if store.is_writable else "it can only be read"


def fill(
    recorder: Recorder,
    paths: Sequence[str | Location],
    hints: Hints,
    on_read: Callable[[int, int], None],
    on_parsed: Callable[[RecordBatch], None] = lambda batch: None,
    *,
    is_one_off: bool = True,
) -> StoreSnapshot:
    """Adds what the logs have beyond the store, and returns all that it then holds.

    `on_read` is told how many more bytes have been read, and how many there are in all.
    """
    inputs = Inputs(
        paths, hints.encoding, None, tracker=recorder.tracker, is_one_off=is_one_off, since=recorder.horizon
    )
    with closing(inputs), ThreadPoolExecutor(WORKERS) as pool:
        recording, plan = Recording(recorder, is_one_off=is_one_off), Plan(Options(hints=hints), is_stored=True)
        text = FeedInput(inputs.feed, plan.hints, REQUESTS)
        loop = ReadLoop(plan, pool, text, duplicates=recording.duplicates, recording=recording)
        loop.on_parsed = on_parsed
        dictionaries, stats, has_ended, consumed, height = Dictionaries({}), IngestStats(), False, 0, 0
        while not has_ended:
            has_ended, lines = text.status.ended, stats.lines
            for batch, selected, _ in loop.step(dictionaries):
                stats.add(batch, selected)
            if stats.lines.read - height > _ROWS_PER_DICTIONARIES:
                dictionaries, height = Dictionaries({}), stats.lines.read
            status = text.status
            on_read(status.consumed - consumed, 0 if inputs.has_pipes else status.consumed + status.backlog)
            consumed = status.consumed
            if not status.ended:
                inputs.pace.wait(0.05, has_read=stats.lines != lines, is_behind=loop.is_busy)
        for batch, selected, _ in loop.drain():
            stats.add(batch, selected)
        for follower in inputs.followers:
            follower.conclude()
        deque(loop.save(), 0)
        recorder.keep_to_retention(is_due=True)
        notices = [
            *(each for each in loop.notices if each.topic is not Topic.ENDED),
            *recorder.tracker.waiting_lines,
            *warnings([f"--retain removed {plural(recorder.pruned, 'request')}"] if recorder.pruned else []),
        ]
    _log.info("the logs had %s that the store lacked", plural(stats.lines.counted, "request"))
    stored = StoreSnapshot.of(recorder)
    of_this_run = replace(stored.stats, first_rejects=stats.first_rejects, unread=stats.unread, mended=stats.mended)
    return replace(stored, stats=of_this_run, notices=notices)


def take_over_when_free(
    path: str, logs: Sequence[Location], hints: Hints, retain: int | None, show: Callable[[list[Notice]], None]
) -> None:
    """Waits on a thread until the store has no other writer, and then keeps it filled. `show` gets its notices.

    Without this, a service that starts during a nightly run would go on for months and store nothing.
    """
    store = Store(path)
    show(warnings([f"{store.path}: {why_not_written(store)}, so this watch is not adding to it"]))

    def wait_and_fill() -> None:
        try:
            while not (contents := store.begin_writing()):
                time.sleep(_TAKEOVER_SECONDS)
            show([])
            recorder = Recorder(store, contents, retain)
            fill(recorder, logs, hints, lambda *_: None, is_one_off=False)
        except Exception as error:
            show([Notice(Topic.FAILURE, str(explained(error)))])
            store.close()

    Thread(target=wait_and_fill, daemon=True).start()
