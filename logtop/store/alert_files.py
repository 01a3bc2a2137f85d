"""What a store remembers of alerts, so that a restart neither repeats an event nor loses one."""

import json
import os
from typing import Any

from logtop.files import replacing, try_lock, write_private

_ALERTS = "alerts"
_VERSION, _READABLE_VERSIONS = 2, (1, 2)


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
