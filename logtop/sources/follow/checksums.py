"""Hadoop parts that turn up in a watch, held against their .crc side files."""

import os
from collections.abc import Iterable, Iterator
from functools import partial

from logtop.errors import InputError
from logtop.hadoop.framing import checked, checksum_file
from logtop.sources.blocks import BLOCK_SIZE
from logtop.sources.follow.gaps import Gaps
from logtop.sources.follow.scan import Inode, ScannedFile, Signature, signature_of
from logtop.sources.paths import is_hadoop_part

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

    def check(self, scanned_files: Iterable[ScannedFile], *, is_at_start: bool) -> Iterator[None]:
        """Yields after each stretch of work. At the start, damage is an error, as in batch."""
        for scanned in scanned_files:
            if not is_hadoop_part(scanned.path):
                continue
            try:
                state = scanned.signature, signature_of(os.stat(side_file := checksum_file(scanned.path)))
                if self._checked.get(scanned.inode) == state:
                    continue
                self._checked[scanned.inode] = state
                with open(scanned.path, "rb") as part:
                    chunks = iter(partial(part.read, BLOCK_SIZE), b"")
                    for chunk in checked(scanned.path, side_file, scanned.signature[0], 0, chunks):
                        yield from [None] * (len(chunk) == BLOCK_SIZE)
            except OSError:  # there is no side file
                self._checked.pop(scanned.inode, None)
            except InputError:
                if is_at_start:
                    raise
                self._note_damage(scanned)
                continue
            self.damaged.discard(scanned.inode)
            self._damaged_paths.discard(scanned.path)

    def _note_damage(self, scanned: ScannedFile) -> None:
        path, reason = scanned.path, "it does not match Hadoop's checksums, so it is cut or corrupt"
        if path not in self._damaged_paths:
            self._gaps.candidate(path, reason, lambda: path in self._damaged_paths, delay=_COPYING_SECONDS)
        self.damaged.add(scanned.inode)
        self._damaged_paths.add(path)
