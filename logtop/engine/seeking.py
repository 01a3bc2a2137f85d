"""Skips the text of large files that lies well outside --since and --until.

A plain file is probed: a few lines are parsed at regular offsets, and the text from one probe to the next is a
*stretch*. A compressed file cannot be probed, so it is judged by its first lines and those of the next rotation.
The first lines of every file are always read, and so are the log's earliest and latest, so that formats, sites and the
log's span are those of a whole reading.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.fields import NO_TIME
from logtop.engine.plan import SAMPLE_BYTES, Plan
from logtop.errors import InputError
from logtop.formats.base import Ambiguous, Format
from logtop.formats.following import FormatTracker
from logtop.formats.reader import ANY_KIND, Chunk, Reader
from logtop.formats.splitting.tables import TableFormat
from logtop.formats.values.names import gives
from logtop.parse.files import bytes_between, chunks_in, chunks_of
from logtop.parse.parser import Parser
from logtop.sources.blocks import BLOCK_SIZE, cut_blocks
from logtop.sources.codecs import codec_of, decompress
from logtop.sources.follow.names import is_rotated, log_of, rotation_date, rotation_number
from logtop.sources.paths import Input, is_url
from logtop.sources.schemes import source_of

_log = logging.getLogger(__name__)
#: In bytes. A smaller file is read whole. Compressed text takes about an eighth of the room.
SMALL_FILE, _COMPRESSION = 32 << 20, 8
#: In bytes: the shortest stretch, a probe, and the text that is searched for first lines or a record's start.
STRETCH, PROBE, HEAD = 1 << 20, 4 << 10, 256 << 10
#: Each probe of a remote file is a request of its own.
_MOST_PROBES, _MOST_REMOTE_PROBES = 1024, 128
#: A stretch is judged by its own two probes, and by this many more on each side.
_NEIGHBOURS = 2
#: Skipped text is this many seconds from the period, which covers a clock change, plus so many times the disorder.
_MARGIN, _TIMES_THE_DISORDER = 3600, 4


class _Head(NamedTuple):
    """The first lines of a file: their text and first chunk, and their times and offsets from UTC."""

    text: bytes
    top: Chunk
    times: Ints
    clocks: Ints


class Seeker:
    """Reads the files of one pass, in order, without the text that the plan's period does not need."""

    def __init__(self, inputs: Sequence[Input], plan: Plan) -> None:
        self._inputs, self._plan = inputs, plan
        self._first: Chunk | None = None
        # A rotation's head is asked for twice: for itself, and for the one before it.
        self._head = lru_cache(maxsize=3)(self._read_head)
        #: By file, how many of its stored bytes were skipped.
        self.skipped: dict[str, int] = {}

    def chunks_of(self, item: Input, reader: Reader, on_read: Callable[[int], None]) -> Iterator[Chunk]:
        """Yields the chunks of an input, as `files.chunks_of` does. Skipped bytes are told to `on_read` too."""
        size, told = item.size or 0, 0

        def reach(offset: int) -> None:
            nonlocal told
            on_read(max(0, offset - told))
            told = max(told, offset)

        chunks = chunks_of(item, reader, lambda more: reach(told + more))
        if size * _COMPRESSION >= SMALL_FILE and self._plan.hints.encoding == "utf-8":
            if codec_of(item.name, next(item.read(0, PROBE), b"")):
                chunks = self._old_rotation(item, reader) or chunks
            elif size >= SMALL_FILE:
                chunks = self._probed(item, reader, chunks, reach)
        for chunk in chunks:
            self._first = self._first or chunk
            yield chunk
        reach(size)

    @cached_property
    def _settled(self) -> Plan:
        """Only the first lines settle whether visits are needed, and where a comparison begins."""
        assert self._first
        return self._plan if self._plan.is_settled else self._plan.settled_by(self._first)

    def _probed(
        self, item: Input, reader: Reader, chunks: Iterator[Chunk], reach: Callable[[int], None]
    ) -> Iterator[Chunk]:
        if not (top := next(chunks, None)):
            return
        self._first, origin = self._first or top, top.block.origin
        skips = [] if self._settled.needs_every_line or top.block.heading else self._ranges_to_skip(item, top)
        if not skips or (isinstance(top.format, TableFormat) and top.format.has_header):
            # No probe shows that a header has swapped two columns, so the reader must see all of a table's text.
            for chunk in chain([top], chunks):
                start, end = chunk.block.offset, chunk.block.end
                if any(low <= start and end <= high for low, high in skips) and chunk.format == top.format:
                    origin.skipped_from = min(origin.skipped_from, start)
                    self._skip(item, start, end)
                else:
                    yield chunk
            return
        origin.skipped_from, at = skips[0][0], top.block.offset
        for start, end in [*skips, (1 << 62, 0)]:
            for block in cut_blocks(origin, bytes_between(item, at, start), offset=at):
                reach(block.end)
                if block.offset == top.block.offset:
                    before = top.lines_before
                    yield from (replace(each, lines_before=before) for each in reader.read_from(top, block))
                else:
                    yield from reader.read(block)
            if at := end:
                self._skip(item, start, end)
        yield from reader.finish(origin)
        reader.insist_on(origin, is_begun=True)

    def _ranges_to_skip(self, item: Input, top: Chunk) -> list[tuple[int, int]]:
        """Probes a plain file, and returns ranges of bytes that begin and end between records."""
        size, format = item.size or 0, top.format
        count = min(size // STRETCH, _MOST_REMOTE_PROBES if is_url(item.name) else _MOST_PROBES)
        offsets = np.linspace(top.block.offset, size - PROBE, count + 1).astype(np.int64).tolist()
        texts = [_whole_lines(item, offset, PROBE)[1] or b"\n" for offset in offsets]
        if self._changes_format(top, b"".join(texts)):
            return []
        times, probes, clocks = self._times([Chunk(replace(top.block, data=text), format) for text in texts])
        is_skipped = _stretches_to_skip(times, probes, len(texts), *self._settled.period(clocks))
        is_skipped &= np.array(offsets[:-1]) >= top.block.offset + SAMPLE_BYTES
        edges = [offsets[place] for place in np.flatnonzero(np.diff(is_skipped, prepend=False, append=False))]
        ranges = (
            (_record_start(item, start, format), _record_start(item, max(start, end - HEAD), format))
            for start, end in zip(edges[::2], edges[1::2], strict=True)
        )
        return [(start, end) for start, end in ranges if 0 < start < end]

    def _changes_format(self, top: Chunk, text: bytes) -> bool:
        """Whether the probes show a proxy, a field or an order of dates, which would hold for all later lines."""
        old, block = top.format, replace(top.block, data=text, origin=replace(top.block.origin))
        with suppress(Ambiguous):
            return any(
                (new.is_proxied, new.date_order) != (old.is_proxied, old.date_order)
                or any(map(self._settled.wants, new.provides ^ old.provides))
                for _, new in FormatTracker(self._plan.hints).follow(block, old, is_settled=True)
            )
        return True

    def _times(self, chunks: Sequence[Chunk]) -> tuple[Ints, Ints, Ints]:
        """Parses chunks. For each request with a time, returns that, its chunk's index and its offset from UTC."""
        dictionaries = Dictionaries({}, self._plan.options.transforms.rules())
        batch = Parser(self._plan.hints, lambda name: "time" in gives(name)).parse(chunks, dictionaries)
        rows = batch.rows.take(np.flatnonzero(batch.rows["time"] != NO_TIME))
        places = np.cumsum([each.line_count for each in batch.chunks]).searchsorted(rows["line"], "right")
        return rows["time"].astype(np.int64), places, rows["clock"]

    def _old_rotation(self, item: Input, reader: Reader) -> Iterator[Chunk] | None:
        """Gives only the first chunks of a compressed rotation, if all of it lies outside the period."""
        later = next((each for each in self._rotations[log_of(item.name)] if _rank(each) > _rank(item) > -inf), None)
        if not later or not (head := self._head(item)):
            return None
        if not self._first and len(head.top.block.data) < SAMPLE_BYTES:
            return None  # the site is guessed from more text than this
        self._first = self._first or head.top
        if self._settled.needs_every_line or not (next_head := self._head(later)):
            return None
        own, next_ones = head.times, next_head.times
        disorder = max(int((np.maximum.accumulate(each) - each).max()) for each in (own, next_ones))
        if not 2 * disorder < own[-1] - own[0] or own.max() > next_ones.min() + disorder:
            return None
        # Names can mislead, as those of two servers' logs do. So its size or its date must put its end as early too.
        by_size = own[0] + (own[-1] - own[0]) * (item.size or 0) / HEAD
        end = max(next_ones[0], min(by_size, _modified(item, at_least=next_ones[0] - _MARGIN)))
        (since, until), margin = self._settled.period(head.clocks), _MARGIN + _TIMES_THE_DISORDER * disorder
        if end + margin >= since and own.min() - margin < until:
            return None
        self._skip(item, HEAD, item.size or 0)
        return chunks_in(item.origin(), [head.text[: head.top.format.unfinished_from(head.text)]], reader)

    @cached_property
    def _rotations(self) -> dict[str, list[Input]]:
        """The files of each log, from the oldest to the newest by their names."""
        logs: dict[str, list[Input]] = {}
        for item in sorted(self._inputs, key=_rank):
            logs.setdefault(log_of(item.name), []).extend([item] if item.size else [])
        return logs

    def _read_head(self, item: Input) -> _Head | None:
        """Parses the lines in a file's first stored bytes. Any fault in it is reported later, when it is read."""
        stored, text = next(item.read(0, HEAD), b""), b""
        with suppress(InputError):  # an archive seems to be cut short here
            for part in decompress(item.name, iter([stored])) if codec_of(item.name, stored) != "Parquet" else ():
                if len(text := text + part) >= BLOCK_SIZE:
                    break
        text = text[: text.rfind(b"\n") + 1]
        with suppress(InputError):
            if chunks := list(chunks_in(item.origin(), [text], Reader(self._plan.hints, ANY_KIND))):
                times, _, clocks = self._times(chunks)
                return _Head(text, chunks[0], times, clocks) if len(times) else None
        return None

    def _skip(self, item: Input, start: int, end: int) -> None:
        _log.info("skipping %s from byte %d to %d, as it is outside the period", item.name, start, end)
        self.skipped[item.name] = self.skipped.get(item.name, 0) + end - start


def _stretches_to_skip(times: Ints, probes: Ints, count: int, since: float, until: float) -> Mask:
    """Marks the stretches between `count` probes that are in order and well outside the period.

    `probes` says which probe each of the `times` is from.
    """
    sizes = np.bincount(probes, minlength=count)
    if np.count_nonzero(sizes) <= 2 * _NEIGHBOURS + 2:
        return np.zeros(count - 1, np.bool_)
    times, starts, has_times = times[np.lexsort((times, probes))], np.cumsum(sizes) - sizes, sizes > 0
    low, middle, high = (times[(starts + place)[has_times]] for place in (0, sizes // 2, sizes - 1))
    # Where two logs are joined, each probe is still close to one of its neighbours. A late line is close to neither.
    before, after = middle[:-2], middle[2:]
    excess = np.maximum(high[1:-1] - np.maximum(before, after), np.minimum(before, after) - low[1:-1])
    disorder = max(0, int(excess.max()))
    margin, tolerance = _MARGIN + _TIMES_THE_DISORDER * disorder, min(disorder, _MARGIN)

    def around(values: Ints) -> np.ndarray:
        """A row of nearby probes for each stretch. One with no time is NaN, and so fails every test."""
        padded = np.full(count + 2 * _NEIGHBOURS, np.nan)
        padded[_NEIGHBOURS:-_NEIGHBOURS][has_times] = values
        return sliding_window_view(padded, 2 * _NEIGHBOURS + 2)

    steps, earliest, latest = np.diff(around(middle)), around(low).min(axis=1), around(high).max(axis=1)
    is_in_order = (steps >= -tolerance).all(axis=1) | (steps <= tolerance).all(axis=1)
    is_outside = (latest + margin < since) | (earliest - margin >= until)
    is_at_an_end = (earliest - tolerance <= low.min()) | (latest + tolerance >= high.max())
    is_skipped: Mask = is_in_order & is_outside & ~is_at_an_end & (is_in_order.mean() > 0.5)
    return is_skipped


def _whole_lines(item: Input, offset: int, size: int) -> tuple[int, bytes]:
    """Returns the whole lines within some bytes of a file, after the offset at which they begin."""
    data = next(item.read(offset, size), b"")
    start = data.find(b"\n") + 1
    return offset + start, data[start : data.rfind(b"\n") + 1]


def _record_start(item: Input, offset: int, format: Format) -> int:
    """Finds where some record begins, a little after `offset`. Returns 0 if that cannot be told."""
    start, text = _whole_lines(item, offset, HEAD)
    return start + cut if text and (cut := format.unfinished_from(text)) else 0


def _rank(item: Input) -> float:
    """Ascends from a log's oldest rotation to its live file. It is -inf for a name that tells nothing."""
    if not is_rotated(item.name):
        return inf
    return rotation_date(item.name) or (-inf if (number := rotation_number(item.name)) is None else -number)


def _modified(item: Input, at_least: int) -> float:
    """The Unix time at which a file was last written, or inf if that is too early to be believed."""
    with suppress(OSError):
        if (modified := source_of(item.name).stat(item.name).modified / 1e9) >= at_least:
            return modified
    return inf
