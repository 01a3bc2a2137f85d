"""A batch's position is exact: reading on from it gives every other line, and none twice."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import hit

from logtop.engine.options import Options
from logtop.formats.base import everything
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.parse.parser import Parser
from logtop.parse.pipeline import Pipeline
from logtop.sources.blocks import Origin, cut_blocks

POOL = ThreadPoolExecutor(2)
ENDINGS = st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n\0\0", "\0\n", "\nnot a request\n"])


def batches_of(text, step, offset=0):
    """One batch for each block."""
    reader, origin, dictionaries = Reader(Hints("combined"), is_patient=True), Origin("log"), Options().dictionaries()
    parser, pipeline = Parser(reader.hints, everything), Pipeline(POOL)
    reads = (text[start : start + step] for start in range(offset, len(text), step))
    for block in cut_blocks(origin, reads, offset=offset):
        fed = pipeline.feed(reader.read(block), lambda job: (parser.parse(job, dictionaries), None))
        for record_batch, _ in [*fed, *pipeline.drain()]:
            yield record_batch.rows.text("page").to_list(), record_batch.positions[origin]


@pytest.mark.thorough
@settings(max_examples=25)
@given(st.lists(ENDINGS, min_size=1, max_size=6), st.integers(20, 400))
def test_reading_on_from_any_position(endings, step):
    text = "".join(hit(page=f"/{number}").rstrip() + ending for number, ending in enumerate(endings)).encode()
    seen = []
    for pages, position in batches_of(text, step):
        seen += pages
        rest = [page for pages, _ in batches_of(text, 10**6, position.offset) for page in pages]
        assert seen + rest == [f"/{number}" for number in range(len(endings))]
        assert text[position.offset - 1] in b"\r\n"
        assert position.lines == len(text[: position.offset].splitlines())
    assert len(seen) == len(endings)


def test_a_line_too_long_to_keep_is_passed_whole():
    text = (hit() + "x" * (3 << 20) + "\n" + hit()).encode()
    ends = [position.offset for _, position in batches_of(text, 1 << 19)]
    assert ends == [len(hit()), len(text) - len(hit()), len(text)]
