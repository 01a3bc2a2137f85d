"""The other kernels against plain Python, with their buffers set against unreadable pages."""

import io
import json
import random
import re
from datetime import UTC, datetime
from functools import partial
from itertools import product

import numpy as np
import polars as pl
import pytest
from examples import EXAMPLES
from guarded import guarded_array, guarded_column, mangled

from aggregators.columns.dictionary import Dictionary
from aggregators.columns.fields import MILLISECOND
from logtop.formats import objects, text
from logtop.formats.envelopes.run_together import count_methods
from logtop.formats.splitting.cells import Cells, trimmed
from logtop.formats.values import times
from logtop.formats.values.shapes import METHOD
from logtop.native import arrow
from logtop.native.library import call
from logtop.native.records import Outcome, Row

pytestmark = pytest.mark.usefixtures("guards")
SEEDS = pytest.mark.parametrize("seed", range(12))
BYTES = [b"a", b"line " * 4, b"\n", b"\n", b"\r", b"\r\n", b"\t", "é".encode(), "中😀".encode()]
ODD_BYTES = [
    b"\0",
    b"\x1b[0m",
    text.BOM,
    b"\xff",
    b"\xc3",
    b"\xc0\x80",
    b"\xed\xa0\x80",
    b"\xf4\x90\x80\x80",
    b"\xe0\x80\x80",
]


@SEEDS
@pytest.mark.quick_cases(2)
def test_lines_are_cut_as_cleaning_and_splitting_would(seed):
    chance = random.Random(seed)
    for _ in range(300):
        data = b"".join(chance.choices(BYTES * 10 + ODD_BYTES, k=chance.randint(0, 20))) + chance.choice([b"\n", b"\r"])
        assert text.lines_of(data).to_list() == text.clean(data).text.decode().split("\n")[:-1]
        cut = guarded_array(size := chance.randint(1, len(data)), np.uint8)
        cut[:] = list(data[:size])
        count = call("find_line_ends", cut, size, guarded_array(2, np.int64), 2)
        assert max(count, ~count) == len(re.findall(rb"\r\n|\r|\n", data[:size]))
        assert (count >= 0) == (
            data[:size].decode(errors="ignore").encode() == data[:size]
            and not re.search(rb"\0|\x1b|\xef\xbb\xbf", data[:size])
        )


def expected_cells(line, separator, options):
    mark, pad = re.escape(separator), "" if separator == " " else " *"
    inside = f'[^"{mark}]' if separator < " " else '[^"]'
    quoted = f'{pad}"((?:{inside}|"")*+)"{pad}' if options & Row.MAY_QUOTE else "(?!)()"
    cells = re.findall(f"(?:{quoted}|([^{mark}]*)){mark}", line + separator)
    return [inner.replace('""', '"') or bare for inner, bare in cells]


@SEEDS
@pytest.mark.quick_cases(4)
def test_cells_are_cut_as_a_regex_cuts_them(seed):
    chance, separator = random.Random(seed), ",\t ;"[seed % 4]
    options = chance.choice([0, Row.MAY_QUOTE, Row.MAY_QUOTE | Row.TRIMS, Row.MAY_QUOTE | Row.TRIMS])
    cells = [
        "",
        "a",
        '"a"',
        f'"a long enough cell{separator} and ""more"""',
        ' "b" ',
        " a bare cell of some length\xa0",
        '""',
    ]
    lines = mangled([separator.join(chance.choices(cells, k=chance.randint(1, 6))) for _ in range(30)], chance, 600)
    found = Cells.of(guarded_column(lines), separator, (3, 0, 1), options)
    for line, count, *row in zip(lines, found.counts, *found.columns, strict=True):
        expected = expected_cells(line, separator, options)
        padded = [(cell.strip(" \xa0" if options & Row.TRIMS else "") if cell else None) for cell in expected] + [
            None
        ] * 4
        assert (count, row) == (len(expected), [padded[3], padded[0], padded[1]]), line


def test_a_column_is_trimmed_and_its_line_breaks_are_noticed():
    texts = mangled(["", " a ", "\xa0 a text that is long enough to be in a buffer  "], random.Random(1), 300)
    texts = [text.replace("\t", "") for text in texts]
    cells, has_controls = trimmed(guarded_column(texts))
    assert (cells.to_list(), has_controls) == ([text.strip(" \xa0") if text else None for text in texts], False)
    for size, control in product(range(40), "\0\n\r"):
        assert trimmed(guarded_column(["a" * size + control]))[1]


def random_json(chance, depth=0):
    if depth and (depth > 3 or chance.random() < 0.6):
        return chance.choice(
            [None, True, False, 0, -12.5e20, 7, "", "x", 'a "long" enough\n\\ é😀 text', ["a", "b\t"], []]
        )
    if depth and chance.random() < 0.2:
        return [random_json(chance, depth + 1) for _ in range(chance.randint(0, 3))]
    return {key: random_json(chance, depth + 1) for key in chance.sample(["a", "b", "é", "a long enough key", "z"], 3)}


def loaded(line):
    """Gives a line's object, with its numbers as bytes. Raises ValueError unless it is one."""

    def refuse(word):
        raise ValueError(word)

    numbers = {"parse_int": str.encode, "parse_float": str.encode, "parse_constant": refuse}
    record = json.loads(line, strict=False, object_pairs_hook=lambda pairs: dict(pairs[::-1]), **numbers)
    return record if isinstance(record, dict) else refuse(line)


@SEEDS
@pytest.mark.quick_cases(3)
def test_json_is_read_as_python_reads_it(seed):
    chance, paths = random.Random(seed), [("a",), ("b", "a long enough key"), ("b", "é", "a"), ("é",)]
    styles = (
        {"ensure_ascii": chance.random() < 0.5, "separators": chance.choice([",:", (" , ", "\t: ")])} for _ in range(60)
    )
    lines = [
        *mangled([json.dumps(random_json(chance), **style) for style in styles], chance, 600),
        "[" * 999,
        '{"a":' * 9999,
        '{"a":"first","a":null,"é":[],"é":"second"}',
        '{"z":' + "[" * 200 + "]" * 200 + ',"a":"\\ud83d"}',
    ]
    table = objects._key_table(tuple((path, path == ("é",)) for path in paths))
    outcomes, columns = objects._scan(guarded_column(lines), table)
    for line, outcome, *row in zip(lines, outcomes, *columns, strict=True):
        try:
            record = loaded(line)
        except (ValueError, RecursionError):
            assert (outcome, row) == (Outcome.INVALID, [None] * 4), line
            continue
        assert outcome != Outcome.INVALID, line
        for path, found in zip(paths, row, strict=True):
            value = record
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, dict | list) and path == ("é",):
                assert found is None, line
            elif isinstance(value, list) and value and all(isinstance(each, str) for each in value):
                assert found == ", ".join(value).encode(errors="replace").decode(), line
            elif isinstance(value, str | None):
                assert found == (value and value.encode(errors="replace").decode()), line
            else:
                assert loaded(f'{{"value":{found}}}') == {"value": value}, line


@SEEDS
@pytest.mark.quick_cases(2)
def test_times_are_read_as_the_slow_reader_reads_them(seed, monkeypatch):
    chance, stamps = random.Random(seed), []
    for layout in ("%d/%b/%Y:%H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S"):
        for _ in range(20):
            moment = datetime.fromtimestamp(chance.randint(0, 2**32), UTC).strftime(layout)
            stamps += [moment + chance.choice(["", ".5", ",123456"]) + zone for zone in ("", "Z", " +0530", "-08:00")]
    stamps = sorted(
        mangled([*stamps, "2023-02-29T10:00:00", "2024-02-29T24:00:00", "31/Apr/2024:10:00:00"], chance, 800)
    )
    found = times.parse_times(guarded_column(stamps), None, UTC)
    for stamp, time, clock in zip(stamps, found["time"], found["clock"], strict=True):
        reading, offset = times._read_one(stamp.strip(), None)
        if times.EARLIEST <= reading < times.LATEST:
            assert (int(time) + int(clock), clock) == (reading, 0 if offset == times._NO_ZONE else offset), stamp
        else:
            assert time == 0 or re.fullmatch(r"[0-9.]+", stamp), stamp


def test_unix_times_and_milliseconds_are_read_in_every_unit():
    stamps = {
        "1709632800": 0,
        "1709632800.5": 500,
        "1709632800012": 12,
        "1709632800012345": 12,
        "1709632800987654321": 987,
        "2024-03-05T10:00:00.25Z": 250,
        "05/Mar/2024:10:00:00.123456": 123,
        "Tue Mar 05 10:00:00.042 2024": 42,
    }
    found = times.parse_times(guarded_column([*stamps, "17096328000", "1709632800x", ""]), None, UTC)
    assert found["time"].tolist() == [1709632800] * len(stamps) + [0] * 3
    assert found[MILLISECOND].tolist() == [*stamps.values(), 0, 0, 0]


def test_methods_are_counted_wherever_they_stand():
    lines = mangled(
        [line for each, _ in EXAMPLES.values() for line in each.splitlines()] + ["GET PUT "], random.Random(1), 900
    )
    expected = [len(re.findall(f'{METHOD}[ \t"|]', line)) > 1 for line in lines]
    found = count_methods(guarded_column(lines)) > 1
    assert found[expected].all()
    assert 20 < sum(expected) <= found.sum() < 2 * sum(expected)


def test_keys_of_every_length_get_their_own_ids():
    keys = [("a" * size)[:place] + "b" + ("a" * size)[place:] for size in range(50) for place in range(size + 1)] + [""]
    dictionary = Dictionary()
    ids = dictionary.encode(guarded_column(keys * 2))
    assert ids.tolist() == [*range(1, len(keys) + 1)] * 2
    assert dictionary.decode(ids).to_list() == keys * 2
    with pytest.raises(IndexError):
        dictionary.decode(np.array([len(keys) + 1]))


def test_a_column_outlives_its_block_and_is_freed_after_its_last_use():
    kept = text.lines_of(b"a line that is not inline\n" * 3).gather([2])
    held = len(arrow._lent)
    for _ in range(50):
        text.lines_of(b"another line that is not inline\n" * 3)
    assert kept.to_list() == ["a line that is not inline"]
    assert len(arrow._lent) <= held + 1


def test_stages_are_added_up_as_a_regex_finds_them():
    usual = ["0.005", "12", "-", "-1", "0.1, 0.25 : 3.0", "0.000 1.500 0.001", "-1 -1 -1", "-, 0.123456789012", "1 234"]
    texts = mangled(usual, random.Random(1), 2000)
    column, sums = arrow.Texts(guarded_column(texts)), guarded_array(len(texts))
    call("add_stages", column.record, sums)
    for stages, found in zip(texts, sums, strict=True):
        if not re.fullmatch(r"(-|-?[0-9]+(\.[0-9]+)?)((, | : | )(-|-?[0-9]+\.[0-9]+|-0*1))*", stages):
            assert np.isnan(found), stages
        elif not re.search("[0-9]{9}(?<!0.123456789)", stages):
            numbers = list(map(float, re.findall(r"-?[0-9.]+", stages)))
            assert found == pytest.approx(sum(numbers) if min(numbers, default=-1) >= 0 else -1, abs=1e-8), stages


def test_columns_from_every_kind_of_file_are_read_where_their_text_is():
    frame = pl.DataFrame({"text": [None if row % 7 == 0 else "x" * (row % 30) + str(row % 50) for row in range(5000)]})
    oldest = partial(pl.DataFrame.write_ipc, compat_level=pl.CompatLevel.oldest())
    writers = {oldest: pl.read_ipc, pl.DataFrame.write_ipc: pl.read_ipc, pl.DataFrame.write_parquet: pl.read_parquet}
    for write, read in (writers | {pl.DataFrame.write_csv: pl.read_csv}).items():
        write(frame, file := io.BytesIO())
        dictionary, column = Dictionary(), read(file.getvalue()).to_series()[1003:]
        assert dictionary.decode(dictionary.encode(column)).to_list() == frame["text"][1003:].to_list()
