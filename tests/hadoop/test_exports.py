"""Folders as Hadoop writes them."""

import gzip
import os
import zlib

import cramjam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLES, batch, hit, table

from logtop.errors import InputError
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.hadoop.spark.splits import plan_tasks
from logtop.sources.listing import list_inputs

TEXT = (SAMPLES / "common.log").read_bytes()


def framed(compress):
    """Two blocks, of several chunks each."""

    def block(text):
        chunks = [bytes(compress(text[start : start + 700])) for start in range(0, len(text), 700)]
        return len(text).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)

    return lambda text: block(text[:1500]) + block(text[1500:])


CODECS = {
    "deflate": zlib.compress,
    "snappy": framed(cramjam.snappy.compress_raw),
    "lz4": framed(lambda text: cramjam.lz4.compress_block(text, store_size=False)),
}


@pytest.mark.parametrize("codec", CODECS)
def test_hadoops_codecs(save, codec):
    part = save(CODECS[codec](TEXT), f"part-00000.{codec}")
    save(CODECS[codec](b""), f"part-00001.{codec}")
    assert batch(part.parent) == batch(SAMPLES / "common.log")
    part.write_bytes(part.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"part-00000.{codec}: damaged"):
        batch(part.parent)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:2048],
        lambda text: text[:-1],
        lambda text: text.replace(b"200", b"500", 1),
        lambda text: text[:-3] + b"00\n",
    ],
)
def test_side_files_show_damage_in_plain_parts(save, damage):
    sums = b"".join(zlib.crc32(TEXT[start : start + 512]).to_bytes(4) for start in range(0, len(TEXT), 512))
    save(b"crc\0" + (512).to_bytes(4) + sums, ".part-00000.crc")
    item = list_inputs([str(save(TEXT, "part-00000"))]).inputs[0]
    assert [b"".join(item.read(offset, 300)) for offset in (0, 700, 2999)] == [TEXT, TEXT[700:], TEXT[2999:]]
    with pytest.raises(InputError, match="part-00000: it does not match"):
        batch(save(damage(TEXT), "part-00000"))


def test_partitions_and_names_that_are_not_data(save, tmp_path, capsys):
    save(hit() * 2, "dt=2024-03-05/hour=10/part-r-00000")
    save(hit(), "dt=a%3Ab/000000_0")
    save(hit(), "dt=__HIVE_DEFAULT_PARTITION__/part-00000")
    for name in ("_temporary/0/part-00000", ".staging/x", "dt=a%3Ab/more._COPYING_"):
        save(hit(), name)
    report = batch(tmp_path, "--by", "dt,partition_hour")
    assert table(report, "dt") == [("2024-03-05", 2), ("a:b", 1), (None, 1)]
    assert ("10", 2) in table(report, "partition_hour")
    assert "its job has not finished" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("head", "kind"), [(b"SEQ\x06\x19org", "SequenceFile"), (b"ORC\x0a\x06\x00", "ORC"), (b"PAR1\x15\x04", "Parquet")]
)
def test_containers_are_errors_even_in_a_folder(save, tmp_path, head, kind):
    save(hit())
    save(head + b"\x01\x02\n", "data.bin")
    with pytest.raises(InputError, match=f"data.bin: .*{kind}"):
        batch(tmp_path)


def test_a_stray_file_is_skipped_but_a_part_is_not(save, tmp_path):
    save(hit())
    notes = save("Copied from the old server\n", "notes.txt")
    assert [entry["file"] for entry in batch(tmp_path)["skipped"]] == [str(notes)]
    notes.rename(tmp_path / "part-00007")
    with pytest.raises(InputError, match="part-00007"):
        batch(tmp_path)


def test_many_small_parts_keep_their_own_formats_and_names(save, tmp_path):
    for number in range(40):
        text = hit() if number % 10 < 9 else '{"path": "/json", "status": 200}\n'
        save(gzip.compress(text.encode()), f"part-{number:05}.gz")
    report = batch(tmp_path, "--by", "page,file", "--top", "0")
    assert (table(report, "page"), len(table(report, "file"))) == ([("/a", 36), ("/json", 4)], 40)


def test_a_file_is_read_once_however_it_is_reached(save, tmp_path):
    path = save(hit(), "a[1].log")
    os.symlink(tmp_path, tmp_path / "loop")
    assert batch(path, tmp_path, tmp_path / "*.log")["totals"]["pv"] == 1


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["\n", "\r\n", "\r", "\n\n"]), min_size=1, max_size=6), st.integers(7, 60))
def test_every_line_is_in_exactly_one_split(tmp_path_factory, endings, split_size):
    path = tmp_path_factory.mktemp("split") / "hits.csv"
    rows = "".join(f"/{number},200{ending}" for number, ending in enumerate(endings))
    path.write_bytes(f"url,status\n{rows}".encode())
    splits = [split for task in plan_tasks(list_inputs([str(path)]).inputs, split_size, Hints()) for split in task]
    assert (
        b"".join(chunk.block.data for split in splits for chunk in split.chunks(Reader(Hints()))).split()
        == rows.encode().split()
    )
