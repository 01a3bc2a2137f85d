"""A log's own column is a number in an export only if all its values are, which shows only at the end."""

import io
import json

import polars as pl
import pytest

from logtop.outputs.rows import write_frames


def frames_of(values):
    return (
        pl.DataFrame({"page": [f"/{place}"], "own": pl.Series([each], dtype=pl.String)})
        for place, each in enumerate(values)
    )


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (["1", "2", None], [1, 2, None]),
        (["1", "2.50"], [1.0, 2.5]),
        ([None, None, "7"], [None, None, 7]),
        (["1.50", "2", "01234", "3"], ["1.50", "2", "01234", "3"]),
        (["1.1", "2", "1.10"], ["1.1", "2", "1.10"]),
        ([None, "a", "1"], [None, "a", "1"]),
        ([None, None], [None, None]),
    ],
)
def test_a_late_value_decides_the_type(values, wanted):
    rows = [{"page": f"/{place}", "own": each} for place, each in enumerate(wanted)]
    for form in ("parquet", "json"):
        file = io.BytesIO()
        assert write_frames(frames_of(values), form, file, lambda: 0) == len(values)
        data = file.getvalue()
        found = pl.read_parquet(data).to_dicts() if form == "parquet" else list(map(json.loads, data.splitlines()))
        assert repr(found) == repr(rows)


def test_json_does_not_wait_for_a_column_that_is_empty():
    file, written = io.BytesIO(), []
    frames = (written.append(file.getvalue().count(b"\n")) or frame for frame in frames_of([None] * 3))
    write_frames(frames, "json", file, lambda: 0)
    assert written == [0, 1, 2]
