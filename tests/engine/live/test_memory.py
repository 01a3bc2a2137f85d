"""What questions and long keys may cost a watch."""

import gzip

import pytest
from live import engine_on, read_all
from support import append, batch, command, hit

from aggregators.columns.dictionary import KeysTooLong
from aggregators.query.conditions import Condition
from aggregators.query.query import Query, Table
from aggregators.query.selection import Selection
from logtop.engine.live.answers import Session
from logtop.engine.live.service import Service
from logtop.errors import InputError
from logtop.store.row_buffer import Budget


def without(page, *totals):
    selection = Selection((Condition("page", "!=", f"/{page}"),))
    return Query(totals or ("pv",), (Table("ip", ("pv", "uv"), "uv", 3),), selection)


def test_many_views_stay_within_the_budget_and_exact(save):
    log = save("".join(hit(f"/{number % 10}", f"10.0.{number // 250}.{number % 250}") for number in range(30_000)))
    engine, inputs = engine_on(log, budget=Budget(memory=4 << 20))
    service, sessions = Service(read_all(engine), inputs, "test"), [Session() for _ in range(10)]
    service.start()
    for _ in range(2):
        append(log, hit("/0"))
        service.submit(read_all).result()
        reports = [service.answer_once(without(page), session) for page, session in enumerate(sessions)]
        totals = [report.result(60).snapshot.totals["pv"] for report in reports]
    service.stop(10)
    views = [view for session in sessions for view in engine.answers._own[session].values()]
    assert totals == [27_000, *[27_002] * 9]
    assert 0 < len(views) < 10 and sum(view.size for view in views) + engine.buffer.size <= 4 << 20


def test_questions_about_visits_that_keep_coming_do_not_stop_the_reading(save):
    engine = read_all(engine_on(log := save(hit()))[0])
    for _ in range(5):  # a replay can pause only between segments
        append(log, hit())
        read_all(engine)
    append(log, hit())
    for page in range(3):
        assert engine.answers.to(without(page, "visits"), should_pause=lambda: True) is None
        engine.step()
    assert engine.stats.lines.read == 7


def long_urls(count, before="/"):
    return "".join(hit(f"{before}{number}x{'g' * 118_471}") for number in range(count))


def test_long_urls_count_up_to_the_limit_and_then_end_a_watch(save):
    engine, _ = engine_on(log := save(hit() + long_urls(8)))
    engine.buffer.dictionaries.long_keys.limit = 2 << 20
    assert read_all(engine).stats.lines.counted == 9
    with pytest.raises((InputError, KeysTooLong), match="over 2 MiB"):
        for count in (30, 31):
            append(log, long_urls(count))
            read_all(engine)


def test_a_question_that_passes_the_limit_fails_alone(save):
    engine, _ = engine_on(log := save(long_urls(30, "/a?q=")))
    engine.buffer.dictionaries.long_keys.limit = 2 << 20
    with pytest.raises(KeysTooLong):
        for _ in range(2):
            append(log, hit("/a?q=1"))
            read_all(engine).answers.to(Query(tables=(Table("query", ("pv",), "pv", 1),)))
    append(log, hit("/b"))
    assert read_all(engine).stats.lines.counted == 33


@pytest.mark.thorough
@pytest.mark.parametrize("run", [["batch"], ["watch", "--output", "json"], ["serve", "--listen", "127.0.0.1:0"]])
def test_a_small_archive_of_huge_urls_is_refused(save, run):
    tail = gzip.compress(b"g" * 900_000 + b' HTTP/1.1" 200 10 "-" "ua"\n')
    heads = (hit(f"/{number}x").partition(" HTTP")[0].encode() for number in range(6000))
    done = command(*run, save(b"".join(gzip.compress(head) + tail for head in heads), "access.log.gz"))
    assert done.returncode == 1 and "take over 384 MiB" in done.stderr


def test_one_long_url_many_times_is_one_key(save):
    assert batch(save(long_urls(1) * 50), "--by", "page")["tables"]["page"][0]["pv"] == 50
