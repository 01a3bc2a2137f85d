"""Scenes whose lines are parsed and counted: by a watch, or into a store."""

import contextlib
import os
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import polars as pl
from following import Scene
from support import hit, stamp

from aggregators.columns.dictionaries import Dictionaries
from logtop.client.notices import Topic, about
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.read_loop import ReadLoop
from logtop.engine.recording import Recording
from logtop.engine.text_inputs import FeedInput
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import REQUESTS
from logtop.sources.follow.follower import Follower
from logtop.store import manifest
from logtop.store.recorder import Recorder
from logtop.store.retention import KeepRows
from logtop.store.store import Store

POOL = ThreadPoolExecutor(2)
NOON = 1_709_640_000
OPTIONS = Options(hints=Hints("combined"))


class Crash(BaseException):
    pass


@contextlib.contextmanager
def crashing_after(steps):
    """Of those that change the disk. Nothing after the crash happens."""
    left = iter(range(steps))

    def counted(function):
        def step(*arguments):
            if next(left, None) is None:
                raise Crash
            return function(*arguments)

        return step

    with (
        contextlib.suppress(Crash),
        mock.patch.multiple(os, **{name: counted(getattr(os, name)) for name in ("fsync", "rename", "unlink")}),
        mock.patch.object(manifest, "update", counted(manifest.update)),
    ):
        yield


def stored_frames(path):
    with contextlib.closing(Store(str(path))) as folder:
        return [pl.read_parquet(part.read(folder.path)) for part in folder.read().parts]


def stored_pages(path):
    return Counter(page for frame in stored_frames(path) for page in frame["page"])


class RequestScene(Scene):
    """Its lines are requests, five a second, and each has a page of its own."""

    def line(self, number):
        return request(f"/é{number:06}", f"192.0.2.{number % 50}", NOON + number // 5)

    @property
    def seen(self):
        return Counter(request(*row) for frame in self.frames() for row in frame.rows())

    @seen.setter
    def seen(self, nothing):
        pass


def request(page, ip, time):
    return hit(page, ip, time=stamp(time)).strip().encode()


class WatchScene(RequestScene):
    """With the engine of a watch that has no store."""

    def start(self, *paths, **options):
        self.follower = Follower([str(path) for path in paths or [self.log]], now=lambda: self.now, **options)
        self.engine = Engine(self.follower, Plan(OPTIONS, compares_files=True), KeepRows())
        self.poll()

    def step(self):
        self.engine.step()

    def frames(self):
        for rows in (segment.rows() for segment in self.engine.buffer.segments):
            yield pl.DataFrame({"page": rows.text("page"), "ip": rows.text("ip"), "time": rows["time"]})


class StoreScene(RequestScene):
    """With a store, whose writer can be stopped or made to crash."""

    def __init__(self, folder):
        super().__init__(folder)
        self.store = Store(tempfile.mkdtemp())
        self.paths, self.recording = [], None

    def frames(self):
        return (frame.select("page", "ip", pl.col("time").dt.epoch("s")) for frame in stored_frames(self.store.path))

    def start(self, *paths):
        self.paths = [str(path) for path in paths or [self.log]]
        self.poll()

    def step(self):
        if not self.recording:
            self.store = Store(self.store.path)
            recorder = Recorder(self.store, self.store.begin_writing(), now=lambda: self.now)
            self.follower = Follower(self.paths, now=lambda: self.now, tracker=recorder.tracker)
            self.dictionaries = Dictionaries({})
            self.recording, plan = Recording(recorder), Plan(OPTIONS, is_stored=True)
            text = FeedInput(self.follower, plan.hints, REQUESTS)
            self.loop = ReadLoop(plan, POOL, text, duplicates=self.recording.duplicates, recording=self.recording)
        list(self.loop.step(self.dictionaries))

    def poll(self, seconds=1.0):
        super().poll(seconds)
        list(self.loop.save())

    def close(self):
        """As a kill between two batches would."""
        if self.recording:
            self.follower.close()
        self.store.close()
        self.recording = None

    def crash_after(self, steps, reads_all):
        with crashing_after(steps):
            self.now += 1
            (self.poll if reads_all else self.step)()
        self.close()

    def told(self, topic=Topic.WARNING):
        return about(self.notices, topic)

    def assert_exact(self):
        super().assert_exact()
        self.notices = self.loop.notices
        files = list(Path(self.store.path).glob("requests/**/*.parquet"))
        assert sum(len(pl.read_parquet(file)) for file in files) == self.written.total()
        self.close()
        shutil.rmtree(self.store.path)
