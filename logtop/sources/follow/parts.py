"""Checks the Hadoop parts in a watch against their .crc side files, before they are read."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from logtop.errors import InputError
from logtop.hadoop import crc
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.blocks import BLOCK_SIZE
from logtop.sources.follow.file_ids import FileId, Signature
from logtop.sources.follow.gaps import GapDetector
from logtop.sources.follow.scan import ScannedFile
from logtop.sources.listing import checked_against_crc, read_range
from logtop.sources.schemes import source_of

#: A part that is still being copied fails too, so a failure is a gap only after this many seconds.
_COPYING_SECONDS = 5.0


class PartChecker:
    """Keeps track of which Hadoop parts fail their checksums."""

    def __init__(self, gaps: GapDetector) -> None:
        self._gaps = gaps
        #: Each part and its side file, as they were when last checked.
        self._checked: dict[FileId, tuple[Signature, Signature]] = {}
        #: The parts that are not to be read as they are now.
        self.damaged: set[FileId] = set()
        self._damaged_paths: set[str] = set()

    def check(self, scanned_files: Iterable[ScannedFile], *, is_at_start: bool) -> Iterator[None]:
        """Checks the parts that have changed, yielding after each long read. Damage at the start is an InputError."""
        for scanned in scanned_files:
            if not is_hadoop_part(path := scanned.path):
                continue
            source, size = source_of(path), scanned.signature.size
            try:
                state = scanned.signature, Signature.of(source.stat(crc.side_file_of(path)))
                if self._checked.get(scanned.id) == state:
                    continue
                self._checked[scanned.id] = state
                with closing(source.open(path)) as part:
                    for data in checked_against_crc(path, path, size, 0, read_range(part, 0, size, BLOCK_SIZE)):
                        yield from [None] * (len(data) >= BLOCK_SIZE)
            except OSError:  # there is no side file
                self._checked.pop(scanned.id, None)
            except InputError:
                if is_at_start:
                    raise
                self._note_damage(scanned)
                continue
            self.damaged.discard(scanned.id)
            self._damaged_paths.discard(path)

    def _note_damage(self, scanned: ScannedFile) -> None:
        if (path := scanned.path) not in self._damaged_paths:
            self._gaps.add_candidate(path, crc.MISMATCH, lambda: path in self._damaged_paths, delay=_COPYING_SECONDS)
        self.damaged.add(scanned.id)
        self._damaged_paths.add(path)
