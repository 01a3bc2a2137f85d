"""The checkpoints of a watch or a store: which texts are known, and how far each has been read."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from logtop.client.notices import Notice, Topic
from logtop.hadoop.layout import is_hadoop_part
from logtop.sources.blocks import Origin, Provenance
from logtop.sources.checkpoints import Checkpoint, ending_of, opening_of
from logtop.sources.dates import date_in
from logtop.sources.follow.file_ids import NO_INODE
from logtop.sources.follow.fingerprint import Fingerprint
from logtop.sources.follow.followed import FollowedFile
from logtop.sources.follow.names import Family, families_of, have_the_same_log_name, is_rotated
from logtop.sources.follow.scan import ScannedFile
from logtop.sources.paths import Input, absolute, is_url, scheme_of, split_path

_TOP = 1 << 16


class CheckpointTracker:
    """Holds the checkpoints, and keeps them in step with the reading. Threads that share it must hold `TRACKING`.

    A store gives it the checkpoints that earlier runs `saved`.
    """

    def __init__(
        self, saved: Iterable[Checkpoint] = (), began: Mapping[str, int] | None = None, *, is_stored: bool = False
    ) -> None:
        self.is_stored = is_stored
        #: Known texts are to be read from the top, so that a store gets whatever it lacks of them.
        self.reads_again = False
        #: For each log, when it had last been written as counting began, in ns. Older rotations are left out.
        self.began = dict(began or {})
        self._checkpoints: dict[str, Checkpoint] = {}
        #: The ids of checkpoints, by the inode of their file, and by their log together with their first two lines.
        self._index: defaultdict[object, dict[str, None]] = defaultdict(dict)
        self._families: defaultdict[Family, dict[str, None]] = defaultdict(dict)
        #: By path, the id of the text that was last seen there.
        self._last_at: dict[str, str] = {}
        self._file_names: set[str] = set()
        self._lost: dict[str, None] = {}
        self._unsaved: set[str] = set()
        #: By the id of its checkpoint: each text that is being followed, and how it stood when last looked at.
        self._followed: dict[str, FollowedFile] = {}
        self._states: dict[str, object] = {}
        #: How far this run has read the texts that it no longer follows. Their rows may not be saved yet.
        self._read_to: dict[str, int] = {}
        #: For a new text, the ids of the lost ones that it may be an edit of.
        self._replacements: dict[Origin, list[str]] = {}
        #: By the id of its checkpoint, each immutable file that is not yet stored whole.
        self._immutable: dict[str, Origin] = {}
        #: By the id of its checkpoint, when a new loss is to be shown, by the followers' clock.
        self.losses_due: dict[str, float] = {}
        for checkpoint in saved:
            self._put(checkpoint)
        self._unsaved.clear()

    def __iter__(self) -> Iterator[Checkpoint]:
        return iter(list(self._checkpoints.values()))

    @property
    def lost(self) -> list[Checkpoint]:
        """The checkpoints that record a loss."""
        return [self._checkpoints[name] for name in self._lost]

    @property
    def waiting_lines(self) -> list[Notice]:
        """A note for each file whose last line is unfinished, and so has not been read."""
        return [
            Notice(Topic.NOTE, f"The last line of {each.origin.name} has no line end yet, so it waits for the next run")
            for each in self._followed.values()
            if each.cutter and each.cutter.whole_lines_end < each.cutter.position
        ]

    def of(self, followed: FollowedFile) -> Checkpoint:
        """Returns the checkpoint of a followed file, brought up to date."""
        return self._current(followed.origin.checkpoint)

    def followed_file_of(self, checkpoint: Checkpoint) -> FollowedFile | None:
        """Returns the followed file that has a checkpoint, if this run follows it."""
        return self._followed.get(checkpoint.id)

    def has_file(self, checkpoint: Checkpoint) -> bool:
        """Tells if a file holds a checkpoint's text: one that the scan found, or an open one known to have a name."""
        followed = self._followed.get(checkpoint.id)
        if not followed or followed.paths:
            return bool(followed)
        return followed.handle is not None and followed.handle.id[1] != NO_INODE and not followed.handle.is_deleted

    def knows_the_log(self, scanned: ScannedFile) -> bool:
        """Tells whether the log that a file belongs to has any checkpoint."""
        return any(map(self._families.get, _families(scanned)))

    def of_same_log(self, scanned: ScannedFile, checkpoints: Iterable[Checkpoint]) -> list[Checkpoint]:
        """Picks the checkpoints that belong to the same log as a file."""
        return [each for each in checkpoints if not set(families_of(each.log)).isdisjoint(_families(scanned))]

    def beginning_like(self, scanned: ScannedFile, beginning: Fingerprint) -> list[Checkpoint]:
        """Returns the checkpoints of a file's own log that begin as it does."""
        if lines := opening_of(beginning)[1:2]:
            found = self._found((family, key) for family in _families(scanned) for key in (lines, ()))
        else:
            found = [self._current(name) for family in _families(scanned) for name in list(self._families[family])]
        return [each for each in found if each.begins_like(beginning)]

    def of_same_inode(self, scanned: ScannedFile) -> list[Checkpoint]:
        """Returns the checkpoints with a file's inode.

        Inodes are reused, so the file must also be unchanged, or still be named after the same log.
        """
        if (inode := scanned.id[1]) == NO_INODE:
            return []
        return [
            each
            for each in self._found([inode])
            if each.file == (inode, *scanned.signature)
            or (each.file[0] == inode and have_the_same_log_name(each.path, scanned.path))
        ]

    def last_at(self, path: str) -> Checkpoint | None:
        """Returns the checkpoint of the text that was last seen at a path. That text may have moved on since."""
        return self._current(self._last_at[path]) if path in self._last_at else None

    def note_start(self, scanned_files: Collection[ScannedFile]) -> None:
        """Records when counting began for each new log, which settles which of its rotations are history."""
        known, moved = set(self.began), dict[str, int]()
        for log in known:  # a log whose folder has been moved began when it did under its old path
            if not is_url(log) and not os.path.exists(log):
                moved[os.path.basename(log)] = min(self.began[log], moved.get(os.path.basename(log), self.began[log]))
        for scanned in scanned_files:
            for log in set(_logs_of(scanned.path)) - known:  # the live file itself is no history
                written = max(self.began.get(log, 0), scanned.signature.modified - scanned.is_live)
                self.began[log] = min(written, moved.get(os.path.basename(log), written))

    def is_history(self, scanned: ScannedFile, *, is_at_start: bool) -> bool:
        """Tells whether a file was last written before its log began to be counted."""
        return scanned.signature.modified < self.began.get(_logs_of(scanned.path)[0], 0) + is_at_start

    def follow(self, followed: FollowedFile, checkpoint: Checkpoint, replaced: Iterable[Checkpoint] = ()) -> None:
        """Makes a checkpoint move on with a followed file. `replaced` are lost texts that it may be an edit of."""
        origin = followed.origin
        origin.checkpoint, origin.times, origin.is_stored = checkpoint.id, checkpoint.times, self.is_stored
        self._followed[checkpoint.id] = followed
        self._states.pop(checkpoint.id, None)
        if names := [each.id for each in replaced]:
            self._replacements[origin] = names
        self._put(checkpoint)

    def leave(self, followed: FollowedFile) -> None:
        """Stops following a file. Should its text turn up again, reading goes on from where it stopped."""
        name = self.of(followed).id
        if followed.cutter:
            self._read_to[name] = followed.cutter.whole_lines_end
        del self._followed[name], self._states[name]
        self._replacements.pop(followed.origin, None)

    def resume_at(self, checkpoint: Checkpoint) -> int:
        """Returns the offset from which a checkpoint's text is still unread."""
        return max(checkpoint.offset, self._read_to.get(checkpoint.id, 0))

    def set_loss(self, checkpoint: Checkpoint, loss: str) -> None:
        """Records a loss in a checkpoint. An empty `loss` withdraws the one that it had."""
        checkpoint = replace(
            checkpoint, offset=self._checkpoints[checkpoint.id].offset
        )  # rows may have been saved since
        self._put(replace(checkpoint, loss=loss, is_open=checkpoint.is_open and checkpoint.id in self._followed))

    def withdraw_losses_of_edited_logs(self) -> None:
        """Withdraws the loss of a text if a new file of its log has its requests, since it was then only edited."""
        for origin in [origin for origin in self._replacements if origin.has_duplicates]:
            for lost in map(self._checkpoints.__getitem__, self._replacements.pop(origin)):
                if not lost.times or not origin.times or origin.times[0] <= lost.times[1]:
                    self.set_loss(lost, "")

    def forget_losses(self, before: int) -> None:
        """Withdraws the losses of texts that were last written before a Unix time."""
        for each in self.lost:
            if each.file[2] < before * 10**9:
                self.set_loss(each, "")

    def has_stored(self, item: Input) -> bool:
        """Tells whether an immutable file is sure to be stored whole, without a look at its text."""
        return bool(item.version) and self._is_whole(self.last_at(item.name), item)

    def begin_immutable(self, item: Input, beginning: Fingerprint) -> Origin | None:
        """Makes the origin and the checkpoint for a file of an immutable source, unless that is stored whole.

        It is read from the top. What an interrupted run or an earlier version gave is then dropped as duplicates.
        """
        last, origin = self.last_at(item.name), item.origin()
        known = last if last and last.begins_like(beginning) else None
        if self._is_whole(known, item):
            return None
        if known and known.file[1] <= (item.size or 0):
            origin.provenance = Provenance.REREAD
        elif known or not (is_hadoop_part(item.name) or self._is_a_new_delivery(item.name)):
            origin.provenance = Provenance.REPLACEMENT if last and item.version else Provenance.UNKNOWN
        checkpoint = last or Checkpoint(log=item.name, path=item.name)
        self._put(replace(checkpoint, file=_identity(item), opening=opening_of(beginning), offset=0, is_open=True))
        origin.checkpoint, origin.is_stored = checkpoint.id, self.is_stored
        if self.is_stored:
            self._immutable[checkpoint.id] = origin
        return origin

    def has_read_object(self, path: str) -> bool:
        """Tells whether a path is that of an object in a bucket, which is stored whole."""
        return scheme_of(path) == "s3" and (last := self.last_at(path)) is not None and not last.is_open

    @property
    def streams(self) -> dict[tuple[str, str], int]:
        """All that `note_stream` has recorded."""
        own = (each for each in self._checkpoints.values() if each.path.startswith(f"{each.log} "))
        return {(each.log, each.path[len(each.log) + 1 :]): each.times[1] for each in own if each.times}

    def note_stream(self, name: str, source: str, last: int) -> None:
        """Records the Unix time up to which one source of a command or a port has been read."""
        checkpoint = self.last_at(path := f"{name} {source}") or Checkpoint(log=name, path=path, is_open=False)
        self._put(replace(checkpoint, times=(last, last)))

    def advance(self, offsets: Mapping[str, int]) -> None:
        """Moves checkpoints, by id, to the offsets that some rows reach. They must be saved with those rows."""
        for name, offset in offsets.items():
            self._put(replace(self._checkpoints[name], offset=max(offset, self._checkpoints[name].offset)))
        for name, origin in list(self._immutable.items()):
            if origin.length is not None and self._checkpoints[name].offset >= origin.length:
                self._put(replace(self._checkpoints[name], is_open=False))
                del self._immutable[name]

    def refresh(self) -> None:
        """Brings every checkpoint up to date with its followed file."""
        for name in self._followed:
            self._current(name)

    def unsaved(self) -> list[Checkpoint]:
        """Returns the checkpoints that have changed since they were last saved."""
        self.withdraw_losses_of_edited_logs()
        self.refresh()
        return [self._checkpoints[name] for name in self._unsaved]

    def note_saved(self) -> None:
        """Records that the store has saved the checkpoints that `unsaved` returned."""
        self._unsaved.clear()

    def _is_a_new_delivery(self, path: str) -> bool:
        """A service gives each file a name of its own, with its hour. A copy of one keeps that name."""
        return date_in(name := os.path.basename(path)) is not None and name not in self._file_names

    def _is_whole(self, checkpoint: Checkpoint | None, item: Input) -> bool:
        return bool(
            checkpoint and not checkpoint.is_open and checkpoint.file == _identity(item) and not self.reads_again
        )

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
            self._file_names.add(os.path.basename(checkpoint.path))
        self._index[checkpoint.file[0]][name] = None
        if checkpoint.loss:
            self._lost[name] = None
        else:
            self._lost.pop(name, None)


def _identity(item: Input) -> tuple[int, int, int]:
    """An immutable file has no inode, and its version stands in for its time."""
    return 0, item.size or 0, item.version


def _as_it_stands(checkpoint: Checkpoint, followed: FollowedFile) -> Checkpoint:
    read, cutter, origin = followed.read, followed.cutter, followed.origin
    path = absolute(followed.paths[0]) if followed.paths else checkpoint.path
    if not cutter:
        return replace(checkpoint, path=path, opening=checkpoint.opening or opening_of(read), is_open=False)
    if not checkpoint.ending or read.length >= checkpoint.ending[1]:  # else it is being read again from further back
        checkpoint = replace(checkpoint, opening=opening_of(read), ending=ending_of(read))
    is_done = followed.read_whole is not None and cutter.position <= checkpoint.offset
    is_live = followed.is_live and not is_rotated(path)
    return replace(
        checkpoint,
        log=path if is_live else checkpoint.log,  # as after `mv access.log.tmp access.log`
        path=path,
        header=origin.header,
        times=origin.times,
        file=followed.read_whole or checkpoint.file,
        is_open=bool(followed.paths or followed.handle) and (not is_done or (is_live and not origin.is_copy)),
        is_whole_archive=is_done and followed.is_from_archive,
    )


def _families(scanned: ScannedFile) -> list[Family]:
    """With logrotate's olddir, a rotation's log is in the folder above."""
    (folder, name), *_ = families = families_of(scanned.path)
    return families if scanned.is_live else [*families, (split_path(folder)[0], name)]


def _logs_of(path: str) -> list[str]:
    return [os.path.join(*family) for family in families_of(path)]
