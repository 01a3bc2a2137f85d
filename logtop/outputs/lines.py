"""Recovers the log's own lines for some of the rows that were parsed from them."""

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints, distinct
from logtop.formats.text import clean, line_starts, lines_of
from logtop.parse.batches import ChunkOutcome, RecordBatch


def logged_lines(batch: RecordBatch, wanted: Ints) -> bytes:
    """Returns the lines of some rows, as they were logged. `wanted` are values of the column `line`."""
    texts, first, wanted = [], 0, distinct(wanted)
    for outcome in batch.chunks:
        low, high = wanted.searchsorted([first, first + outcome.line_count])
        if low < high:
            data, is_wanted = outcome.chunk.block.as_text().data, np.zeros(outcome.line_count, np.bool_)
            is_wanted[wanted[low:high] - first] = True
            if not outcome.chunk.format.lines_stand_alone and not outcome.chunk.block.table:
                is_wanted = is_wanted[
                    _records_of(outcome, np.isin(np.arange(outcome.line_count) + first, batch.rows["line"]))
                ]
            starts, edges = line_starts(data), np.flatnonzero(np.diff(is_wanted, prepend=False, append=False))
            texts += [data[start:end] for start, end in starts[edges].reshape(-1, 2).tolist()]
        first += outcome.line_count
    return b"".join(texts)


def _records_of(outcome: ChunkOutcome, has_record: np.ndarray) -> Ints:
    """Returns, for each line, the line that its record is counted on. A record may take several lines."""
    format, own = outcome.chunk.format, np.arange(outcome.line_count)
    text = clean(outcome.chunk.block.data).text
    if format.envelope.splits_lines:  # a split line counts on its last fragment; the others unwrap to blanks
        is_fragment = (format.envelope.open(lines_of(text)).lines.fill_null("") == "").to_numpy()
        return np.minimum.accumulate(np.where(is_fragment, own[-1], own)[::-1])[::-1]
    # A row counts on its first line. If a quote is open at the end of that, the row goes on until it closes.
    lines, owners = lines_of(text), own.copy()
    is_odd = (lines.str.count_matches('"', literal=True) % 2).cast(pl.Boolean).to_numpy()
    for start in np.flatnonzero(is_odd & has_record).tolist():
        ends = np.flatnonzero((is_odd | has_record)[start + 1 : start + 200])
        if len(ends) and not has_record[end := start + 1 + int(ends[0])]:
            owners[start : end + 1] = start
    return owners
