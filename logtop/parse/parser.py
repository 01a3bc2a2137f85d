"""From chunks of text to raw rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, constant
from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.dictionary import Dictionary
from aggregators.columns.keys import valid_text
from aggregators.columns.rows import Column, Rows
from logtop.formats.base import Format, Wants
from logtop.formats.detection.others import OtherFormats
from logtop.formats.detection.sample import Hints
from logtop.formats.envelopes.opening import joined_names
from logtop.formats.following import with_a_rare_proxy
from logtop.formats.mixed import FormatRecords, read_lines, with_zone
from logtop.formats.reader import Chunk
from logtop.formats.splitting.tables import TableFormat
from logtop.formats.text import Lines, cut_lines, line_starts, lines_in
from logtop.formats.values.columns import make_columns
from logtop.formats.values.names import dimension_name
from logtop.parse.batches import ChunkOutcome, RecordBatch
from logtop.sources.blocks import Block

#: How many of a job's rejected lines are kept to be shown in the dashboard, and in a report; and at what length.
REJECTS_KEPT, REJECTS_REPORTED, _REJECT_WIDTH = 200, 5, 2000
_SMALL_BLOCK = 1 << 19
#: A table that is partitioned by one of these no longer has it in its files.
_MOVED_TO_FOLDERS = ("status", "method", "host")


class Parser:
    """Reads the fields that `wants` asks for. Safe to call from several threads.

    With `locates_lines`, each row also says where its line is.
    """

    def __init__(self, hints: Hints, wants: Wants, *, locates_lines: bool = False) -> None:
        self._hints, self._wants, self._locates_lines = hints, wants, locates_lines
        self._others: dict[Format, OtherFormats] = {}

    def parse(self, chunks: Sequence[Chunk], dictionaries: Dictionaries) -> RecordBatch:
        """Splits some chunks into one batch of raw rows. The pipeline fills in the batch's positions later."""
        if len(chunks) == 1 and (batch := self._parse_columns(chunks[0], dictionaries)):
            return batch
        chunks = [replace(chunk, block=chunk.block.as_text()) if chunk.block.table else chunk for chunk in chunks]
        every, first_lines, cleaned = _lines_of(chunks)
        readings, rejected = self._read(chunks, every, first_lines)
        batch = RecordBatch(Rows.of(dictionaries, 0, {}), formats=[reading.format for reading in readings])
        batch.rows = Rows.concat([self._rows(reading, chunks, first_lines, batch) for reading in readings])
        if len(readings) > 1 and self._locates_lines:
            batch.rows = batch.rows.take(np.argsort(batch.rows["line"], kind="stable"))
        unlisted = sum(len(each.too_long) for each in cleaned) + sum(chunk.rejected_before for chunk in chunks)
        batch.rejected = len(rejected) + unlisted
        most_shown = REJECTS_KEPT if self._locates_lines else REJECTS_REPORTED
        bounds, accepted = rejected.searchsorted(first_lines).tolist(), _accepted_before(first_lines, readings).tolist()
        for place, (chunk, each) in enumerate(zip(chunks, cleaned, strict=True)):
            own, first_line = rejected[bounds[place] : bounds[place + 1]], int(first_lines[place])
            rejects: list[tuple[int, str | None]] = [(line, None) for line in each.too_long]
            texts = every.gather(own) if len(own) else None
            if len(shown := own[: max(0, most_shown - bounds[place])]):
                rejects += zip((shown - first_line).tolist(), every.gather(shown).str.head(_REJECT_WIDTH), strict=True)
            own = np.union1d(own, np.add(each.too_long, first_line)) if each.too_long else own
            line_count, records = int(first_lines[place + 1]) - first_line, accepted[place + 1] - accepted[place]
            before = _accepted_before(own, readings) - accepted[place] if len(own) else own
            batch.chunks.append(ChunkOutcome(chunk, line_count, rejects, each.is_mended, records, before, texts))
            chunk.block.memo.clear()  # the block may outlive this, and its cut lines can be far larger than its text
        return batch

    def _parse_columns(self, chunk: Chunk, dictionaries: Dictionaries) -> RecordBatch | None:
        """Reads a chunk of Parquet as columns. Gives None for any other, or if some row must be judged as text."""
        table, format = chunk.block.table, chunk.format
        if (
            not table
            or not isinstance(format, TableFormat)
            or not (records := format.split_columns(table, self._wants))
        ):
            return None
        batch = RecordBatch(Rows.of(dictionaries, 0, {}), formats=[format])
        reading = FormatRecords(format, with_zone(records))
        batch.rows = self._rows(reading, [chunk], np.array([0, table.height]), batch)
        batch.chunks.append(ChunkOutcome(chunk, table.height, [], False, table.height, records.rejected))
        return batch

    def _read(self, chunks: Sequence[Chunk], lines: pl.Series, first_lines: Ints) -> tuple[list[FormatRecords], Ints]:
        """Gives the readings and the rejected lines. Lines are numbered through all chunks."""
        by_format: dict[Format, list[int]] = {}
        for _, run in groupby(range(len(chunks)), lambda place: id(chunks[place].format)):
            places = list(run)
            by_format.setdefault(chunks[places[0]].format, []).extend(places)
        if len(by_format) == 1:
            return self._read_lines(chunks[0].format, lines)
        readings, all_rejected = [], []
        for format, places in by_format.items():
            numbers = np.concatenate([np.arange(first_lines[place], first_lines[place + 1]) for place in places])
            own, rejected = self._read_lines(format, lines.gather(numbers))
            readings += [
                FormatRecords(each.format, replace(each.records, lines=numbers[each.records.lines])) for each in own
            ]
            all_rejected.append(numbers[rejected])
        return readings, np.sort(np.concatenate(all_rejected))

    def _read_lines(self, format: Format, lines: pl.Series) -> tuple[list[FormatRecords], Ints]:
        hints = self._hints
        may_mix = "page" in format.provides and not hints.format and not hints.columns
        others = self._others.setdefault(format, OtherFormats(format, hints)) if may_mix else None
        (main, *more), rejected = read_lines(format, lines, self._wants, others)
        return [replace(main, format=with_a_rare_proxy(main.format, lines, main.records)), *more], rejected

    def _rows(self, reading: FormatRecords, chunks: Sequence[Chunk], first_lines: Ints, batch: RecordBatch) -> Rows:
        format, lines, dictionaries = reading.format, reading.records.lines, batch.rows.dictionaries
        made = make_columns(reading.records, format, dictionaries, self._wants, self._hints.dimensions)
        batch.unread += made.unread.items()
        fields, heights = made.present | format.provides, np.diff(lines.searchsorted(first_lines))
        of_chunks = _of_chunks(chunks, heights, fields, dictionaries)
        columns: dict[str, Column] = {**of_chunks, **made.columns, "line": lines}
        if "source" in of_chunks and "source" in made.columns:
            sources = dictionaries.dictionary("source")
            own = sources.decode(np.asarray(made.columns["source"]))
            columns["source"] = sources.encode(_sources(chunks, heights, own, is_logged="source" in format.provides))
        if self._locates_lines:
            numbers = np.array([chunk.block.origin.number for chunk in chunks])
            starts = np.concatenate([_starts_in(chunk.block)[:-1] + chunk.block.offset for chunk in chunks])
            columns |= {"origin": _spread(numbers, heights), "position": starts[lines]}
        batch.fields |= fields | of_chunks.keys()
        batch.by_format.append((rows := Rows.of(dictionaries, len(lines), columns), fields | of_chunks.keys()))
        return rows


def _lines_of(chunks: Sequence[Chunk]) -> tuple[pl.Series, Ints, list[Lines]]:
    """Gives the lines of all chunks, the number of each one's first and of the end, and what was cleaned in each."""
    blocks = [chunk.block.data for chunk in chunks]
    if sum(map(len, blocks)) < _SMALL_BLOCK * (len(blocks) - 1):  # small blocks are cut far faster together
        whole, offsets = cut_lines(b"".join(blocks)), np.cumsum([0, *map(len, blocks)])
        first_lines = (starts := whole.starts).searchsorted(offsets)
        is_one_to_one = len(starts) == len(whole.texts) + 1 and np.array_equal(
            starts.take(first_lines, mode="clip"), offsets
        )
        if is_one_to_one and not whole.too_long and not whole.is_mended:
            return whole.texts, first_lines, [whole] * len(blocks)
    each = [lines_in(chunk.block) for chunk in chunks]
    return (
        pl.concat([part.texts for part in each], rechunk=True),
        np.cumsum([0, *(len(part.texts) for part in each)]),
        each,
    )


def _starts_in(block: Block) -> Ints:
    return lines_in(block).starts if block.memo else line_starts(block.data)


def _accepted_before(lines: Ints, readings: Sequence[FormatRecords]) -> Ints:
    """For each of these lines, how many records come before it."""
    counts: Ints = np.sum([reading.records.lines.searchsorted(lines) for reading in readings], axis=0)
    return counts


def _of_chunks(
    chunks: Sequence[Chunk], heights: Ints, taken: set[str], dictionaries: Dictionaries
) -> dict[str, Column]:
    """The file's name, its source, and a dimension for each `key=value` folder."""
    origins = [chunk.block.origin for chunk in chunks]
    values: dict[str, list[str | None]] = {"file": [origin.name for origin in origins]}
    sources = [_given(chunk) or chunk.block.heading or chunk.block.origin.source for chunk in chunks]
    if any(sources):
        values["source"] = [source or None for source in sources]
    for place, origin in enumerate(origins):
        for key, value in origin.partitions:
            name = key.lower() if key.lower() in _MOVED_TO_FOLDERS else dimension_name(key)
            if name in taken or name != key.lower():
                name = f"partition_{key.lower()}"
            values.setdefault(name, [None] * len(origins))[place] = value or None
    return {name: _spread(_ids(keys, dictionaries.dictionary(name)), heights) for name, keys in values.items()}


def _given(chunk: Chunk) -> str:
    return chunk.block.origin.source if chunk.block.origin.is_source_given else ""


def _sources(chunks: Sequence[Chunk], heights: Ints, own: pl.Series, *, is_logged: bool) -> pl.Series:
    """A name that the user has given comes first, then the lines' `own`, and last the one that their input has.

    A log's own field named `source` may mean something else, so no other name is mixed with its values.
    """

    def column(names: Iterable[str]) -> pl.Series:
        texts = pl.Series([valid_text(name) or None for name in names], dtype=pl.String)
        return texts.gather(np.repeat(np.arange(len(chunks)), heights))

    if not is_logged and (joined := joined_names(column(chunk.block.heading for chunk in chunks), own)) is not None:
        own = joined.fill_null(column(chunk.block.origin.source for chunk in chunks))
    return column(map(_given, chunks)).fill_null(own)


def _ids(keys: list[str | None], dictionary: Dictionary) -> Ints:
    texts = tuple(key and valid_text(key) for key in keys)  # file names need not be valid UTF-8
    return dictionary.ids_of(texts) if len(texts) == 1 else dictionary.encode(pl.Series(texts, dtype=pl.String))


def _spread(values: Ints, heights: Ints) -> Ints:
    return constant(int(values[0]), int(heights[0])) if len(values) == 1 else np.repeat(values, heights)
