import numpy as np
import polars as pl

from aggregators.columns.dictionaries import Dictionaries
from aggregators.columns.rows import Rows
from logtop.store.row_buffer import Budget, RowBuffer


def test_text_is_the_first_to_leave_memory_and_every_row_can_still_be_read(tmp_path):
    dictionaries, height = Dictionaries({}), 140_000
    ids = pl.Series(np.random.default_rng(1).integers(0, 2**62, 4 * height)).cast(pl.String)
    buffer = RowBuffer(dictionaries, Budget(folder=str(tmp_path)))
    for start in range(0, len(ids), height):
        columns = {"bytes": np.arange(start, start + height), "request_id": ids[start : start + height]}
        buffer.append(Rows.of(dictionaries, height, columns))
    for size, kept in ((buffer.size, buffer.size), (5 * len(ids), 4 * len(ids)), (0, 0)):
        assert buffer.spill_down_to(size)
        rows = Rows.concat([segment.rows() for segment in buffer.segments])
        assert rows["bytes"].tolist() == list(range(len(ids)))
        assert rows.text("request_id").equals(ids)
        assert buffer.size == kept
