"""Objects in a bucket, on moto's S3 server."""

import gzip
import time
from datetime import date, timedelta

import pytest
from support import batch, hit, stamp, table, traffic

import logtop
from logtop.errors import InputError
from logtop.sources.dates import date_in


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "10")


def fetched(bucket):
    return [each for each in bucket.requests if each.startswith("GET") and "list-type" not in each]


def listings(bucket):
    return [each for each in bucket.requests if "list-type" in each]


def put_days(bucket, name, count=120):
    for day in (date(2024, 1, 1) + timedelta(number) for number in range(count)):
        bucket.put(day.strftime(name), hit(time=f"{day:%d/%b/%Y}:12:00:00 +0000"))


def test_what_a_path_means(bucket, small_pages):
    for number in range(25):
        bucket.put(f"alb/a//{number:02}.log.gz", traffic(number, 1))
    bucket.put("alb-old/x.log", traffic(100, 100)), bucket.put("alb/_temporary/y.log", traffic(200, 7))
    bucket.put("alb/a/", ""), bucket.put("odd [1] é+%20.log", traffic(300, 3))
    expected = {"alb": 25, "alb/": 25, "alb/a//1": 10, "al": 125, "": 128, "*/a": 25, "**/0?.log.gz": 10}
    for path, count in (expected | {"alb/a//07.log.gz": 1, "odd [1] é+%20.log": 3}).items():
        assert (path, batch(bucket.url(path))["totals"]["pv"]) == (path, count)


def test_a_missing_bucket_and_a_refusal_are_named(bucket):
    with pytest.raises(InputError, match="no such bucket"):
        batch("s3://absent/logs/")
    bucket.put("a.log", traffic(0, 1))
    bucket.refuse = lambda request: "HTTP_RANGE" in request and (403, "AccessDenied")
    with pytest.raises(InputError, match=r"a\.log: S3 refused \(AccessDenied\)"):
        batch(bucket.url())


def test_a_large_object_is_read_in_ranges(bucket, monkeypatch):
    monkeypatch.setattr("logtop.sources.prefetch._SMALL_FILE", 1000)
    monkeypatch.setattr("logtop.parse.files.BLOCK_SIZE", 10_000)
    bucket.put("a.log", traffic(0, 1000))
    assert logtop.open(bucket.url("a.log")).report().totals["pv"] == 1000 and len(fetched(bucket)) > 5


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["year=%Y/month=%m/day=%d/a.gz", "E2QW.%Y-%m-%d-12.ab1.gz", "lb/%Y/%m/%d/a.log.gz"])
def test_since_neither_lists_nor_fetches_old_days(bucket, small_pages, name):
    put_days(bucket, name)
    report = batch(bucket.url(), "--since", "2024-04-27")
    assert report["totals"]["pv"] == 3 and "were not read" in report["notes"][0]
    assert len(listings(bucket)) == 2 and len(fetched(bucket)) <= 6
    assert batch(bucket.url(), "--since", "2024-04-20", "--compare")["totals"]["before"]["pv"] == 10


@pytest.mark.parametrize("name", ["access-2024-03-01.log.gz", "AWSLogs/120240301123/a", "2024/13/01/a", "x20240301/a"])
def test_a_name_that_may_hold_later_requests_has_no_date(name):
    assert not date_in(name)


def test_a_store_takes_late_and_replaced_objects_and_fetches_no_other(bucket, tmp_path):
    def stored():
        bucket.requests.clear()
        return batch(bucket.url(), "--store", tmp_path / "store")["totals"]["pv"], len(fetched(bucket))

    bucket.put("b.log.gz", traffic(100, 100))
    assert (stored(), stored()) == ((100, 1), (100, 0))
    bucket.put("a.log.gz", traffic(0, 100))
    assert stored() == (200, 1)
    bucket.put("b.log.gz", traffic(100, 150))
    assert stored() == (250, 1)
    bucket.put("b.log.gz", traffic(200, 70)), bucket.put("copy.log", traffic(0, 100))
    assert (stored(), stored()) == ((270, 2), (270, 0))


def test_two_nodes_may_log_the_same_request_but_a_copy_keeps_its_name(bucket, tmp_path):
    bucket.put("a/lb_20240305T1200Z_10.0.0.1_x.log", traffic(0, 100))
    bucket.put("a/lb_20240305T1200Z_10.0.0.2_y.log", traffic(7, 1))
    bucket.put("b/lb_20240305T1200Z_10.0.0.1_x.log", traffic(0, 100))
    assert batch(bucket.url(), "--store", tmp_path / "store")["totals"]["pv"] == 101


@pytest.mark.thorough
def test_a_store_forgets_the_gap_of_an_object_that_is_read_later(bucket, watch, tmp_path):
    bucket.put("a.log", traffic(0, 5)), bucket.put("b.log", traffic(5, 5))
    bucket.refuse = lambda request: request["PATH_INFO"].endswith("b.log") and (403, "AccessDenied")
    watched = watch(bucket.url(), "--store", tmp_path / "store")
    watched.shows(lambda report: report.get("gaps"))
    assert watched.stop()["gaps"] == batch("--store", tmp_path / "store")["gaps"]
    bucket.refuse = lambda request: None
    report = batch(bucket.url(), "--store", tmp_path / "store")
    assert report["totals"]["pv"] == 10 and "gaps" not in report


def test_throttling_is_waited_out(bucket):
    bucket.put("a.log", traffic(0, 5))
    refusals = [(503, "SlowDown")]
    bucket.refuse = lambda request: "HTTP_RANGE" in request and refusals and refusals.pop()
    assert batch(bucket.url())["totals"]["pv"] == 5 and not refusals


def test_the_load_balancers_in_a_bucket_are_its_sources(bucket):
    for name, minute, random in (("shop", 0, "2xd3kq9a"), ("shop", 5, "abcdefgh"), ("api", 5, "77ktr1mm")):
        bucket.put(
            f"2024/03/05/app.{name}_20240305T12{minute:02}Z_10.0.0.{minute}_{random}.log.gz", traffic(0, 1, random)
        )
    assert table(batch(bucket.url(), "--by", "source"), "source") == [("app.shop", 2), ("app.api", 1)]


@pytest.mark.thorough
def test_a_watch_finds_a_late_object_without_listing_the_old_days(bucket, small_pages, watch):
    put_days(bucket, "lb/%Y/%m/%d/a.log.gz")
    watched = watch(bucket.url("lb/"))
    watched.reaches(120)
    bucket.requests.clear()
    bucket.put("lb/2024/04/28/0.log.gz", traffic(0, 5))
    watched.reaches(125)
    assert len(fetched(bucket)) == 1 and not any("continuation" in each for each in listings(bucket))


@pytest.mark.thorough
def test_a_watch_outlasts_expired_credentials_and_a_damaged_object(bucket, watch, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    bucket.put("a.log.gz", traffic(0, 100))
    watched = watch(bucket.url())
    watched.reaches(100)
    bucket.refuse = lambda request: "Credential=first" in request["HTTP_AUTHORIZATION"] and (400, "ExpiredToken")
    watched.notes("credentials have expired")
    bucket.put("b.log.gz", gzip.compress(traffic(100, 100).encode())[:-200]), bucket.put("c.log", traffic(200, 100))
    bucket.log_in("second")
    report = watched.shows(lambda report: report.get("gaps") and "notes" not in report)
    assert report["gaps"][0]["file"] == bucket.url("b.log.gz")
    bucket.put("b.log.gz", traffic(100, 100))
    assert watched.shows(lambda report: "gaps" not in report and report["totals"]["pv"] == 300)


@pytest.mark.thorough
def test_the_minutes_that_a_bucket_is_behind_are_no_drop(bucket, serve):
    now = int(time.time())
    bucket.put("a.log", "".join(hit(f"/{n % 7}", time=stamp(now - 2400 + n // 10)) for n in range(20_000)))
    assert "Drop" not in serve(bucket.url()).reaches(20_000).get("/")[1]
