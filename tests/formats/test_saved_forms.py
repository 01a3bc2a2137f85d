"""A file as people really save it gives the clean file's result."""

import bz2
import gzip
import lzma

import cramjam
import pytest
from support import SAMPLES, batch, hit, table

from logtop.errors import InputError

FILES = [
    "request.dat",
    "ip-page.txt",
    "flow.dat",
    "track.log",
    "counts.tsv",
    "hits.csv",
    "common.log",
    "caddy.json",
    "iis.log",
]
WAYS = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "blank rows": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no last newline": lambda data: data.rstrip(b"\n"),
    "nul padding": lambda data: b"\0" * 5000 + data + b"\0" * 100,
}
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
}


def whole(path, *options):
    return batch(path, "--top", "0", *options)


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FILES)
def test_line_endings_and_padding(save, name, way):
    assert whole(save(WAYS[way]((SAMPLES / name).read_bytes()))) == whole(SAMPLES / name)


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize(
    ("name", "own"),
    [("request.dat", " "), ("ip-page.txt", " "), ("flow.dat", "\t"), ("counts.tsv", "\t"), ("hits.csv", ",")],
)
def test_a_spreadsheets_separators_and_title_row(save, name, own, separator):
    text = f"Traffic for March{separator}\n{separator}\n" + (SAMPLES / name).read_text().replace(own, separator)
    assert whole(save(text)) == whole(SAMPLES / name)


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize(
    "date",
    [
        "2019-05-29",
        "2019/5/29",
        "2019.05.29",
        "20190529",
        "29.05.2019",
        "29/05/2019",
        "5/29/19",
        "29-May-2019",
        "May 29, 2019",
        "2019年5月29日",
        "2019-05-29 00:00:00",
    ],
)
def test_date_spellings(save, date):
    assert whole(save((SAMPLES / "request.dat").read_text().replace("2019/05/29", date))) == whole(
        SAMPLES / "request.dat"
    )


def test_a_date_that_reads_two_ways_is_asked_about(save):
    path = save("01/02/2024 a.example/x\n")
    with pytest.raises(InputError, match=r"01/02/2024.*--date-order"):
        batch(path)
    assert table(batch(path, "--date-order", "dmy"), "day") == [("2024-02-01", 1)]
    assert table(batch(save("01/02/2024 a.example/x\n01/13/2024 a.example/x\n")), "day") == [
        ("2024-01-02", 1),
        ("2024-01-13", 1),
    ]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_other_encodings(save, encoding):
    assert table(batch(save((hit("/首页") * 2).encode(encoding)), "--encoding", encoding), "page") == [("/首页", 2)]


def test_utf16_unannounced_names_the_option(save):
    with pytest.raises(InputError, match="--encoding utf-16"):
        batch(save(hit().encode("utf-16")))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("codec", PACKERS)
def test_archives_of_several_members_whole_and_damaged(save, codec):
    member = PACKERS[codec]((SAMPLES / "common.log").read_bytes())
    assert batch(save(member * 3))["totals"]["pv"] == 120
    for damaged in (member[:-5], member + member[: len(member) // 2], member + b"??" + member[2:]):
        with pytest.raises(InputError, match=f"access.log: damaged {codec}"):
            batch(save(damaged))


@pytest.mark.thorough
@pytest.mark.parametrize("size", [(1 << 20) + 1, 20 << 20])
def test_a_line_over_the_limit_is_rejected_once(save, capsys, size):
    longest = hit(agent="x" * ((1 << 20) + 1 - len(hit(agent=""))))
    lines = batch(save(longest + "y" * size + "\n" + hit()))["lines"]
    assert (lines["counted"], lines["rejected"]) == (2, 1)
    assert "access.log:2: the line is over 1 MiB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mark", "size", "taken"),
    [
        (",", '"1,234"', '"1,500"'),
        (",", "1234.0", "1.5s"),
        (",", "1.234E+03", "0m1.5s"),
        (";", "1.234", "1.500"),
        (";", "1 234", "1499,9"),
        ("\t", "１２３４", "1500 ms"),
    ],
)
def test_number_spellings(save, mark, size, taken):
    rows = (["time", "url", "status", "bytes", "duration_ms"], ["45356.4166667", "/a", "200.0", size, taken])
    report = batch(save("".join(mark.join(row) + "\n" for row in rows)), "--by", "status")
    assert table(report, "status", "bytes", "max_ms") == [("200", 1234, 1500)]
    assert report["totals"]["first"] == "2024-03-05T10:00:00Z"


def test_a_value_that_cannot_be_read_is_unknown_and_said(save):
    report = batch(save("url,bytes,duration_ms\n/a,5,1\n/a,5,1\n/a,12.000,about 7\n"))
    assert (report["totals"]["bytes"], report["totals"]["max_ms"]) == (10, 1)
    assert [note.rpartition(" as in ")[2] for note in report["notes"]] == ["'about 7'", "'12.000'"]


def test_phones_that_a_spreadsheet_took_for_numbers(save, capsys):
    lines = (
        f"1\t{phone}\t192.0.2.1\t\t1\t2\t200\n"
        for phone in ("13800138001", "13,800,138,001", "13800138001.0", "1.38E+10")
    )
    assert table(batch(save("".join(lines))), "phone") == [("13800138001", 3)]
    assert "rounded the phone number" in capsys.readouterr().err
