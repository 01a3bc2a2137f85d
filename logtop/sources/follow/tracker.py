"""The checkpoints of a watch or a store: which texts are known, and how far each has been read."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from logtop.client.notices import Notice, Topic
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.checkpoints import Checkpoint, ending_of, opening_of
from logtop.sources.codecs import decompress
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.generation import Generation
from logtop.sources.follow.names import Family, families_of, have_the_same_log_name, is_rotated
from logtop.sources.follow.scan import ScannedFile
from logtop.sources.paths import Input, is_hadoop_part

_TOP = 1 << 16


class CheckpointTracker:
    """Keeps the checkpoints in step with the reading. A store gives it those of earlier runs. For one thread."""

    def __init__(
        self, saved: Iterable[Checkpoint] = (), began: Mapping[str, int] | None = None, *, is_stored: bool = False
    ) -> None:
        self.is_stored = is_stored
        #: Known texts are to be read from the top, so that a store gets whatever it lacks of them.
        self.reads_again = False
        #: For each log, when it had last been written as counting began, in nanoseconds. Older rotations are history.
        self.began = dict(began or {})
        self._checkpoints: dict[str, Checkpoint] = {}
        #: Ids, by the inode of their file, and by the family of their log together with their first two lines.
        self._index: defaultdict[object, dict[str, None]] = defaultdict(dict)
        self._families: defaultdict[Family, dict[str, None]] = defaultdict(dict)
        #: By path, the id of the text that was last seen there.
        self._last_at: dict[str, str] = {}
        self._lost: dict[str, None] = {}
        self._unsaved: set[str] = set()
        #: By the id of its checkpoint: each text that is being followed, and how it stood when last looked at.
        self._followed: dict[str, Generation] = {}
        self._states: dict[str, object] = {}
        #: How far this run has read the texts that it no longer follows. Their rows may not be saved yet.
        self._read_to: dict[str, int] = {}
        #: For a new text, the ids of the lost ones that it may be an edit of.
        self._replacements: dict[Origin, list[str]] = {}
        self._exports: list[str] = []
        for checkpoint in saved:
            self._put(checkpoint)
        self._unsaved.clear()

    def __iter__(self) -> Iterator[Checkpoint]:
        return iter(list(self._checkpoints.values()))

    @property
    def lost(self) -> list[Checkpoint]:
        """Those that have a loss."""
        return [self._checkpoints[name] for name in self._lost]

    @property
    def waiting_lines(self) -> list[Notice]:
        return [
            Notice(Topic.NOTE, f"The last line of {each.origin.name} has no line end yet, so it waits for the next run")
            for each in self._followed.values()
            if each.cutter and each.cutter.whole_lines_end < each.cutter.position
        ]

    def of(self, generation: Generation) -> Checkpoint:
        return self._current(generation.origin.checkpoint)

    def generation_of(self, checkpoint: Checkpoint) -> Generation | None:
        return self._followed.get(checkpoint.id)

    def has_file(self, checkpoint: Checkpoint) -> bool:
        """Whether some file is known to hold its text now, in sight or not."""
        generation = self._followed.get(checkpoint.id)
        return bool(generation and (generation.paths or (generation.handle and not generation.handle.is_deleted)))

    def knows_the_log(self, scanned: ScannedFile) -> bool:
        return any(map(self._families.get, _families(scanned)))

    def of_the_same_log(self, scanned: ScannedFile, checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
        return [each for each in checkpoints if not set(families_of(each.log)).isdisjoint(_families(scanned))]

    def beginning_like(self, scanned: ScannedFile, beginning: Fingerprint) -> list[Checkpoint]:
        """Those of a file's own log that begin as it does."""
        if lines := opening_of(beginning)[1:2]:
            found = self._found((family, key) for family in _families(scanned) for key in (lines, ()))
        else:
            found = [self._current(name) for family in _families(scanned) for name in list(self._families[family])]
        return [each for each in found if each.begins_like(beginning)]

    def of_the_same_inode(self, scanned: ScannedFile) -> list[Checkpoint]:
        """Inodes are reused, so the file must also have its log's name still, or be unchanged."""
        inode = scanned.inode[1]
        return [
            each
            for each in self._found([inode])
            if each.file == (inode, *scanned.signature)
            or (each.file[0] == inode and have_the_same_log_name(each.path, scanned.path))
        ]

    def last_at(self, path: str) -> Checkpoint | None:
        """The text that was last seen at a path. It may have moved on since."""
        return self._current(self._last_at[path]) if path in self._last_at else None

    def note_the_start(self, scanned_files: Collection[ScannedFile]) -> None:
        """Settles which rotations are history, for the logs that are new."""
        known, moved = set(self.began), dict[str, int]()
        for log in known:  # a log whose folder has been moved began when it did under its old path
            if not os.path.exists(log):
                moved[os.path.basename(log)] = min(self.began[log], moved.get(os.path.basename(log), self.began[log]))
        for scanned in scanned_files:
            for log in set(_logs_of(scanned.path)) - known:  # the live file itself is no history
                written = max(self.began.get(log, 0), scanned.signature[1] - scanned.is_live)
                self.began[log] = min(written, moved.get(os.path.basename(log), written))

    def is_history(self, scanned: ScannedFile, *, is_at_start: bool) -> bool:
        """Whether a file was last written before its log began to be counted."""
        return scanned.signature[1] < self.began.get(_logs_of(scanned.path)[0], 0) + is_at_start

    def follow(self, generation: Generation, checkpoint: Checkpoint, replaced: Iterable[Checkpoint] = ()) -> None:
        """From now on the checkpoint moves with the generation. `replaced` are lost texts that it may be an edit of."""
        origin = generation.origin
        origin.checkpoint, origin.times, origin.is_stored = checkpoint.id, checkpoint.times, self.is_stored
        self._followed[checkpoint.id] = generation
        self._states.pop(checkpoint.id, None)
        if names := [each.id for each in replaced]:
            self._replacements[origin] = names
        self._put(checkpoint)

    def leave(self, generation: Generation) -> None:
        """For one that is no longer followed. Should its text turn up again, reading goes on from here."""
        name = self.of(generation).id
        if generation.cutter:
            self._read_to[name] = generation.cutter.whole_lines_end
        del self._followed[name], self._states[name]
        self._replacements.pop(generation.origin, None)

    def resume_at(self, checkpoint: Checkpoint) -> int:
        return max(checkpoint.offset, self._read_to.get(checkpoint.id, 0))

    def set_loss(self, checkpoint: Checkpoint, loss: str) -> None:
        """With no `loss`, withdraws the one that it had."""
        self._put(replace(checkpoint, loss=loss, is_open=checkpoint.is_open and checkpoint.id in self._followed))

    def withdraw_the_losses_of_edited_logs(self) -> None:
        """A file that has a lost text's requests, under the name of the same log, is that text after an edit."""
        for origin in [origin for origin in self._replacements if origin.has_duplicates]:
            for lost in map(self._checkpoints.__getitem__, self._replacements.pop(origin)):
                if not lost.times or not origin.times or origin.times[0] <= lost.times[1]:
                    self.set_loss(lost, "")

    def forget_losses(self, before: int) -> None:
        """Those of texts that were last written before a Unix time."""
        for each in self.lost:
            if each.file[2] < before * 10**9:
                self.set_loss(each, "")

    def unread_exports(self, items: Iterable[Input]) -> Iterator[Input]:
        """Of some files in HDFS, those that are not stored whole. They are read from the top, and compared."""
        for item in items:
            beginning = Fingerprint.of_first(decompress(item.name, item.read(0, _TOP)))
            file = (0, item.size or 0, 0)
            known = last if (last := self.last_at(item.name)) and last.begins_like(beginning) else None
            if known and not known.is_open and known.file == file and not self.reads_again:
                continue
            if known and known.file <= file:
                provenance = Provenance.REREAD
            else:
                provenance = Provenance.NEW if is_hadoop_part(item.name) and not known else Provenance.UNKNOWN
            checkpoint = known or Checkpoint(log=item.name, path=item.name)
            self._put(replace(checkpoint, file=file, opening=opening_of(beginning), is_open=True))
            self._exports.append(checkpoint.id)
            yield replace(item, checkpoint=checkpoint.id, provenance=provenance)

    def close_exports(self) -> None:
        """Once every line of them has been read. It is saved with the last of their rows."""
        while self._exports:
            self._put(replace(self._checkpoints[self._exports.pop()], is_open=False))

    def advance(self, offsets: Mapping[str, int]) -> None:
        """`offsets` are those that some rows reach, by checkpoint. Both must be saved in the same batch."""
        for name, offset in offsets.items():
            self._put(replace(self._checkpoints[name], offset=max(offset, self._checkpoints[name].offset)))

    def refresh(self) -> None:
        """Brings every checkpoint up to date with its generation."""
        for name in self._followed:
            self._current(name)

    def unsaved(self) -> list[Checkpoint]:
        self.withdraw_the_losses_of_edited_logs()
        self.refresh()
        return [self._checkpoints[name] for name in self._unsaved]

    def note_saved(self) -> None:
        self._unsaved.clear()

    def _found(self, keys: Iterable[object]) -> list[Checkpoint]:
        return list(map(self._current, dict.fromkeys(name for key in keys for name in self._index.get(key, ()))))

    def _current(self, name: str) -> Checkpoint:
        if each := self._followed.get(name):
            checkpoint, origin = self._checkpoints[name], each.origin
            state = checkpoint.offset, each.read.length, each.read_whole, each.is_live, each.paths, origin.times
            if self._states.get(name) != state:
                self._states[name] = state
                self._put(_as_it_stands(checkpoint, each))
        return self._checkpoints[name]

    def _put(self, checkpoint: Checkpoint) -> None:
        if (old := self._checkpoints.get(name := checkpoint.id)) == checkpoint:
            return
        self._checkpoints[name] = checkpoint
        self._unsaved.add(name)
        if not old or (old.log, old.opening[1:2]) != (checkpoint.log, checkpoint.opening[1:2]):
            for family in families_of(old.log) if old else ():
                self._families[family].pop(name, None)
                self._index[family, old and old.opening[1:2]].pop(name, None)
            for family in families_of(checkpoint.log):
                self._families[family][name] = self._index[family, checkpoint.opening[1:2]][name] = None
        if not old or old.path != checkpoint.path:
            self._last_at[checkpoint.path] = name
        self._index[checkpoint.file[0]][name] = None
        if checkpoint.loss:
            self._lost[name] = None
        else:
            self._lost.pop(name, None)


def _as_it_stands(checkpoint: Checkpoint, generation: Generation) -> Checkpoint:
    read, cutter, origin = generation.read, generation.cutter, generation.origin
    path = os.path.abspath(generation.paths[0]) if generation.paths else checkpoint.path
    if not cutter:
        return replace(checkpoint, path=path, opening=checkpoint.opening or opening_of(read), is_open=False)
    if not checkpoint.ending or read.length >= checkpoint.ending[1]:  # else it is being read again from further back
        checkpoint = replace(checkpoint, opening=opening_of(read), ending=ending_of(read))
    is_done = generation.read_whole is not None and cutter.position <= checkpoint.offset
    is_live = generation.is_live and not is_rotated(path)
    return replace(
        checkpoint,
        log=path if is_live else checkpoint.log,  # as after `mv access.log.tmp access.log`
        path=path,
        header=origin.header,
        times=origin.times,
        file=generation.read_whole or checkpoint.file,
        is_open=bool(generation.paths or generation.handle) and (not is_done or (is_live and not origin.is_copy)),
        is_whole_archive=is_done and generation.is_from_archive,
    )


def _families(scanned: ScannedFile) -> list[Family]:
    """With logrotate's olddir, a rotation's log is in the folder above."""
    (folder, name), *_ = families = families_of(scanned.path)
    return families if scanned.is_live else [*families, (os.path.dirname(folder), name)]


def _logs_of(path: str) -> list[str]:
    return [os.path.join(*family) for family in families_of(path)]
