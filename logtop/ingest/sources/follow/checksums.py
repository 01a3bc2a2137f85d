"""Hadoop parts that turn up in a watch, held against their .crc side files."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

from logtop.errors import InputError
from logtop.ingest.sources.blocks import BLOCK_SIZE
from logtop.ingest.sources.follow.gaps import Gaps
from logtop.ingest.sources.follow.scan import Inode, Sighting, Signature, signature_of
from logtop.ingest.sources.hadoop import checked, checksum_file
from logtop.ingest.sources.paths import is_hadoop_part

#: A part that is still being copied fails too, so a failure is a gap only after this many seconds.
_COPYING_SECONDS = 5.0


class Checksums:
    """Keeps track of which Hadoop parts fail their checksums."""

    def __init__(self, gaps: Gaps) -> None:
        self._gaps = gaps
        #: Each part and its side file, as they were when last checked.
        self._checked: dict[Inode, tuple[Signature, Signature]] = {}
        #: The parts that are not to be read as they are now.
        self.damaged: set[Inode] = set()
        self._damaged_paths: set[str] = set()

    def check(self, sightings: Iterable[Sighting], *, is_at_start: bool) -> Iterator[None]:
        """Yields after each stretch of work. At the start, damage is an error, as in batch."""
        for sighting in sightings:
            if not is_hadoop_part(sighting.path):
                continue
            try:
                state = sighting.signature, signature_of(os.stat(side_file := checksum_file(sighting.path)))
                if self._checked.get(sighting.inode) == state:
                    continue
                self._checked[sighting.inode] = state
                with open(sighting.path, "rb") as part:
                    chunks = iter(partial(part.read, BLOCK_SIZE), b"")
                    for chunk in checked(sighting.path, side_file, sighting.signature[0], 0, chunks):
                        yield from [None] * (len(chunk) == BLOCK_SIZE)
            except OSError:  # there is no side file
                self._checked.pop(sighting.inode, None)
            except InputError:
                if is_at_start:
                    raise
                self._note_damage(sighting)
                continue
            self.damaged.discard(sighting.inode)
            self._damaged_paths.discard(sighting.path)

    def _note_damage(self, sighting: Sighting) -> None:
        path, reason = sighting.path, "it does not match Hadoop's checksums, so it is cut or corrupt"
        if path not in self._damaged_paths:
            self._gaps.suspect(path, reason, lambda: path in self._damaged_paths, delay=_COPYING_SECONDS)
        self.damaged.add(sighting.inode)
        self._damaged_paths.add(path)
