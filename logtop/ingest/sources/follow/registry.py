"""The generations known so far: which file holds which, and which are open."""

import os
from collections.abc import Iterator, Mapping

from logtop.ingest.sources.follow.generation import Generation
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.names import family_of, is_draft_of
from logtop.ingest.sources.follow.scan import Inode, Sighting

_MOST_OPEN = max(1, min(200, (os.sysconf("SC_OPEN_MAX") - 32) // 2))
#: Seconds for which a generation with no file left is still known, in case a copy turns up.
_MEMORY = 3600.0
Family = tuple[str, str]


def families_of(path: str) -> list[Family]:
    """A symlink's rotations may lie beside it, or beside its target."""
    aliases = [path, os.path.realpath(path)] if os.path.islink(path) else [path]
    return [(os.path.dirname(alias), family_of(os.path.basename(alias))) for alias in aliases]


class Registry:
    """All known generations, by inode and by the name of their log."""

    def __init__(self) -> None:
        self.by_inode: dict[Inode, Generation] = {}
        self.open: list[Generation] = []
        self._families: dict[Family, list[Generation]] = {}
        self._all: dict[Generation, list[Family]] = {}
        self._sightings: Mapping[Inode, Sighting] = {}

    def __iter__(self) -> Iterator[Generation]:
        return iter(list(self._all))

    def __contains__(self, generation: object) -> bool:
        return generation in self._all

    def relatives(self, path: str) -> list[Generation]:
        """Those of the same log, in this folder or, for logrotate's olddir, the one above."""
        (folder, name), *_ = families = families_of(path)
        keys = dict.fromkeys([*families, (os.path.dirname(folder), name)])
        return [generation for key in keys for generation in self._families.get(key, [])]

    def named(self, path: str) -> list[Generation]:
        """Those of the log that is written under this very name."""
        return [generation for generation in self.relatives(path) if generation.log_name == path]

    def add(self, generation: Generation) -> None:
        self._all[generation] = families_of(generation.log_name)
        for family in self._all[generation]:
            self._families.setdefault(family, []).append(generation)

    def add_sequel(self, original: Generation, sequel: Generation) -> None:
        for generation in self._all:
            if generation is original or original in generation.sequels:
                generation.sequels.add(sequel)

    def see(self, sightings: Mapping[Inode, Sighting], now: float) -> None:
        self._sightings = sightings
        for generation in self:
            generation.was_live = generation.is_live
            self._locate(generation)
            self._follow_rename(generation)
            if generation.was_live and not generation.is_live:
                generation.changed_at = now
            if generation.paths or generation.handle:
                generation.seen_at = now
            elif now - generation.seen_at > _MEMORY:
                self.forget(generation)

    def link(self, generation: Generation, sighting: Sighting) -> None:
        self.by_inode[sighting.inode] = generation
        generation.holders[sighting.inode] = sighting.signature
        self._locate(generation)

    def unlink(self, generation: Generation, inode: Inode) -> None:
        del generation.holders[inode], self.by_inode[inode]
        generation.copies.discard(inode)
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

    def _locate(self, generation: Generation) -> None:
        seen = [self._sightings[inode] for inode in generation.holders if inode in self._sightings]
        generation.paths = [sighting.path for sighting in seen]
        own = [sighting for sighting in seen if sighting.inode not in generation.copies]
        generation.own_paths = [sighting.path for sighting in own]
        generation.is_live = any(sighting.is_live for sighting in own)

    def _follow_rename(self, generation: Generation) -> None:
        """After `mv x.log.tmp x.log` it is x.log: the rotations of that are its own, and the next x.log.tmp is not."""
        if not generation.is_live or generation.log_name in generation.own_paths:
            return
        path = generation.own_paths[0]
        if is_draft_of(generation.log_name, path) or any(generation in old.sequels for old in self.named(path)):
            self._remove(generation)
            generation.log_name = path
            self.add(generation)

    def forget(self, generation: Generation) -> None:
        for inode in list(generation.holders):
            self.unlink(generation, inode)
        self._remove(generation)

    def _remove(self, generation: Generation) -> None:
        for family in self._all.pop(generation):
            self._families[family].remove(generation)
            if not self._families[family]:
                del self._families[family]
