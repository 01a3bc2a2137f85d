"""The state machines of test_model.py, over a source with no inodes and with times in whole seconds."""

import pytest
from hypothesis.stateful import rule
from remote import Remote, url
from storing import StoreScene, WatchScene

from logtop.sources.schemes import SCHEMES
from tests.sources.follow import test_model as model

pytestmark = pytest.mark.thorough


@pytest.fixture(autouse=True)
def scheme(monkeypatch):
    monkeypatch.setitem(SCHEMES, "test", "remote:Remote")


class ByUrl:
    def start(self, path):
        super().start(url(path))


class RemoteWatchScene(ByUrl, WatchScene):
    pass


class RemoteStoreScene(ByUrl, StoreScene):
    pass


def read_delete_and_recreate(fleet, server):
    """With no inodes, two empty files of one second look alike, so the one that is held open may be the wrong one."""
    fleet.write(server, 2)
    fleet.scene.poll()
    fleet.servers[server].log.unlink()
    fleet.has_deleted = True
    fleet.reopen(server)
    fleet.scene.poll()


class RemoteFleet(model.Fleet):
    make_scene = RemoteWatchScene

    @rule(server=model.SERVERS)
    def delete_and_recreate(self, server):
        read_delete_and_recreate(self, server)

    def is_expected(self, gap):
        """A replaced file may have had more lines, which a lost link puts out of reach."""
        return super().is_expected(gap) or "removed while it could not be read" in gap

    @rule()
    def lose_the_link_for_a_moment(self):
        Remote.is_down = True
        try:
            self.scene.poll(0.1)
        finally:
            Remote.is_down = False
        self.scene.poll(0.1)


class RemoteStoredFleet(model.StoredFleet):
    make_scene = RemoteStoreScene

    @rule(server=model.SERVERS)
    def delete_and_recreate(self, server):
        read_delete_and_recreate(self, server)


TestRemoteFleet, TestRemoteStoredFleet = RemoteFleet.TestCase, RemoteStoredFleet.TestCase
TestRemoteFleet.settings, TestRemoteStoredFleet.settings = model.TestFleet.settings, model.TestStoredFleet.settings
