"""What a store remembers of alerts, so that a restart neither repeats an event nor loses one."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from glob import escape, glob
from pathlib import Path
from typing import Any

from logtop.errors import InputError
from logtop.files import DRAFT_SUFFIX, replacing, try_lock, write_private

_ALERTS = "alerts"
_VERSION, _READABLE_VERSIONS = 2, (1, 2)


def forget(folder: str, make_test: Callable[[], Callable[[str], bool]]) -> None:
    """Takes out of a store's alert files each alert and event with a text that passes a test.

    Raises InputError, and changes nothing, if a running process has any of those files.
    """
    home = os.path.join(escape(folder), _ALERTS)
    with ExitStack() as locks:
        for path in glob(os.path.join(home, "*.lock")):
            if (lock := try_lock(path)) is None:
                raise InputError(f"{folder}: another logtop is sending its alerts. Stop that one, and run this again.")
            locks.callback(os.close, lock)
        for draft in glob(os.path.join(home, f"*{DRAFT_SUFFIX}")):
            os.unlink(draft)
        paths = glob(os.path.join(home, "*.json"))
        is_named = cache(make_test()) if paths else bool
        for path in paths:
            try:
                document = json.loads(Path(path).read_bytes())
            except ValueError:  # it is damaged, and would be passed over anyway
                os.unlink(path)
                continue
            # An event may be about many alerts. The others are forgotten with it, so that they fire anew.
            waiting = (each for outbox in document.get("outboxes", {}).values() for each in outbox["waiting"])
            others = {name for each in waiting if _has_one(each, is_named) for name in each["ids"]}
            with replacing(path, is_locked=True) as draft:
                write_private(draft, json.dumps(_without(_without(document, is_named), others.__contains__)).encode())


def _has_one(value: Any, is_named: Callable[[str], bool]) -> bool:
    if isinstance(value, dict | list):
        return any(_has_one(item, is_named) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and is_named(value)


def _without(value: Any, is_named: Callable[[str], bool]) -> Any:
    """Each alert and each event is an item of a list."""
    if isinstance(value, dict):
        return {name: _without(inner, is_named) for name, inner in value.items()}
    return [item for item in value if not _has_one(item, is_named)] if isinstance(value, list) else value


class AlertFile:
    """A JSON file of alerts' state, which only one process at a time may use. Its methods raise OSError."""

    def __init__(self, folder: str, name: str) -> None:
        self.path = os.path.join(folder, _ALERTS, f"{name}.json")
        self._written = ""

    def take(self) -> dict[str, Any] | None:
        """Locks the file for the life of this process, and gives what it holds. None if another process has it."""
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        if try_lock(f"{self.path}.lock") is None:
            return None
        try:
            with open(self.path, "rb") as file:
                saved = json.load(file)
        except (FileNotFoundError, ValueError):  # at worst, a firing alert is sent once more
            return {}
        return saved if isinstance(saved, dict) and saved.get("version") in _READABLE_VERSIONS else {}

    def save(self, document: dict[str, Any]) -> None:
        """Replaces the file with this document, unless that is what was last written."""
        if (text := json.dumps({"version": _VERSION, **document})) == self._written:
            return
        with replacing(self.path, is_locked=True) as draft:
            write_private(draft, text.encode())
        self._written = text
