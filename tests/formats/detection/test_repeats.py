"""One request that a proxy and its application both log in one stream counts once."""

import random
import time
from itertools import starmap
from types import SimpleNamespace

import pytest
from examples import line_of
from support import batch, hit

from logtop.engine.options import Options
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.parse.parser import Parser
from logtop.sources.blocks import Origin, cut_blocks

URLS = [f"/p{n % 7}?id={n}" for n in range(60)]


def router(n, url):
    return (
        f'2024-03-05T10:00:00.000000+00:00 heroku[router]: at=info method=GET path="{url}" host=shop.example'
        f' fwd="192.0.2.{n + 1}" dyno=web.1 connect=0ms service=250ms status=200 bytes=90 protocol=https\n'
    )


def dyno(n, url):
    return f"2024-03-05T10:00:00.000000+00:00 app[web.{n % 2 + 1}]: " + hit(url, "10.1.0.9")


def proxy(n, url):
    return hit(url, f"192.0.2.{n + 1}", size=90, more=" 0.250")


STREAMS = {
    "Heroku": lambda n, url: dyno(n, url) + router(n, url),
    "Compose": lambda n, url: f"app-{n % 3}  | {hit(url, '10.1.0.9', more=' 0.200')}nginx-1  | {proxy(n, url)}",
    "one container": lambda n, url: line_of(ip="127.0.0.1", method="GET", path=url, status=200) + proxy(n, url),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["Compose", "one container"])
def test_a_store_that_is_filled_a_request_at_a_time(save, tmp_path, name):
    for count in range(1, 5):
        path = save("".join(STREAMS[name](n, url) for n, url in enumerate(URLS[:count])))
        totals = batch(path, "--store", tmp_path / "store")["totals"]
        assert (totals["pv"], totals["uv"]) == (count, count)


@pytest.mark.parametrize("name", STREAMS)
def test_the_one_in_front_counts(save, name):
    report = batch(save("".join(STREAMS[name](n, url) for n, url in enumerate(URLS))))
    totals = report["totals"]
    assert (totals["pv"], totals["uv"], totals["bytes"], totals["max_ms"]) == (60, 60, 5400, 250)
    assert report["lines"]["rejected"] == 0 and "logged twice" in report["notes"][0]


def test_a_short_log_that_begins_and_ends_with_one_page(save):
    text = "".join(STREAMS["Compose"](n, url) for n, url in enumerate(["/a", "/b", "/a"]))
    assert batch(save(text))["totals"]["pv"] == 3


@pytest.mark.parametrize(("alone", "count", "note"), [(1, 800, "logged twice"), (0, 1100, "lines of both count")])
def test_one_of_the_two_begins_to_log_later(save, alone, count, note):
    pairs = [STREAMS["Compose"](n % 200, f"/p{n}").splitlines(keepends=True) for n in range(800)]
    report = batch(save("".join([pair[alone] for pair in pairs[:500]] + list(map("".join, pairs[500:])))))
    assert report["totals"]["pv"] == count and note in " ".join(report["notes"])


@pytest.mark.parametrize("count", [30, 500])
def test_a_dump_of_one_container_after_another_gets_a_note(save, count):
    pairs = [STREAMS["Compose"](n % 200, f"/p{n % 23}").splitlines(keepends=True) for n in range(count)]
    path = save("".join(pair[which] for which in (0, 1) for pair in pairs))
    assert "lines of both count" in " ".join(batch(path)["notes"])
    assert batch(path, "--where", "source=nginx-1")["totals"]["pv"] == count


def test_an_application_alone_counts(save):
    assert batch(save("".join(dyno(n, url) for n, url in enumerate(URLS))))["totals"]["pv"] == 60


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("pages", [1, 5, 30])
def test_two_servers_with_the_same_pages_both_count(save, seed, pages):
    chance = random.Random(seed)
    names = chance.choices(["blue", "green"], [1 + 3 * seed, 1], k=200)
    lines = (f"{name}-1  | {hit(f'/{chance.randrange(pages)}')}" for name in names)
    assert batch(save("".join(lines)))["totals"]["pv"] == 200


def all_private(n, url):
    return f"app-1  | {hit(url, '172.18.0.3')}nginx-1  | {hit(url, '172.18.0.1')}"


def same_client(n, url):
    return f"app-1  | {proxy(n, url)}nginx-1  | {proxy(n, url)}"


def watched(lines, pause=0):
    """The requests counted after each line of a pipe, then once it has ended; and what was said before that."""
    origin, reader, counts = Origin("-", is_pipe=True), Reader(Hints(), is_patient=True), [0]

    def count(chunks):
        batches = (Parser(Hints(), lambda name: True).parse([chunk], Options().dictionaries()) for chunk in chunks)
        counts.append(counts[-1] + sum(each.rows.height for each in batches))

    for block in cut_blocks(origin, iter("".join(lines).encode().splitlines(keepends=True))):
        chunks = reader.read(block)
        time.sleep(pause)
        count(chunks + reader.release(is_last=False))
    said = [notice.text for notice in reader.notices]
    count(reader.release(is_last=True))
    return counts[1:], said


@pytest.fixture
def patient(monkeypatch):
    """However busy this machine is, a line's twin comes in time."""
    monkeypatch.setattr("logtop.formats.detection.repeats._TWIN_SECONDS", 600)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("layout", [*STREAMS.values(), all_private], ids=[*STREAMS, "all private"])
@pytest.mark.parametrize("urls", [URLS[:12], ["/"] * 12], ids=["many pages", "one page"])
def test_a_watch_counts_each_request_once_from_the_first(patient, layout, urls):
    counts, said = watched(starmap(layout, enumerate(urls)))
    assert (counts[1::2], counts[-1], said) == (list(range(1, 13)), 12, [])


def test_a_dyno_with_no_router_counts_from_its_fifth_request():
    assert watched(starmap(dyno, enumerate(URLS[:6]))) == ([0, 0, 0, 0, 5, 6, 6], [])


def test_lines_wait_while_only_more_of_them_can_tell(patient):
    counts, said = watched(starmap(same_client, enumerate(URLS[:2])))
    assert counts == [0, 0, 0, 0, 4] and "its lines wait" in said[0]

    counts, said = watched(starmap(same_client, enumerate(URLS[:8])))
    assert (counts[-2:], said) == ([8, 8], [])


def test_a_long_wait_for_proof_leaves_the_next_line_its_own_moment(monkeypatch):
    lines = "".join(starmap(same_client, enumerate(URLS[:2]))).encode().splitlines(keepends=True)
    reader, clock = Reader(Hints(), is_patient=True), iter([1, 1.1, 100, 100.1])
    for block in cut_blocks(Origin("-", is_pipe=True), iter(lines)):
        monkeypatch.setattr("logtop.formats.reader.time", SimpleNamespace(monotonic=next(clock).__float__))
        assert reader.read(block) == []


@pytest.mark.parametrize(
    "lines",
    [
        [hit("/a"), hit("/a")],
        [f"{name}-1  | {hit('/healthz', f'10.0.0.{n}')}" for n, name in enumerate(["blue", "green"] * 2)],
        [f"blue-1  | {hit('/a', '10.0.0.1')}", f"green-1  | {hit('/b')}"],
    ],
)
def test_a_line_with_no_twin_waits_only_a_moment(monkeypatch, lines):
    monkeypatch.setattr("logtop.formats.detection.repeats._TWIN_SECONDS", 0.01)
    assert watched(lines, pause=0.02) == ([*range(1, len(lines) + 1), len(lines)], [])


@pytest.mark.parametrize(("layout", "count"), [(STREAMS["Compose"], 1), (dyno, 1), (same_client, 2)])
def test_no_line_waits_in_a_run_that_ends(save, tmp_path, layout, count):
    path = save(layout(0, "/a"))
    assert batch(path)["totals"]["pv"] == batch(path, "--store", tmp_path / "store")["totals"]["pv"] == count


def test_twins_that_prove_nothing_are_said(save):
    report = batch(save(same_client(0, "/") * 30))
    assert report["totals"]["pv"] == 60 and "may have logged the same requests" in report["notes"][0]
