"""Random writes, rotations, truncations and polls, against the list of lines written."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from following import Scene
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from storing import StoreScene

COUNTS = st.sampled_from([1, 3, 400])


class Server(RuleBasedStateMachine):
    make_scene = Scene

    def __init__(self):
        super().__init__()
        self.scene = self.make_scene(Path(tempfile.mkdtemp()))
        self.descriptor, self.has_deleted = None, False

    @initialize(target_kind=st.sampled_from(["access.log", "access.log*", "."]), count=st.sampled_from([0, 5]))
    def start(self, target_kind, count):
        self.reopen()
        self.write(count)
        self.scene.start(self.scene.folder / target_kind)

    @rule(count=COUNTS)
    def write(self, count):
        os.write(self.descriptor, self.scene.lines(count))

    @rule(cut=st.integers(1, 15))
    def write_half_a_line_and_be_read(self, cut):
        line = self.scene.lines(1)
        os.write(self.descriptor, line[:cut])
        self.scene.poll(0.5)
        os.write(self.descriptor, line[cut:])

    @rule()
    def reopen(self):
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = os.open(self.scene.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    @rule(reopens=st.booleans())
    def rotate(self, reopens):
        self.scene.rotate()
        if reopens:
            self.reopen()

    @rule(is_seen_between=st.booleans())
    def copytruncate(self, is_seen_between):
        self.scene.copy()
        if is_seen_between:
            self.scene.poll()
        os.truncate(self.scene.log, 0)

    def finished_rotations(self):
        in_use = os.fstat(self.descriptor).st_ino
        return sorted(path for path in self.scene.folder.glob("access.log.*[0-9]") if path.stat().st_ino != in_use)

    @precondition(lambda self: self.descriptor is not None and self.finished_rotations())
    @rule(choice=st.integers(0, 9), seen_at=st.sampled_from([None, 0, 0.5, 1]))
    def compress(self, choice, seen_at):
        paths = self.finished_rotations()
        path = paths[choice % len(paths)]
        packed, archive = gzip.compress(path.read_bytes()), Path(f"{path}.gz")
        if seen_at is not None:
            archive.write_bytes(packed[: int(len(packed) * seen_at)])
            self.scene.poll()
        archive.write_bytes(packed)
        path.unlink()

    @rule(share=st.sampled_from([0, 0.5, 1]))
    def copy_under_another_name(self, share):
        self.scene.poll()
        text, copy = self.scene.log.read_bytes(), self.scene.folder / f"kept{len(os.listdir(self.scene.folder))}x"
        copy.write_bytes(text[: int(len(text) * share)])
        self.scene.poll()
        copy.write_bytes(text)

    @rule(name=st.sampled_from([".tmp", "access.log.tmp"]), is_seen_between=st.booleans())
    def replace_with_a_longer_version(self, name, is_seen_between):
        self.scene.poll()
        self.reopen()
        (self.scene.folder / name).write_bytes(self.scene.log.read_bytes() + self.scene.lines(3))
        if is_seen_between:
            self.scene.poll()
        (self.scene.folder / name).replace(self.scene.log)
        self.reopen()
        self.scene.poll()  # were it rotated unseen as well, the old one would seem to have survived

    @rule()
    def delete_and_recreate(self):
        self.scene.poll()  # what was never opened cannot be read once deleted
        self.write(2)
        self.scene.log.unlink()
        self.has_deleted = True
        self.reopen()

    @rule(seconds=st.sampled_from([0.1, 6, 70]))
    def poll(self, seconds):
        self.scene.poll(seconds)

    @rule()
    def take_one_step(self):
        self.scene.step()

    @invariant()
    def nothing_counts_twice(self):
        assert not self.scene.seen - self.scene.written

    def teardown(self):
        try:
            if self.scene.follower:
                self.scene.assert_exact()
                # A deletion followed by an unseen rotation looks just like rotations that outran their copies.
                assert all(self.has_deleted and "may be lost" in gap for gap in self.scene.gaps)
        finally:
            if self.scene.follower:
                self.scene.close()
                os.close(self.descriptor)
            shutil.rmtree(self.scene.folder)


TestServer = Server.TestCase
TestServer.settings = settings(max_examples=int(os.environ.get("FOLLOW_EXAMPLES", "120")), stateful_step_count=25)


class StoredServer(Server):
    """The same with a store, whose writer also stops, and crashes at any step of a commit, a merge or a recovery."""

    make_scene = StoreScene

    @rule(count=COUNTS)
    def write(self, count):
        super().write(count and max(2, count))  # one line and its copy cannot be told from two equal requests

    @rule(cut=st.integers(1, 15))
    def write_half_a_line_and_be_read(self, cut):
        self.write(2)
        super().write_half_a_line_and_be_read(cut)

    @rule()
    def delete_and_recreate(self):
        super().delete_and_recreate()
        self.scene.poll()

    @rule()
    def stop(self):
        self.scene.close()

    @rule(steps=st.integers(0, 9), reads_all=st.booleans())
    def crash(self, steps, reads_all):
        self.scene.crash_after(steps, reads_all)

    @rule(count=st.integers(2, 9))
    def trickle(self, count):
        for _ in range(count):
            self.write(2)
            self.scene.poll(0.1)


TestStoredServer = pytest.mark.thorough(StoredServer.TestCase)
TestStoredServer.settings = settings(max_examples=int(os.environ.get("STORE_EXAMPLES", "40")), stateful_step_count=25)
