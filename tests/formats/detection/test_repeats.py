"""One request that a proxy and its application both log in one stream counts once."""

import random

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


@pytest.mark.parametrize("name", STREAMS)
def test_the_one_in_front_counts(save, name):
    report = batch(save("".join(STREAMS[name](n, url) for n, url in enumerate(URLS))))
    totals = report["totals"]
    assert (totals["pv"], totals["uv"], totals["bytes"], totals["max_ms"]) == (60, 60, 5400, 250)
    assert report["lines"]["rejected"] == 0 and "logged twice" in report["notes"][0]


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


@pytest.mark.thorough
@pytest.mark.parametrize("layout", [STREAMS["Heroku"], dyno])
def test_a_heroku_stream_that_arrives_line_by_line(layout):
    lines = "".join(layout(n, url) for n, url in enumerate(URLS[:20])).encode().splitlines(keepends=True)
    origin, reader = Origin("-"), Reader(Hints(), is_patient=True)
    chunks = [chunk for block in cut_blocks(origin, iter(lines)) for chunk in reader.read(block)]
    record_batches = [Parser(Hints(), lambda name: True).parse([chunk], Options().dictionaries()) for chunk in chunks]
    assert (sum(record_batch.rows.height for record_batch in record_batches), reader.notices) == (20, [])
