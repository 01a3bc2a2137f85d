"""The generations of this run: which file holds which, and which are open."""

import os
from collections.abc import Iterator, Mapping

from logtop.sources.follow.generation import Generation
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.names import have_the_same_log_name
from logtop.sources.follow.scan import Inode, ScannedFile

_MOST_OPEN = max(1, min(200, (os.sysconf("SC_OPEN_MAX") - 32) // 2))


class Registry:
    """All generations that are being followed, also by the inodes of their files."""

    def __init__(self) -> None:
        self.by_inode: dict[Inode, Generation] = {}
        self.open: list[Generation] = []
        self._all: dict[Generation, None] = {}
        self._scanned_files: Mapping[Inode, ScannedFile] = {}

    def __iter__(self) -> Iterator[Generation]:
        return iter(list(self._all))

    def add(self, generation: Generation) -> None:
        self._all[generation] = None

    def see(self, scanned_files: Mapping[Inode, ScannedFile], now: float) -> None:
        """Notes where a new scan has found each generation's files."""
        self._scanned_files = scanned_files
        for generation in self:
            generation.was_live = generation.is_live
            for inode in [] if generation.handle else list(generation.holders):
                if (seen := scanned_files.get(inode)) and _reuses_the_inode(seen, generation):
                    self.unlink(generation, inode)
            self._locate(generation)
            if generation.was_live and not generation.is_live:
                generation.changed_at = now
            if generation.paths or generation.handle:
                generation.seen_at = now

    def link(self, generation: Generation, scanned: ScannedFile) -> None:
        self.by_inode[scanned.inode] = generation
        generation.holders[scanned.inode] = scanned.signature
        self._locate(generation)

    def unlink(self, generation: Generation, inode: Inode) -> None:
        del generation.holders[inode], self.by_inode[inode]
        self._locate(generation)

    def hold(self, generation: Generation, handle: Handle) -> None:
        if len(self.open) >= _MOST_OPEN:
            self.release(min(self.open, key=lambda held: held.changed_at)).close()
        generation.handle = handle
        self.open.append(generation)

    def release(self, generation: Generation) -> Handle:
        handle, generation.handle = generation.handle, None
        assert handle
        self.open.remove(generation)
        return handle

    def forget(self, generation: Generation) -> None:
        if generation.handle:
            self.release(generation).close()
        for inode in list(generation.holders):
            self.unlink(generation, inode)
        del self._all[generation]

    def _locate(self, generation: Generation) -> None:
        seen = [self._scanned_files[inode] for inode in generation.holders if inode in self._scanned_files]
        generation.paths = [scanned.path for scanned in seen]
        generation.is_live = any(scanned.is_live for scanned in seen)


def _reuses_the_inode(scanned: ScannedFile, generation: Generation) -> bool:
    """Another server's log may begin with all the health checks that a deleted file had."""
    has_changed = scanned.signature != generation.holders[scanned.inode]
    return (
        has_changed
        and scanned.is_asked
        and not any(have_the_same_log_name(scanned.path, path) for path in generation.paths)
    )
