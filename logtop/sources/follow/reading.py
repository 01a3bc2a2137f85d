"""Reads on in the generations that are known."""

from collections.abc import Callable, Iterable, Iterator

from logtop.sources.blocks import Block, LineCutter, Origin
from logtop.sources.follow.gaps import Gaps
from logtop.sources.follow.generation import Generation, Overwritten
from logtop.sources.follow.handle import Handle
from logtop.sources.follow.registry import Registry
from logtop.sources.follow.scan import Inode, ScannedFile, Scans, Signature
from logtop.sources.paths import partitions_of, unreadable

#: Seconds without change after which a file is at rest: its last line counts, and if rotated it is closed.
REST = 60.0
#: Seconds that a server is given to finish its line in a rotated file, and a rotation to finish its work.
SETTLE = 5.0
#: Blocks, or None after a stretch of work that gave none.
Steps = Iterator[list[Block] | None]


class GenerationReader:
    """Takes what is new from known files, notices when one is overwritten, and counts the bytes."""

    def __init__(self, known: Registry, scans: Scans, gaps: Gaps, encoding: str, now: Callable[[], float]) -> None:
        self._known, self._scans, self._gaps = known, scans, gaps
        self.encoding, self._now = encoding, now
        self.backlog = self.consumed = 0

    def begin(self, path: str, *, is_required: bool = False) -> Generation:
        origin = Origin(path, is_required, partitions_of(path), may_grow=True)
        generation = Generation(origin, LineCutter(origin, self.encoding), self._now(), self._now())
        if self.encoding == "utf-8":
            origin.reread = generation.reread
        self._known.add(generation)
        return generation

    def hold_until_placed(self, scanned: ScannedFile, handle: Handle) -> None:
        """Keeps a live file open while its text is unknown, so that its lines can be read even if it is deleted."""
        self._known.link(generation := self.begin(scanned.path), scanned)
        self._known.hold(generation, handle)

    def read_on(self, generation: Generation, signature: Signature | None = None) -> Steps:
        """To the end that its file has now, or had when it had this signature."""
        if not (handle := generation.handle) or not generation.is_placed:
            return
        try:
            length = generation.read.length
            for blocks in generation.read_on(signature or handle.signature()):
                self._advance(generation.read.length - length)
                length, generation.changed_at = generation.read.length, self._now()
                yield blocks or None
        except Overwritten:
            is_own_file = generation.is_live or generation.was_live or not generation.paths
            self._known.release(generation)
            self.lose(generation, handle.inode, is_truncated=is_own_file)
            if not is_own_file:  # a rotated file was overwritten; the next scan takes it for a new file
                handle.close()
                return
            gone = ScannedFile(handle.path, handle.inode, (0, 0), is_asked=True, is_live=False, is_required=False)
            self.hold_until_placed(self._scans.latest.scanned_files.get(handle.inode, gone), handle)
        except OSError as error:  # such as a stale NFS handle; the next scan opens the file again
            self._scans.unreadable[handle.inode] = str(unreadable(handle.path, error))
            generation.holders[handle.inode] = None
            self._known.release(generation).close()

    def read_archive(self, generation: Generation, handle: Handle) -> Steps:
        """Raises InputError if it is damaged."""
        position = 0
        for blocks in generation.read_archive(handle):
            self._advance(handle.position - position)
            position = handle.position
            yield blocks or None

    def lose(self, generation: Generation, inode: Inode, *, is_truncated: bool) -> None:
        """For a file that no longer holds the generation's text."""
        self._known.unlink(generation, inode)
        if is_truncated:
            self._scans.hurry()
            self._gaps.note_truncation(generation)

    def tidy(self, generations: Iterable[Generation]) -> list[Block]:
        blocks = []
        for generation in generations:
            rest = self._now() - generation.changed_at
            if generation.cutter and rest >= (REST if generation.is_live else SETTLE):
                blocks += generation.cutter.finish()
            if generation.handle and not generation.is_live and rest >= REST:
                self._known.release(generation).close()
        return blocks

    def _advance(self, size: int) -> None:
        self.consumed += size
        self.backlog -= size
