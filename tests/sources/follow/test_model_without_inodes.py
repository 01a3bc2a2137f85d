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


class RemoteFleet(model.Fleet):
    make_scene = RemoteWatchScene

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


TestRemoteFleet, TestRemoteStoredFleet = RemoteFleet.TestCase, RemoteStoredFleet.TestCase
TestRemoteFleet.settings, TestRemoteStoredFleet.settings = model.TestFleet.settings, model.TestStoredFleet.settings
