"""Reads on in the generations that are known."""

from collections.abc import Callable, Iterable, Iterator

from logtop.ingest.sources.blocks import Block, LineCutter, Origin
from logtop.ingest.sources.follow.gaps import Gaps
from logtop.ingest.sources.follow.generation import Generation, Overwritten
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.registry import Registry
from logtop.ingest.sources.follow.scan import Inode, Scans, Sighting
from logtop.ingest.sources.journal import Journal
from logtop.ingest.sources.paths import partitions_of, unreadable

#: Seconds without change after which a file is at rest: its last line counts, and if rotated it is closed.
REST = 60.0
#: Seconds that a server is given to finish its line in a rotated file.
SETTLE = 5.0
#: Blocks, or None after a stretch of work that gave none.
Steps = Iterator[list[Block] | None]


class GenerationReader:
    """Takes what is new from known files, notices when one is overwritten, and counts the bytes."""

    def __init__(
        self,
        known: Registry,
        scans: Scans,
        gaps: Gaps,
        journal: Journal | None,
        encoding: str,
        now: Callable[[], float],
    ) -> None:
        self._known, self._scans, self._gaps, self._journal = known, scans, gaps, journal
        self.encoding, self._now = encoding, now
        self.backlog = self.consumed = 0

    def begin(self, path: str, *, is_required: bool = False) -> Generation:
        origin = Origin(path, is_required, partitions_of(path), may_grow=True)
        generation = Generation(origin, path, LineCutter(origin, self.encoding), self._now(), self._now())
        if self.encoding == "utf-8":
            origin.reread = generation.reread
        self._known.add(generation)
        return generation

    def read_on(self, generation: Generation, *, is_judged: bool = False) -> Steps:
        if not (handle := generation.handle):
            return
        try:
            if not is_judged and not generation.read.head:
                # The file was empty when it was taken for new, and may have been a copy that had only just begun.
                if not (head := (beginning := handle.beginning()).head):
                    return
                may_be_a_copy = handle.is_archive or any(other.read.begins_like(head) for other in self._known)
                may_be_a_copy |= bool(self._journal and self._journal.knows(beginning, handle.path))
                if may_be_a_copy and handle.inode in self._scans.latest.sightings and not handle.is_deleted:
                    self._known.release(generation).close()
                    self._known.forget(generation)
                    self._scans.hurry()
                    return
            length = generation.read.length
            for blocks in generation.read_on():
                self._advance(generation.read.length - length)
                length, generation.changed_at = generation.read.length, self._now()
                yield blocks or None
        except Overwritten:
            is_own_file = generation.is_live or generation.was_live or not generation.paths
            self._known.release(generation)
            self.lose(generation, handle.inode, is_truncated=is_own_file)
            if not is_own_file:  # a rotated file was overwritten; the next scan judges it as a new file
                handle.close()
                return
            fresh = self.begin(generation.log_name)
            gone = Sighting(handle.path, handle.inode, (0, 0), is_asked=True, is_live=False, is_required=False)
            self._known.link(fresh, self._scans.latest.sightings.get(handle.inode, gone))
            self._known.hold(fresh, handle)
            if self._journal:
                self._journal.follow(fresh, handle.path)
            yield from self.read_on(fresh)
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
        self._known.unlink(generation, inode)
        if is_truncated:
            self._scans.hurry()
            reason = "it was truncated and no copy was found; any lines written just before are lost"
            self._gaps.suspect(generation.log_name, reason, generation.has_no_holder)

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
