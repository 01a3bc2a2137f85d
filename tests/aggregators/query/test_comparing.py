"""Which span --compare takes, and what it then says."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from live import dashboard
from support import batch, command, hit, printed

MARCH = ("--since", "2024-03", "--until", "2024-04", "--compare")


def regular(since, until, minutes=60, zone=UTC, page="/a"):
    """A request every so many minutes."""
    start, end = (datetime.fromisoformat(each).replace(tzinfo=zone).astimezone(UTC) for each in (since, until))
    step = timedelta(minutes=minutes)
    times = ((start + number * step).astimezone(zone) for number in range((end - start) // step))
    return "".join(hit(page, time=f"{time:%d/%b/%Y:%H:%M:%S %z}") for time in times)


def compared(report, dimension):
    return [(row["key"], row["pv"], row["before"]["pv"]) for row in report["tables"][dimension]]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("since", "until", "earlier", "days"),
    [
        ("2024-03", "2024-04", "2024-02-01T00:00:00", (31, 29)),
        ("2024-01-01", "2024-04-01", "2023-10-01T00:00:00", (91, 92)),
        ("2024", "2025", "2023-01-01T00:00:00", (366, 365)),
        ("2024-12", None, "2024-11-01T00:00:00", (31, 30)),
        ("2024-03-01T00:00Z", "2024-04-01T00:00Z", "2024-02-01T00:00:00Z", (31, 29)),
        ("2024-03-02", "2024-04-02", "2024-01-31T00:00:00", (31, 31)),
        ("2024-03-01", "2024-03-08", "2024-02-23T00:00:00", (7, 7)),
    ],
)
def test_whole_months_are_set_against_whole_months(save, since, until, earlier, days):
    log = save(regular("2023-01-01", "2025-01-01", 360))
    report = batch(log, "--since", since, *(["--until", until] if until else []), "--compare")
    assert report["range"]["before"]["since"] == earlier and "notes" not in report
    assert (report["totals"]["pv"], report["totals"]["before"]["pv"]) == (4 * days[0], 4 * days[1])


def test_months_and_days_line_up_by_the_calendar(save):
    log = save(regular("2023-01-01", "2025-01-01", 1440))
    year = batch(log, "--since", "2024", "--until", "2025", "--compare", "--by", "month")
    assert compared(year, "month")[:3] == [("2024-01", 31, 31), ("2024-02", 29, 28), ("2024-03", 31, 31)]

    february = batch(log, "--since", "2024-02", "--until", "2024-03", "--compare", "--by", "month,day")
    assert compared(february, "month") == [("2024-02", 29, 31)]
    assert compared(february, "day")[-2:] == [("2024-02-29", 1, 1), (None, 0, 2)] and "31st" in february["notes"][0]


@pytest.mark.parametrize("output", ["table", "html", "json", "csv", "keys"])
def test_every_output_has_the_earlier_dates(save, output):
    done = command("batch", save(regular("2024-02-01", "2024-04-01")), *MARCH, "--by", "page", "--output", output)
    assert "2024-02-01" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("since", "until", "is_covered"),
    [
        ("2024-02-01T00:20", "2024-04-01", True),
        ("2024-02-01T14", "2024-04-01", False),
        ("2024-02-01", "2024-03-31T10", False),
    ],
)
def test_no_percentage_unless_both_spans_are_covered(save, since, until, is_covered):
    text = printed("batch", save(regular(since, until)), *MARCH, "--measures", "uv,pv", "--by", "day")
    assert ("+7%" in text, "does not cover" in text) == (is_covered, not is_covered)


def test_a_clock_change_does_not_uncover_a_week(save):
    log = save(regular("2024-03-18", "2024-04-01", 5, ZoneInfo("Europe/Berlin")))
    assert "notes" not in batch(log, "--since", "2024-03-25", "--until", "2024-04-01", "--compare")


def test_hours_that_the_clocks_made_unequal_get_no_percentage(save):
    log = save(regular("2024-10-26", "2024-10-28", 1, ZoneInfo("Europe/Berlin")))

    def told(since, until):
        return printed("batch", log, "--since", since, "--until", until, "--compare", "--measures", "pv")

    assert "The clocks changed" in (text := told("2024-10-27T03:00", "2024-10-27T05:00")) and "-33%" not in text
    assert "PV 120 (was 120, =)" in told("2024-10-27T03:00+01:00", "2024-10-27T05:00+01:00")
    assert "PV 120 (was 120, =)" in told("2024-10-27T08:00", "2024-10-27T10:00")
    assert "from 2024-10-26 10:00 until 2024-10-26 12:00" in told("2024-10-26T10:00Z", "2024-10-26T12:00Z")


def test_a_log_that_began_on_another_clock(save):
    text = regular("2024-09-20", "2024-11-10T10:00", 1, ZoneInfo("Europe/Berlin"))
    totals = batch(save(text), "--since", "2024-11-10T06:00", "--compare")["totals"]
    assert (totals["pv"], totals["before"]["pv"]) == (240, 239)


async def test_the_dashboard_does_not_compare_such_hours(save):
    log = save(regular("2024-10-26", "2024-10-28", 1, ZoneInfo("Europe/Berlin")))
    async with dashboard(log, size=(140, 30)) as user:
        await user.press("t", "t", *"2024-10-27T03:00..05:00", "enter", "c")
        await user.sees("Nothing is compared: the clocks changed")


def test_keys_that_have_vanished_are_rows(save):
    before, now = ({"time": f"05/{month}/2024:10:00:00 +0000"} for month in ("Feb", "Mar"))
    log = save(hit("/gone", **before) * 50 + "".join(hit(f"/{count}", **now) * count for count in range(1, 5)))
    assert compared(batch(log, *MARCH, "--top", "3"), "page") == [("/4", 4, 0), ("/3", 3, 0), ("/gone", 0, 50)]
    assert compared(batch(log, *MARCH, "--having", "pv>3"), "page") == [("/4", 4, 0), ("/gone", 0, 50)]


async def test_the_dashboard_compares_months_too(save):
    async with dashboard(save(regular("2024-02-01", "2024-04-01")), size=(140, 30)) as user:
        await user.press("t", "t", *"2024-03", "enter", "c")
        await user.sees("vs Feb 01 00:00 to Mar 01 00:00", "+7%")


A_DAY = ("--since", "2024-03-05", "--until", "2024-03-06", "--compare")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("more", [(), ("--where", "status=200")])
@pytest.mark.parametrize(
    ("span", "stops", "resumes"),
    [
        (A_DAY, "2024-03-04T05", "2024-03-04T19"),
        (A_DAY, "2024-03-05T05", "2024-03-05T19"),
        (MARCH, "2024-02-10T05", "2024-02-10T19"),
    ],
)
def test_no_percentage_if_hours_are_missing_in_the_middle(save, tmp_path, span, stops, resumes, more):
    log = save(regular("2024-01-31", stops, 10) + regular(resumes, "2024-04-02", 10))
    for source in ([log], [log, "--store", tmp_path / "store"]):
        text = printed("batch", *source, *span, *more, "--by", "page", "--measures", "uv")
        assert f"No request was counted from about {stops[:10]} 04:" in text and "%" not in text


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("more", [(), ("--where", "status=200")])
@pytest.mark.parametrize(
    ("stops", "resumes"),
    [("04T00", "04T14"), ("04T00", "04T01:30"), ("04T19", "05T05"), ("05T15", "06T00"), ("04T00", "05T00")],
)
def test_no_percentage_if_hours_are_missing_at_an_edge(save, stops, resumes, more):
    log = save(regular("2024-03-01", f"2024-03-{stops}", 5) + regular(f"2024-03-{resumes}", "2024-03-07", 5))
    assert "no percentage" in batch(log, *A_DAY, *more)["notes"][0]


def test_what_a_filter_selects_may_pause_but_not_a_log_that_it_names(save):
    whole = save(regular("2024-03-01", "2024-03-07", 10), "whole.log")
    pausing = regular("2024-03-01", "2024-03-05T05", 10, page="/b") + regular(
        "2024-03-05T19", "2024-03-07", 10, page="/b"
    )
    logs = whole, save(pausing, "pausing.log")
    assert "notes" not in batch(*logs, *A_DAY, "--where", "page=/b")
    assert "no percentage" in batch(*logs, *A_DAY, "--where", "file~pausing")["notes"][0]


def test_quiet_nights_are_no_missing_hours(save):
    log = save("".join(regular(f"2024-03-0{day}T08", f"2024-03-0{day}T{14 + day}", 5) for day in range(3, 8)))
    assert "notes" not in batch(log, *A_DAY)


def test_a_day_that_the_earlier_month_lacks_has_no_earlier_figure(save):
    log = save(regular("2024-02-01", "2024-04-01", 1440))
    report = batch(log, *MARCH, "--by", "day,page+day", "--top", "0")
    assert compared(report, "day")[-3:] == [("2024-03-29", 1, 1), ("2024-03-30", 1, None), ("2024-03-31", 1, None)]
    assert (["/a", "2024-03-30"], 1, None) in compared(report, "page+day")
