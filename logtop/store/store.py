"""A store on disk: who may write to it, and the order of steps that lets a change survive a crash at any of them.

A change writes its new files into `work/`, commits the manifest, moves the files that it replaces out to `work/`, and
moves the new ones in. Before the commit, nothing refers to the new files, and the next writer deletes them. After it,
readers find them in either place, and the next writer finishes the moves.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from glob import escape, glob

from logtop.duplicates.tombstones import Tombstones
from logtop.errors import InputError, failure_of
from logtop.files import DRAFT_SUFFIX, sync_folder, try_lock, write_private
from logtop.sources.checkpoints import Checkpoint
from logtop.store import manifest
from logtop.store.manifest import Contents, Facts
from logtop.store.parts import REQUESTS, WORK, Part

_MANIFEST, _WRITER, _READERS = "manifest.sqlite", "writer.lock", "readers.lock"
#: What a folder may hold before it is a store.
_HARMLESS = {_WRITER, _READERS, _MANIFEST + DRAFT_SUFFIX, "lost+found"}
_PART_NAME = "[0-9a-f]" * 32 + ".parquet"
_INSTANT = 0.05


class Store:
    """Reads and changes the files of a store, under its locks. Its methods raise InputError."""

    def __init__(self, path: str) -> None:
        self.path, self._manifest = path, os.path.join(path, _MANIFEST)
        self._writer_lock: int | None = None
        self._reader_lock: int | None = None
        self._has_leftovers = True

    @property
    def exists(self) -> bool:
        """Whether there is a store at the path. Raises InputError if something else is there."""
        with self._as_input_error(), suppress(FileNotFoundError):
            names = set(os.listdir(self.path)) - _HARMLESS
            if _MANIFEST in names:
                return True
            if names >= {REQUESTS, WORK}:
                raise InputError(f"{self._manifest}: missing. Restore the store from a backup.")
            if names:
                raise InputError(
                    f"{self.path}: it holds other things, such as {min(names)}. Give --store a new folder."
                )
        return False

    @property
    def is_writable(self) -> bool:
        """Whether the manifest's permissions allow writing, or there is no store yet."""
        return not self.exists or os.access(self._manifest, os.W_OK)

    @property
    def is_ours_to_write(self) -> bool:
        """Whether this process holds the writer's lock."""
        return self._writer_lock is not None

    @property
    def has_writer(self) -> bool:
        """Whether some process holds the writer's lock just now."""
        with suppress(OSError), open(os.path.join(self.path, _WRITER), "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def version(self) -> object:
        """A value that is different after each change."""
        with self._as_input_error():
            status = os.stat(self._manifest)
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self, *, is_brief: bool = False) -> Contents:
        """Takes a reader's lock, and gives what the manifest lists. A store that does not exist is empty."""
        if not self.exists:
            return Contents()
        self.start_reading()
        with self._as_input_error():
            return manifest.read(self._manifest, is_brief=is_brief)

    def start_reading(self) -> None:
        """Takes a reader's lock, so that no writer deletes the files that the manifest lists now."""
        if self._reader_lock is None:
            with suppress(OSError):  # a copy may have lost the empty file, and then has no writer either
                self._reader_lock = os.open(os.path.join(self.path, _READERS), os.O_RDONLY)
                fcntl.flock(self._reader_lock, fcntl.LOCK_SH)

    def stop_reading(self) -> None:
        """Releases the reader's lock, so that the writer may delete replaced files."""
        if self._reader_lock is not None:
            os.close(self._reader_lock)
            self._reader_lock = None

    def begin_writing(self) -> Contents | None:
        """Takes the writer's lock, creates or recovers the store, and gives its contents. None if it cannot write."""
        if not self.is_writable:
            return None
        with self._as_input_error():
            if self.exists:
                manifest.read(self._manifest)  # so that a later logtop's store is refused untouched
            os.makedirs(self.path, 0o700, exist_ok=True)
            self._writer_lock = try_lock(os.path.join(self.path, _WRITER))
            if self._writer_lock is None:  # `has_writer` holds it for an instant
                time.sleep(_INSTANT)
                self._writer_lock = try_lock(os.path.join(self.path, _WRITER))
            if self._writer_lock is None:
                return None
            os.close(os.open(os.path.join(self.path, _READERS), os.O_CREAT, 0o600))
            if not self.exists:
                os.chmod(self.path, 0o700)
                manifest.create(self._manifest)
            for name in (REQUESTS, WORK):
                os.makedirs(os.path.join(self.path, name), 0o700, exist_ok=True)
            sync_folder(self.path)
        return self.recover()

    def recover(self) -> Contents:
        """Finishes or undoes a change that was cut short, and gives the contents. Only the writer may call it."""
        with self._as_input_error():
            contents = manifest.upgrade(self._manifest, manifest.read(self._manifest))
            self._has_leftovers = True
            listed = {part.path_in(self.path) for part in contents.parts}
            present = set(glob(os.path.join(escape(self.path), REQUESTS, "*", _PART_NAME)))
            self._move(present - listed, listed - present)
            self.sweep()
        return contents

    def apply(
        self,
        added: Sequence[Part] = (),
        removed: Sequence[Part] = (),
        checkpoints: Iterable[Checkpoint] = (),
        facts: Facts | None = None,
        tombstones: Sequence[Tombstones] = (),
    ) -> None:
        """Commits a change, all of it or none. Added parts must have been staged. If it fails, call `recover`."""
        with self._as_input_error():
            if added:
                sync_folder(os.path.join(self.path, WORK))
            manifest.update(self._manifest, added, removed, checkpoints, facts, tombstones)
            self._move([part.path_in(self.path) for part in removed], [part.path_in(self.path) for part in added])
            self.sweep()

    def stage(self, part: Part) -> Part:
        """Writes a part's file into `work/` for `apply` to add, and gives the part without its bytes."""
        assert part.data
        path = os.path.join(self.path, WORK, part.name)
        with self._as_input_error(path):
            write_private(path, part.data)
        return replace(part, data=None)

    def sweep(self) -> None:
        """Deletes the files that were replaced or never committed, unless a reader may still need them."""
        if self._has_leftovers and (lock := try_lock(os.path.join(self.path, _READERS))) is not None:
            try:
                self._delete_leftovers()
            finally:
                os.close(lock)

    def sweep_now(self, patience: float) -> None:
        """Deletes the same files, even if a reader is still there after so many seconds. That one may then fail."""
        deadline, self._has_leftovers = time.monotonic() + patience, True
        while self._has_leftovers and time.monotonic() < deadline:
            self.sweep()
            time.sleep(_INSTANT * self._has_leftovers)
        with self._as_input_error():
            self._delete_leftovers()
            sync_folder(os.path.join(self.path, WORK))

    def _delete_leftovers(self) -> None:
        for path in glob(os.path.join(escape(self.path), WORK, _PART_NAME)):
            os.unlink(path)
        self._has_leftovers = False

    def close(self) -> None:
        """Releases both locks."""
        self.stop_reading()
        self.stop_writing()

    def stop_writing(self) -> None:
        """Releases the writer's lock, so that another process may write."""
        if self._writer_lock is not None:
            os.close(self._writer_lock)
            self._writer_lock = None

    def _move(self, out: Iterable[str], into: Iterable[str]) -> None:
        """Moves files out to `work/` and then others in, so that `requests/` never holds a request twice."""
        for path in out:
            self._has_leftovers = True
            with suppress(FileNotFoundError):
                os.rename(path, os.path.join(self.path, WORK, os.path.basename(path)))
            with suppress(OSError):  # the day has other files
                os.rmdir(os.path.dirname(path))
        for path in into:
            if os.path.exists(staged := os.path.join(self.path, WORK, os.path.basename(path))):
                os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
                os.rename(staged, path)

    @contextmanager
    def _as_input_error(self, path: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise failure_of(
                error,
                f"{error.filename or path or self.path}: {(error.strerror or '').lower()}. Check the store's path and"
                " permissions, or make room on its disk. The next run goes on from what is stored.",
            ) from None
