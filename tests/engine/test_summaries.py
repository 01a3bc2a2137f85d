"""A summary only ever saves time: whatever happens to it or to the store, the figures are those of the text."""

import json
import random
from contextlib import closing

import pytest
from live import read_all
from support import FIREFOX, append, batch, hit, printed, stamp

from aggregators.query.conditions import Condition
from aggregators.query.query import Query, Table
from aggregators.query.selection import Selection
from logtop.engine.filling import open_store
from logtop.engine.inputs import Inputs
from logtop.engine.live.engine import Engine
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.engine.summarising import summarise_the_opening
from logtop.errors import InputError
from logtop.store.retention import KeepRows
from logtop.store.row_buffer import Budget
from logtop.store.store import Store

START = 1_709_596_800
QUESTION = ("--by", "page,status,day,route+status", "--top", "3", "--measures", "pv,uv,bytes,error_pct")


def day(number, count=400, pages=300):
    chance = random.Random(number)
    return "".join(
        hit(
            f"/p{int(pages * chance.random() ** 2)}",
            f"192.0.2.{chance.randrange(60 + 30 * number)}",
            chance.choice([200, 200, 404, 500 + number]),
            time=stamp(START + 86_400 * number + second),
            agent=f"{FIREFOX}{second % 3}",
        )
        for second in range(count)
    )


@pytest.fixture
def site(save, tmp_path, monkeypatch):
    monkeypatch.setattr("logtop.engine.summary.LEAST_HEIGHT", 500)
    log, store = save("".join(map(day, range(4)))), tmp_path / "store"
    assert batch(log, "--store", store, *QUESTION) == batch(log, *QUESTION)
    assert len(list(store.glob("summaries/*"))) == 1
    return log, store


@pytest.fixture
def recalled(monkeypatch):
    days, recall = [], StoreSnapshot.read
    monkeypatch.setattr(
        StoreSnapshot, "read", lambda self, part, *more: days.append(part.day) or recall(self, part, *more)
    )
    return days


def test_only_what_is_new_is_counted(site, recalled):
    log, store = site
    for number in (4, 5, 6):
        append(log, day(number))
        assert batch(log, "--store", store, *QUESTION) == batch(log, *QUESTION)
    assert "2024-03-05" not in recalled and recalled.count("2024-03-08") < 3


def test_it_serves_a_table_that_the_newest_requests_have_reordered(site, recalled):
    log, store = site
    rare = batch(log, "--by", "page", "--top", "0")["tables"]["page"][-1]["key"]
    append(log, hit(rare, "198.51.100.1", time=stamp(START + 3 * 86_400 + 999)) * 100)
    batch(log, "--store", store, *QUESTION)
    recalled.clear()
    assert batch("--store", store, *QUESTION) == batch(log, *QUESTION)
    assert set(recalled) == {"2024-03-08"}


@pytest.mark.thorough
def test_a_key_from_far_down_that_rises_is_counted_from_the_start(site):
    log, store = site
    rare = batch(log, "--by", "page", "--top", "0")["tables"]["page"][-1]["key"]
    append(log, hit(rare, "198.51.100.1", time=stamp(START + 4 * 86_400)) * 900)
    report = batch(log, "--store", store, *QUESTION)
    assert report == batch(log, *QUESTION) and report["tables"]["page"][0]["uv"] == 2


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "options",
    [
        ["--visitor", "ip+agent"],
        ["--tz", "Pacific/Honolulu"],
        ["--anonymize", "--by", "ip"],
        ["--sort", "uv"],
        ["--top", "0"],
        ["--having", "uv>3"],
        ["--per", "agent"],
        ["--where", "status=404"],
        ["--pageview", "status=404"],
        ["--visitor", "end", "--define", r"end=ip~(\d)$"],
    ],
    ids=" ".join,
)
def test_each_question_has_its_own(site, options):
    log, store = site
    for more in ("", day(4)):
        append(log, more)
        question = [*QUESTION[:2], *QUESTION[4:], *options] if "--top" in options else [*QUESTION, *options]
        stored, plain = batch(log, "--store", store, *question), batch(log, *question)
        if "--anonymize" in options:
            assert "keeps real addresses" in stored["notes"].pop(0)
        assert stored == plain


def test_a_damaged_one_is_made_again_and_a_damaged_part_is_still_told(site):
    log, store = site
    (summary,) = store.glob("summaries/*")
    whole = summary.read_bytes()
    summary.write_bytes(whole[:900] + bytes([whole[900] ^ 1]) + whole[901:])
    assert batch("--store", store, *QUESTION) == batch(log, *QUESTION)
    assert summary.stat().st_mode & 0o077 == 0
    next(store.glob("requests/date=2024-03-05/*")).write_bytes(b"PAR1")
    with pytest.raises(InputError, match="damaged"):
        batch("--store", store, *QUESTION)


def test_pruning_takes_them_too(site):
    _, store = site
    printed("store", "prune", store, "--until", "2024-03-06")
    assert not list(store.glob("summaries/*"))
    assert json.loads(printed("store", "info", store, "--output", "json"))["requests"] == 1200
    assert batch("--store", store, *QUESTION)["totals"]["pv"] == 1200


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("budget", [Budget(), Budget(memory=1)], ids=["in memory", "spilled"])
def test_a_watch_opens_on_one_and_answers_anything(site, recalled, budget):
    log, store = site
    recorder = open_store(Store(str(store)), [str(log)], None)
    with closing(recorder.writer.store):
        summarise_the_opening(StoreSnapshot.of(recorder), Options())
        append(log, day(4) + "junk\n")
        recalled.clear()
        inputs, plan = Inputs([str(log)], "utf-8", None, tracker=recorder.tracker), Plan(Options(), is_open_ended=True)
        engine = read_all(Engine(inputs.feed, plan, KeepRows(budget), recorder=recorder, is_summarised=True))
        assert recalled == ["2024-03-08"] and "agent" in engine.variety.varied
        for dimension, top, where in (("page", 5, ""), ("page", 200, ""), ("hour", 0, ""), ("ip", 5, "page=/p1")):
            selection = Selection(Condition.parse_all(where) if where else ())
            table = Table(dimension, ("pv", "uv", "bytes"), "pv", top)
            snapshot = engine.answers.to(Query(table.measures, (table,), selection, chart_buckets=20))
            report = batch(log, "--by", dimension, "--top", top, "--sort", "pv", *(["--where", where] if where else []))
            assert snapshot.rankings[0].rows.to_dicts() == report["tables"][dimension]
            assert snapshot.totals.items() <= report["totals"].items()
            assert sum(snapshot.chart.requests) == report["totals"]["pv"]
        assert (engine.stats.lines.counted, engine.stats.lines.rejected) == (2000, 1)
        inputs.close()
