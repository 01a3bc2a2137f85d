"""The state machines of test_model.py over a real ssh, which gives no inodes, and whose link is cut at random."""

import os
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from fleet import Sshd
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule
from storing import StoreScene, WatchScene

from logtop.sources.background import BackOff
from tests.sources.follow import test_model as model

pytestmark = pytest.mark.thorough


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with tempfile.TemporaryDirectory() as folder, closing(Sshd(Path(folder))) as sshd:
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        monkeypatch.setattr(BackOff, "next", lambda self: 0)
        monkeypatch.setattr(OverSsh, "sshd", sshd)
        yield


class OverSsh:
    sshd, is_down = None, False

    def start(self, path):
        super().start(self.sshd.url(path))

    def poll(self, seconds=1.0):
        if seconds >= 1 and self.follower:
            self.follower._scanner.hurry()  # the real clock has not moved, and with it the times of the folders
        super().poll(seconds)


class WithCuts:
    """More rules for either machine."""

    @rule()
    def kill_ssh(self):
        OverSsh.sshd.signal(signal.SIGKILL)

    @rule(count=st.sampled_from([1, 400]), is_copied=st.booleans())
    def rotate_while_the_link_is_down(self, count, is_copied):
        OverSsh.sshd.cut()
        self.scene.step()
        self.write(0, count)
        self.copytruncate(0, is_seen_between=False) if is_copied else self.rotate(0, reopens=True)
        self.write(0, count)
        self.scene.step()
        OverSsh.sshd.restore()

    @rule(server=model.SERVERS)
    def delete_and_recreate(self, server):
        """With no inodes, two empty files of one second look alike, so the lines are read before they are deleted."""
        self.write(server, 2)
        self.scene.poll()
        self.servers[server].log.unlink()
        self.has_deleted = True
        self.reopen(server)
        self.scene.poll()

    def is_expected(self, gap):
        """A replaced file may have had more lines, which a lost link puts out of reach."""
        return super().is_expected(gap) or "removed while it could not be read" in gap


class RemoteFleet(WithCuts, model.Fleet):
    make_scene = type("Scene", (OverSsh, WatchScene), {})


class RemoteStoredFleet(WithCuts, model.StoredFleet):
    make_scene = type("Scene", (OverSsh, StoreScene), {})


TestRemoteFleet, TestRemoteStoredFleet = RemoteFleet.TestCase, RemoteStoredFleet.TestCase
TestRemoteFleet.settings = TestRemoteStoredFleet.settings = settings(
    max_examples=int(os.environ.get("FOLLOW_EXAMPLES", "25")), stateful_step_count=25, phases=[Phase.generate]
)
