from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate

import pytest
from examples import EXAMPLES
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import SAMPLES, batch, hit

from aggregators.query.reduction import Reduction, map_rows
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.stats import IngestStats
from logtop.errors import InputError
from logtop.formats.detection.detect import detect
from logtop.formats.detection.sample import Hints
from logtop.formats.following import opened
from logtop.formats.reader import Chunk, Reader
from logtop.formats.text import clean
from logtop.parse.parser import Parser
from logtop.parse.pipeline import Pipeline
from logtop.sources.blocks import LineCutter, Origin, cut_blocks

TEXTS = {name: text.encode() for name, (text, _) in EXAMPLES.items()}
TEXTS |= {
    name: b"".join((SAMPLES / name).read_bytes().splitlines(True)[:2])
    for name in ("request.dat", "ip-page.txt", "flow.dat", "track.log", "counts.tsv", "words.txt")
}
TRICKY = st.sampled_from(
    [
        b'"',
        b'\\"',
        b"\\",
        b" ",
        b"\t",
        b",",
        b"[",
        b"]",
        b"-",
        b"\r",
        b"\n",
        b"\0",
        b"\xff",
        "é٣".encode(),
        b"x^",
        b"9" * 25,
        b"{",
        b"?",
        b":",
        b"",
    ]
)


@st.composite
def mangled(draw, line):
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(line)))
        line = (
            line[:start]
            + draw(TRICKY | st.binary(max_size=6))
            + line[start + draw(st.sampled_from([0, 0, 1, 4, 500])) :]
        )
    return line


def block_like(name):
    return st.lists(mangled(TEXTS[name].splitlines()[-1]) | st.binary(max_size=40), min_size=8, max_size=25).map(
        b"\n".join
    )


POOL = ThreadPoolExecutor(1)


def format_of(name):
    return detect(TEXTS[name], Hints("words" if name == "words.txt" else None)).format


@pytest.mark.thorough
@pytest.mark.parametrize("name", TEXTS)
@settings(max_examples=10)
@given(data=st.data())
def test_no_bytes_crash_a_format_or_go_unaccounted(name, data):
    text, found = data.draw(block_like(name)), format_of(name)
    plan = Plan(Options(), 10, is_open_ended=True)
    reduction, stats = Reduction(plan.options.dictionaries()), IngestStats()
    parser, pipeline = Parser(Hints(), plan.wants, locates_lines=True), Pipeline(POOL)
    chunks = [Chunk(block, found) for block in cut_blocks(Origin("fuzz"), [text])]
    record_batches = pipeline.feed(chunks, lambda job: (parser.parse(job, reduction.dictionaries), None))
    for record_batch, _ in [*record_batches, *pipeline.drain()]:
        stats.add(record_batch, plan.select(record_batch))
        query = plan.query(stats.ingest_report(plan.options, reduction.dictionaries.derivations, (), None).schema)
        reduction.merge(map_rows(query.aggregators(), record_batch.rows))
        snapshot = reduction.snapshot(replace(query, tables=tuple(replace(table, top=0) for table in query.tables)))
        if "pv" in snapshot.totals:
            assert {ranking.rows["pv"].sum() for ranking in snapshot.rankings} == {stats.lines.counted}
    assert all(reject.reason for reject in stats.first_rejects)
    lines = clean(text + b"\n")[0].decode().split("\n")
    inner = opened(found, clean(text + b"\n")[0]).decode().split("\n")  # an envelope around nothing is a blank line
    sure_to_be_read = [
        line for line in inner if any(char.isalnum() for char in line) and not line.startswith(("#", '"#'))
    ]
    # In a table, a quoted cell may go on over several lines, which are then one record.
    joined = sum(quotes % 2 for quotes in accumulate(line.count('"') for line in lines)) if name == "csv" else 0
    assert len(sure_to_be_read) - joined <= stats.lines.read <= sum(map(bool, lines))


@pytest.mark.thorough
@settings(max_examples=60)
@given(st.sampled_from(list(TEXTS)).flatmap(lambda name: mangled(TEXTS[name])) | st.binary(max_size=200))
@example(b"#Fields: d\n2024-03-05 10:00:00 192.0.2.7 /a 404\n")
def test_detection_gives_a_format_or_a_reason(text):
    reader, origin = Reader(Hints()), Origin("fuzz")
    try:
        chunks = [chunk for block in cut_blocks(origin, [text]) for chunk in reader.read(block)]
    except InputError as error:
        assert str(error).startswith("fuzz: ")
    else:
        assert not (chunks and origin in reader.refusals)


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r", b"\0", "é".encode()[:1], "é".encode()[1:]])).map(b"".join)
    )
)
def test_lines_are_the_same_however_the_bytes_arrive(chunks):
    cutter, whole = LineCutter(Origin("x")), b"".join(chunks)
    blocks = [block for chunk in chunks for block in cutter.feed(chunk)] + cutter.finish()
    assert [line for block in blocks for line in clean(block.data)[0].split()] == clean(whole)[0].split()
    if b"\0" not in whole:
        assert all(whole[block.offset :].startswith(block.data[:-1]) for block in blocks)
        assert sum(clean(block.data)[0].count(b"\n") for block in blocks) == len(whole.splitlines())


def test_cut_lines_with_a_thousand_spaces_are_no_layout(save):
    cut = '192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET /a' + " b" * 1000 + "\n"
    report = batch(save(hit() * 2000 + (hit() + cut) * 200))
    assert (report["totals"]["pv"], report["lines"]["rejected"]) == (2200, 200)
