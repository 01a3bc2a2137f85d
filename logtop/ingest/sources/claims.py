"""Which of the files on disk holds each of a store's texts now."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from logtop.errors import InputError
from logtop.ingest.sources.bookmarks import TELLING_LENGTH, Bookmark, Fit, checksum_of, is_varied, new_id, opening_of
from logtop.ingest.sources.follow.fingerprint import Fingerprint
from logtop.ingest.sources.follow.handle import Handle
from logtop.ingest.sources.follow.names import earlier_names
from logtop.ingest.sources.follow.registry import families_of
from logtop.ingest.sources.paths import is_hadoop_part

#: The key of the texts that may have had no whole line yet to be found by.
_UNFINISHED = object()


@dataclass(frozen=True)
class Claim:
    """A file's case for being the one that holds a bookmark's text."""

    bookmark: Bookmark
    fit: Fit
    #: It is the same log or a rotation of it, and not a copy under another name.
    is_kin: bool
    #: The file must be a copy of the text, even if another has the better claim.
    is_sure: bool
    #: Of two claims, the greater wins.
    strength: tuple[int, ...]


class Index:
    """Bookmarks, by what a file must share with one to be compared with it."""

    def __init__(self, bookmarks: Iterable[Bookmark]) -> None:
        self._by_key: defaultdict[object, list[Bookmark]] = defaultdict(list)
        for each in filter(lambda bookmark: bookmark.opening, bookmarks):
            first_line = each.opening[0] if len(each.opening) > 1 else _UNFINISHED
            for key in (each.path, each.file) if is_hadoop_part(each.path) else (first_line,):
                self._by_key[key].append(each)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def like(
        self, path: str, file: tuple[int, int, int] | None, beginning: Fingerprint
    ) -> Iterator[tuple[Bookmark, int]]:
        """Those that begin as this file does, each with how many bytes are known to agree.

        A Hadoop part is never another's copy, so it is known only at its own path, or as the very same file.
        """
        keys = (path, file) if is_hadoop_part(path) else (_UNFINISHED, *opening_of(beginning)[:1])
        for bookmark in {each.id: each for key in keys for each in self._by_key.get(key, ())}.values():
            if agreed := bookmark.agreed_length(beginning):
                yield bookmark, agreed


def claims_of(handle: Handle, index: Index) -> Generator[None, None, list[Claim]]:
    """Yields after each stretch of work."""
    path, file, beginning = os.path.abspath(handle.path), handle.identity(), handle.beginning()
    alike, is_archive = dict(index.like(path, file, beginning)), handle.is_archive
    fits = {each: Fit.WHOLE for each in alike if each.is_whole_archive and each.file == file}
    fits = fits or (yield from _fits(handle, list(alike)))
    claims = []
    for bookmark, fit in fits.items():
        is_same_file, is_kin = bookmark.file[0] == file[0], _is_rotation_of(path, bookmark)
        if _may_hold(path, bookmark, fit, agreed := beginning.head[: alike[bookmark]], is_kin=is_kin):
            strength = (is_kin, fit, is_same_file, path == bookmark.path, not is_archive, bookmark.offset)
            # After a rotation the new file is new, whatever it holds.
            is_sure = is_varied(agreed) and not is_hadoop_part(path) and (is_rotated(path) or not is_kin)
            is_moved = is_same_file and not os.path.exists(bookmark.path)
            claims.append(Claim(bookmark, fit, is_kin or is_moved, is_sure, strength))
    return claims


def _fits(handle: Handle, bookmarks: list[Bookmark]) -> Generator[None, None, dict[Bookmark, Fit]]:
    """For bookmarks whose openings the file is known to share."""
    if not handle.is_archive:
        size = handle.signature()[0]
        return {
            each: each.fit(size, lambda start, end: os.pread(handle.descriptor, end - start, start))
            for each in bookmarks
        }
    stretches, length = {each.ending[:2]: b"" for each in bookmarks if each.ending}, 0
    with suppress(InputError):  # what can be read of a damaged archive must not count again either
        for chunk in handle.text() if stretches else ():
            for start, end in stretches:
                stretches[start, end] += chunk[max(0, start - length) : max(0, end - length)]
            if (length := length + len(chunk)) >= max(end for _, end in stretches):
                break
            yield
    return {each: each.fit(length, lambda start, end: stretches[start, end]) for each in bookmarks}


def claim_after_an_edit(handle: Handle, bookmark: Bookmark) -> Generator[None, None, Claim | None]:
    """For a log that has had lines cut out, as by `sed -i` or `tail`: the last ones read may now be anywhere in it."""
    if not bookmark.last_lines or handle.is_archive:
        return None
    (start, end, checksum), lengths = bookmark.last_lines, bookmark.last_lengths
    line_ends, position = np.zeros(1, np.int64), 0
    for chunk in handle.text():
        new_ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n")) + position + 1
        line_ends, position = np.concatenate([line_ends[-len(lengths) :], new_ends]), position + len(chunk)
        if len(line_ends) > len(lengths):
            is_like = (sliding_window_view(np.diff(line_ends), len(lengths)) == lengths).all(axis=1)
            for place in line_ends[: len(is_like)][is_like].tolist():
                if checksum_of(os.pread(handle.descriptor, end - start, place)) == checksum:
                    moved = replace(bookmark, offset=max(0, bookmark.offset + place - start), root=new_id())
                    moved = replace(moved, opening=opening_of(handle.beginning()), ending=None)
                    return Claim(moved, Fit.WHOLE, is_kin=True, is_sure=True, strength=())
        yield
    return None


def is_rotated(path: str) -> bool:
    return bool(earlier_names(os.path.basename(path)))


def _is_rotation_of(path: str, bookmark: Bookmark) -> bool:
    homes = {(home, name) for folder, name in families_of(path) for home in (folder, os.path.dirname(folder))}
    return path == bookmark.path or not homes.isdisjoint(families_of(bookmark.log))


def _may_hold(path: str, bookmark: Bookmark, fit: Fit, agreed: bytes, *, is_kin: bool) -> bool:
    is_long = len(agreed) >= TELLING_LENGTH
    if is_long and is_varied(agreed):
        return True
    if not is_kin:
        is_moved = fit is Fit.WHOLE and (is_long or not os.path.exists(bookmark.path))
        return is_moved or (fit is not Fit.CHANGED and is_varied(agreed))
    if is_rotated(path):  # copytruncate's copy lacks what was written while it was being made
        return fit in (Fit.WHOLE, Fit.SHORTER)
    return fit is Fit.WHOLE and not is_rotated(bookmark.path)  # a rotation does not become the live log again
