"""A store's bookmarks during one run: where each input resumes, and how far it has been stored since."""

import os
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace

from logtop.client.notices import Notice, Topic
from logtop.ingest.sources.blocks import LineCutter
from logtop.ingest.sources.bookmarks import (
    TELLING_LENGTH,
    Bookmark,
    Fit,
    ending_of,
    is_varied,
    last_lines_of,
    opening_of,
)
from logtop.ingest.sources.claims import Claim, Index, claim_after_an_edit, claims_of, is_rotated
from logtop.ingest.sources.codecs import decompress
from logtop.ingest.sources.follow.fingerprint import Fingerprint
from logtop.ingest.sources.follow.generation import Generation
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.registry import families_of
from logtop.ingest.sources.follow.scan import Inode, Sighting
from logtop.ingest.sources.follow.tail import skip_to
from logtop.ingest.sources.paths import Input

_TOP = 1 << 16


class Journal:
    """The logs themselves are the store's journal. This keeps the place in each. For one thread."""

    def __init__(self, bookmarks: Iterable[Bookmark], began: Mapping[str, int]) -> None:
        self._bookmarks = {bookmark.id: bookmark for bookmark in bookmarks}
        #: For each log, when it had last been written as the store began, in nanoseconds. Older rotations are history.
        self.began = dict(began)
        self._unsaved: set[str] = set()
        self._claims: dict[Inode, Claim] = {}
        #: By the id of its bookmark: each text that is being followed, and how it stood when last looked at.
        self._followed: dict[str, Generation] = {}
        self._states: dict[str, object] = {}
        self._exports: list[str] = []
        self._roots_followed: set[str] = set()
        self._index, self._is_new = Index(()), not self._bookmarks

    @property
    def notices(self) -> list[Notice]:
        return [gap for bookmark in self._bookmarks.values() if (gap := bookmark.gap)]

    @property
    def waiting_lines(self) -> list[Notice]:
        return [
            Notice(Topic.NOTE, f"The last line of {each.origin.name} has no line end yet, so it waits for the next run")
            for each in self._followed.values()
            if each.cutter and each.cutter.whole_lines_end < each.cutter.position
        ]

    def assign(self, sightings: Collection[Sighting], known: Container[Generation]) -> Iterator[None]:
        """Gives each bookmark that is not in use to the one new file with the best claim to it."""
        self._claims = {}
        if not sightings:
            return
        self._refresh()
        index = self._index = Index(
            each
            for each in self._bookmarks.values()
            if each.id not in self._followed or self._followed[each.id] not in known
        )
        claims: list[tuple[Claim, Sighting]] = []
        for sighting in sightings if index else ():
            with suppress(OSError), closing(Handle(sighting.path)) as handle:  # the follower reports that
                found = yield from claims_of(handle, index)
                # A copy under another name may have been stored further than the file's own bookmark says.
                for claim in found if handle.inode == sighting.inode else ():
                    least = Fit.WHOLE if claim.is_kin else Fit.SHORTER
                    copies = (each.bookmark for each in found if each.fit >= least)
                    offset = max((each.offset for each in copies if each.root == claim.bookmark.root), default=0)
                    bookmark = replace(claim.bookmark, offset=max(offset, claim.bookmark.offset))
                    claims.append((replace(claim, bookmark=bookmark), sighting))
        taken: set[str] = set()
        claims.sort(key=lambda pair: (pair[0].strength, -pair[1].signature[1]), reverse=True)
        for claim, sighting in claims:
            if claim.bookmark.id not in taken and sighting.inode not in self._claims:
                taken.add(claim.bookmark.id)
                self._claims[sighting.inode] = claim
        for claim, sighting in claims:
            if claim.is_sure:
                self._claims.setdefault(sighting.inode, replace(claim, is_kin=False))

    def look_for_edits(self, sightings: Iterable[Sighting]) -> Iterator[None]:
        """After the first `assign`: a log that no longer holds its text as it was may still hold the end of it."""
        claims = self._claims
        elsewhere = {claim.bookmark.id: inode for inode, claim in claims.items()}
        open_at = {each.path: each for each in self._bookmarks.values() if each.is_open and each.offset}
        for sighting in sightings:
            bookmark, own = open_at.get(os.path.abspath(sighting.path)), claims.get(sighting.inode)
            if (
                not bookmark
                or (own and own.fit is Fit.WHOLE)
                or elsewhere.get(bookmark.id, sighting.inode) != sighting.inode
            ):
                continue
            with suppress(OSError), closing(Handle(sighting.path)) as handle:
                if claim := (yield from claim_after_an_edit(handle, bookmark)):
                    claims[sighting.inode] = claim

    def note_the_start(self, sightings: Collection[Sighting]) -> None:
        """After the first `assign`."""
        stored = set(self.began)
        for sighting in sightings:
            for log in set(_logs_of(sighting.path)) - stored:  # the live file itself is no history
                self.began[log] = max(self.began.get(log, 0), sighting.signature[1] - sighting.is_live)
        paths = {os.path.abspath(sighting.path) for sighting in sightings if sighting.is_asked}
        claimed = {claim.bookmark.id for claim in self._claims.values()}
        for each in list(self._bookmarks.values()):
            if each.is_open and each.offset and each.id not in claimed and each.log in paths:
                self._put(replace(each, is_open=False, loss=each.loss or "gone"))

    def turn_of(self, sighting: Sighting) -> int:
        """A log's own files resume first, then their copies, and only then are new files begun."""
        return 2 if not (claim := self._claims.get(sighting.inode)) else 0 if claim.is_kin else 1

    def claim(self, sighting: Sighting, handle: Handle) -> Claim | None:
        """The file's, unless it has been overwritten since `assign`."""
        claim = self._claims.get(sighting.inode)
        return claim if claim and claim.bookmark.agreed_length(handle.beginning()) else None

    def has_rival(self, claim: Claim) -> bool:
        """Whether a copy of the same text is being followed, which may have the file's new lines too."""
        return claim.bookmark.root in self._roots_followed

    def knows(self, beginning: Fingerprint, path: str) -> bool:
        """Whether a file that begins so may hold a stored text."""
        return any(self._index.like(os.path.abspath(path), None, beginning))

    def is_newer_than_the_store(self, sighting: Sighting) -> bool:
        return sighting.signature[1] > self.began.get(_logs_of(sighting.path)[0], sighting.signature[1])

    def may_be_a_copy(self, sighting: Sighting, head: bytes) -> bool:
        """Without a store, equal files at the start all count. In one, a copy would stay counted for good."""
        return is_varied(head) and (len(head) >= TELLING_LENGTH or is_rotated(sighting.path) or not self._is_new)

    def follow(self, generation: Generation, path: str, original: Generation | None = None) -> None:
        """Keeps the place in a new text. What it has passed over so far is counted in `original`."""
        path = os.path.abspath(path)
        bookmark = Bookmark(log=path, path=path)
        if original and generation.cutter and generation.read.length:
            root = self._bookmarks[original.origin.bookmark].root
            bookmark = replace(bookmark, root=root, offset=generation.cutter.whole_lines_end)
        self._keep(bookmark, generation)

    def resume(self, generation: Generation, handle: Handle, claim: Claim, shared: int, encoding: str) -> None:
        """Makes a new generation begin after what is stored of it, and after the `shared` bytes that a copy has had."""
        path = os.path.abspath(handle.path)
        bookmark = replace(claim.bookmark, offset=max(shared, claim.bookmark.offset))
        is_cut = claim.fit is Fit.SHORTER and path == bookmark.path and not is_rotated(path)
        loss = "changed" if claim.fit is Fit.CHANGED or is_cut or bookmark.loss == "changed" else ""
        if bookmark.loss == "gone":
            self._put(replace(self._bookmarks[bookmark.id], loss=""))
        generation.origin.resume_at = bookmark.offset
        if bookmark.is_whole_archive and bookmark.file == handle.identity():
            generation.cutter, generation.read = None, handle.beginning()
        elif bookmark.offset and not handle.is_archive and encoding == "utf-8":
            skip_to(generation, handle.descriptor, min(bookmark.offset - 1, handle.signature()[0]), encoding)
        elif bookmark.offset:
            generation.cutter = LineCutter(generation.origin, encoding)
        if bookmark.header:
            generation.origin.header, generation.origin.preamble = bookmark.header, f"{bookmark.header}\n".encode()
        self._keep(replace(bookmark if claim.is_kin else bookmark.forked(path), loss=loss), generation)

    def resumed(self, items: Iterable[Input]) -> Iterator[Input]:
        """Files in HDFS, each from where it was left. They are known by their first lines, and parts by path too."""
        index, taken = Index(self._bookmarks.values()), set[str]()
        for item in items:
            beginning = Fingerprint.of_first(decompress(item.name, item.read(0, _TOP)))
            file = (0, item.size or 0, 0)
            alike = (
                each
                for each, agreed in index.like(item.name, None, beginning)
                if each.id not in taken and (each.path == item.name or agreed >= TELLING_LENGTH)
            )
            bookmark = max(alike, key=lambda each: (each.path == item.name, each.offset), default=None)
            if not bookmark or bookmark.path != item.name:
                bookmark = bookmark.forked(item.name) if bookmark else Bookmark(log=item.name, path=item.name)
            taken.add(bookmark.id)
            if bookmark.is_open or bookmark.file != file:
                self._put(replace(bookmark, file=file, opening=opening_of(beginning), is_open=True))
                self._exports.append(bookmark.id)
                yield replace(item, bookmark=bookmark.id, resume_at=bookmark.offset)

    def close_exports(self) -> None:
        """Once every line of them has been read. It is saved with the last of their rows."""
        while self._exports:
            self._put(replace(self._bookmarks[self._exports.pop()], is_open=False))

    def advance(self, offsets: Mapping[str, int]) -> None:
        """`offsets` are those that some rows reach, by bookmark. Both must go into the same commit."""
        for name, offset in offsets.items():
            self._put(replace(self._bookmarks[name], offset=max(offset, self._bookmarks[name].offset)))

    def forget_losses(self, before: int) -> None:
        """Those of texts that were last written before a Unix time."""
        for each in list(self._bookmarks.values()):
            if each.loss and each.file[2] < before * 10**9:
                self._put(replace(each, loss=""))

    def unsaved(self) -> list[Bookmark]:
        self._refresh()
        return [self._bookmarks[name] for name in self._unsaved]

    def note_saved(self) -> None:
        self._unsaved.clear()

    def _keep(self, bookmark: Bookmark, generation: Generation) -> None:
        generation.origin.bookmark, self._followed[bookmark.id] = bookmark.id, generation
        self._roots_followed.add(bookmark.root)
        self._states.pop(bookmark.id, None)
        self._put(bookmark)

    def _refresh(self) -> None:
        for name, generation in self._followed.items():
            bookmark = self._bookmarks[name]
            state = bookmark.offset, generation.read.length, generation.read_whole, generation.is_live, generation.paths
            if self._states.get(name) != state:
                self._states[name] = state
                self._put(_as_it_stands(bookmark, generation))

    def _put(self, bookmark: Bookmark) -> None:
        if self._bookmarks.get(bookmark.id) != bookmark:
            self._bookmarks[bookmark.id] = bookmark
            self._unsaved.add(bookmark.id)


def _as_it_stands(bookmark: Bookmark, generation: Generation) -> Bookmark:
    read, cutter = generation.read, generation.cutter
    path = os.path.abspath(generation.own_paths[0]) if generation.own_paths else bookmark.path
    if not cutter:
        opening, is_left_out = bookmark.opening or opening_of(read), not bookmark.offset
        return replace(bookmark, path=path, opening=opening, is_open=False, is_left_out=is_left_out)
    if not bookmark.ending or read.length >= bookmark.ending[1] or bookmark.loss:
        last_lines, lengths = last_lines_of(read)
        bookmark = replace(bookmark, opening=opening_of(read), ending=ending_of(read))
        bookmark = replace(bookmark, last_lines=last_lines, last_lengths=lengths)
    is_stored = generation.read_whole is not None and cutter.position <= bookmark.offset
    return replace(
        bookmark,
        path=path,
        header=generation.origin.header,
        file=generation.read_whole or bookmark.file,
        is_open=not is_stored or (generation.is_live and not is_rotated(path)),
        is_whole_archive=is_stored and generation.is_from_archive,
        is_left_out=False,
    )


def _logs_of(path: str) -> list[str]:
    return [os.path.join(*family) for family in families_of(os.path.abspath(path))]
