"""Wakes a quiet watch as soon as a file changes. Polling never depends on it."""

import logging
import os
from collections.abc import Callable, Collection
from contextlib import suppress

from typing_extensions import override
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

#: Each takes a few descriptors, which the logs need more.
_MOST_FOLDERS = min(16, os.sysconf("SC_OPEN_MAX") // 64)
#: Not opens and closes, which our own reads cause.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileModifiedEvent,
    events.FileCreatedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]
# It warns of lost events on stderr, which belongs to the dashboard.
logging.getLogger("watchdog").addHandler(logging.NullHandler())


class FolderWatcher(events.FileSystemEventHandler):
    """Calls back whenever the operating system reports a change in a watched folder."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._observer: BaseObserver | None = None
        self._folders: frozenset[str] = frozenset()

    @override
    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._wake()

    def watch(self, folders: Collection[str]) -> None:
        """Replaces the set of watched folders. An empty set turns it off, since a busy log's events cost much."""
        if self._folders == frozenset(folders):
            return
        self._folders = frozenset(folders)
        if self._observer:
            self._observer.stop()
            self._observer = None
        if folders:
            observer = Observer()
            with suppress(OSError):  # no descriptor is left
                observer.start()
                self._observer = observer
            for folder in sorted(folders)[:_MOST_FOLDERS]:
                with suppress(OSError):  # the folder is gone, or no inotify watch is left
                    observer.schedule(self, folder, event_filter=_CHANGES)
