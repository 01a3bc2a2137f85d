"""A `Scene` whose follower adds to a store, and can be stopped or made to crash."""

import contextlib
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import polars as pl
from following import Scene
from live import POOL

from aggregators.vocabulary import Vocabulary
from logtop.client.notices import Topic, about
from logtop.ingest.formats.detection.sample import Hints
from logtop.ingest.sources.follow.follower import Follower
from logtop.planning.options import Options
from logtop.planning.plan import Plan
from logtop.service.recording import Recording
from logtop.store import manifest
from logtop.store.folder import Folder
from logtop.store.recorder import Recorder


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


def stored_pages(path):
    with contextlib.closing(Folder(str(path))) as folder:
        frames = (pl.read_parquet(part.read(folder.path)) for part in folder.read().parts)
        return Counter(page for frame in frames for page in frame["page"])


class StoreScene(Scene):
    LINE = "192.0.2.1 /é{:06}"

    def __init__(self, folder):
        super().__init__(folder)
        self.store = Folder(tempfile.mkdtemp())
        self.paths, self.recording = [], None

    @property
    def seen(self):
        return Counter({f"192.0.2.1 {page}".encode(): count for page, count in stored_pages(self.store.path).items()})

    @seen.setter
    def seen(self, nothing):
        pass

    def start(self, *paths):
        self.paths = [str(path) for path in paths or [self.log]]
        self.poll()

    def step(self):
        if not self.recording:
            self.store = Folder(self.store.path)
            recorder = Recorder(self.store, self.store.begin_writing(), now=lambda: self.now)
            self.follower = Follower(self.paths, now=lambda: self.now, journal=recorder.journal)
            self.vocabulary = Vocabulary({})
            self.recording = Recording(self.follower, Plan(Options(hints=Hints("ip-page"))), POOL, recorder)
        list(self.recording.step(self.vocabulary))

    def poll(self, seconds=1.0):
        super().poll(seconds)
        list(self.recording.save())

    def close(self):
        """As a kill between two commits would."""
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
        self.notices = self.recording.notices
        files = list(Path(self.store.path).glob("requests/**/*.parquet"))
        assert sum(len(pl.read_parquet(file)) for file in files) == self.written.total()
        self.close()
        shutil.rmtree(self.store.path)
