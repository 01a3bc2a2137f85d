"""With --since and --until, text is skipped, and the answer is that of reading everything."""

import bz2
import gzip
import json
import os
import random
import time
from unittest import mock

import pytest
from support import batch, command, hit, printed, stamp

import logtop
from logtop.engine import seeking
from logtop.parse import files

HOUR, DAY = 3600, 86400
START = 1_709_596_800  # 2024-03-05
END = START + 3 * DAY
LAST_HOUR = ("--since", "2024-03-07T23:00")


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """Makes a log of a megabyte behave as one of some hundred would."""
    for name, size in {"SMALL_FILE": 64, "STRETCH": 4, "PROBE": 1, "HEAD": 4, "SAMPLE_BYTES": 8}.items():
        monkeypatch.setattr(seeking, name, size << 10)
    monkeypatch.setattr(files, "BLOCK_SIZE", 128 << 10)


def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def times(start=START, end=END, count=12_000, seed=0):
    chance = random.Random(seed)
    return sorted(chance.randrange(start, end) for _ in range(count))


def combined(at, more=""):
    return hit(f"/p{at % 7}", f"192.0.2.{at % 101}", size=at % 997, time=stamp(at), more=more)


def record(at):
    return {"time": iso(at), "ip": f"192.0.2.{at % 101}", "url": f"/p{at % 7}", "status": 200, "bytes": at % 997}


def cells(at):
    return list(map(str, record(at).values()))


def in_fragments(at):
    line = combined(at)
    return f"{iso(at)} stdout P {line[:60]}\n{iso(at)} stdout F {line[60:]}"


#: Each layout's header, and its text for a request at some time.
LAYOUTS = {
    "combined": ("", combined),
    "crlf": ("", lambda at: combined(at).replace("\n", "\r\n")),
    "json": ("", lambda at: json.dumps(record(at)) + "\n"),
    "indented": ("", lambda at: json.dumps(record(at), indent=2) + "\n"),
    "cri": ("", in_fragments),
    "docker": ("", lambda at: json.dumps({"log": combined(at), "stream": "stdout", "time": iso(at)}) + "\n"),
    "csv": ("time,ip,url,status,bytes,note\n", lambda at: ",".join(cells(at)) + ',"two\nlines"\n'),
    "w3c": (
        "#Fields: date time c-ip cs-uri-stem sc-status sc-bytes\n",
        lambda at: " ".join(cells(at)).replace("T", " ").replace("Z", "") + "\n",
    ),
}


def write(path, moments, layout="combined"):
    header, text_of = LAYOUTS[layout]
    data = (header + "".join(map(text_of, moments))).encode()
    path.write_bytes({".gz": gzip.compress}.get(path.suffix, bytes)(data))
    return path


def read_whole():
    return mock.patch.object(seeking, "SMALL_FILE", 1 << 60)


def skipped_bytes(*arguments):
    """Checks that a report is that of reading everything, and returns how many bytes it skipped."""
    report = batch(*arguments)
    with read_whole():
        whole = batch(*arguments)
    assert "skipped_by_time" not in whole
    for each in (report, whole):
        del each["lines"]["read"], each["lines"]["filtered"]
    skipped = report.pop("skipped_by_time", {"bytes": 0})
    assert report == whole
    return skipped["bytes"]


def joined(moments, chance):
    """As `cat web1.log web2.log` gives them, from servers with unequal shares that may have started late."""
    servers = [(chance.random(), chance.choice([START, chance.randrange(START, END)])) for _ in range(3)]
    return [at for share, start in [*servers, (0.5, START)] for at in moments if at > start and chance.random() < share]


def late(moments, chance):
    longest = chance.choice([60, HOUR, 3 * HOUR])
    return sorted(moments, key=lambda at: at + (chance.random() < 0.03) * chance.uniform(0, longest))


def buffered(moments, chance):
    """Each of four workers writes its lines out at intervals."""
    interval = chance.choice([300, HOUR, 2 * HOUR])
    return sorted(moments, key=lambda at: ((at + at % 4 * interval // 4) // interval - at % 4 / 4, at))


def clock_change(moments, chance):
    change, shift = chance.randrange(START, END), chance.choice([-HOUR, HOUR, -8 * HOUR])
    return [at + shift * (at > change) for at in moments]


DISORDERS = [joined, late, buffered, clock_change, lambda moments, chance: moments[::-1]]


@pytest.mark.quick_cases(6)
@pytest.mark.parametrize("seed", range(60))
def test_a_log_that_is_out_of_order_gives_the_figures_of_a_whole_reading(tmp_path, seed):
    chance, moments = random.Random(seed), times(seed=seed)
    for disorder in [DISORDERS[seed % 5], *chance.sample(DISORDERS[1:], chance.randrange(2))]:
        moments = disorder(moments, chance)
    log = write(tmp_path / "access.log", moments)

    for _ in range(3):
        since = chance.randrange(START - HOUR, END + HOUR)
        bounds = [("--since", iso(since)), ("--until", iso(since + chance.choice([60, HOUR, DAY])))]
        skipped_bytes(log, "--by", "page,hour", *chance.choice([*bounds, bounds[0] + bounds[1]]))


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_most_of_a_log_is_skipped_in_every_layout(tmp_path, layout):
    log = write(tmp_path / "access.log", times(count=24_000), layout)

    for period in (LAST_HOUR, ("--since", "2024-03-06T12:00", "--until", "2024-03-06T13:00")):
        assert skipped_bytes(log, *period) > 0.5 * log.stat().st_size


@pytest.mark.parametrize("moments", [times()[::-1], times(seed=1) + times(seed=2)], ids=["newest first", "joined"])
def test_an_export_and_a_join_of_logs_are_mostly_skipped_too(tmp_path, moments):
    log = write(tmp_path / "access.log", moments)

    assert skipped_bytes(log, *LAST_HOUR) > 0.8 * log.stat().st_size


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize(
    "options",
    [
        ("--since", "22:10"),
        ("--since", "2024-03-09"),
        ("--until", "2024-03-05T02:00"),
        ("--since", "2024-03-07T12:00", "--tz", "Asia/Shanghai"),
        ("--since", "2024-03-07T10:00", "--until", "2024-03-07T20:00", "--compare"),
    ],
    ids=" ".join,
)
def test_what_depends_on_the_span_of_the_log_is_unchanged(tmp_path, options):
    assert skipped_bytes(write(tmp_path / "access.log", times()), *options)


def test_a_span_back_from_now_skips_text(tmp_path):
    now = int(time.time())
    log = write(tmp_path / "access.log", times(now - 3 * DAY, now))

    with mock.patch("time.time", lambda: now):
        assert skipped_bytes(log, "--since", "1h", "--compare")


def test_visits_a_log_with_no_order_and_a_small_log_are_read_whole(tmp_path):
    ordered = write(tmp_path / "ordered.log", moments := times())
    shuffled = write(tmp_path / "shuffled.log", random.Random(0).sample(moments, len(moments)))

    assert not skipped_bytes(ordered, *LAST_HOUR, "--by", "returning")
    assert not skipped_bytes(shuffled, "--since", "2025")
    assert not skipped_bytes(write(tmp_path / "small.log", times(count=500)), *LAST_HOUR)


def test_a_log_with_no_times_is_still_refused(tmp_path):
    (log := tmp_path / "access.log").write_text('{"ip": "192.0.2.1", "url": "/a", "status": 200}\n' * 5000)

    assert "need times" in command("batch", log, *LAST_HOUR).stderr


def test_a_header_in_the_skipped_text_still_holds_below_it(tmp_path):
    halves = times(end=START + DAY), times(START + DAY)
    first, second = ("".join(f"{iso(at)},192.0.2.1,/a,200,404\n" for at in half) for half in halves)
    (log := tmp_path / "log.csv").write_text(f"time,ip,url,status,bytes\n{first}time,ip,url,bytes,status\n{second}")

    assert skipped_bytes(log, *LAST_HOUR, "--by", "status")


def test_a_proxy_that_shows_only_outside_the_period_is_still_trusted(tmp_path):
    def line(at):
        is_proxied = START + DAY < at < START + 2 * DAY or at == END - 1
        return hit(
            ip="10.0.0.1" if is_proxied else "192.0.2.1",
            time=stamp(at),
            agent="Mozilla/5.0",
            more=(f' "198.51.100.{at % 200}"' if is_proxied else ' "-"'),
        )

    (log := tmp_path / "access.log").write_text("".join(map(line, [*times(), END - 1])))

    assert not skipped_bytes(log, *LAST_HOUR, "--by", "ip")


def rotations(folder, names):
    return [write(folder / name, times(START + day * DAY, START + (day + 1) * DAY)) for day, name in enumerate(names)]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("older", [("a.log.2.gz", "a.log.1.gz"), ("a.log-20240305.gz", "a.log-20240306.gz")])
def test_compressed_rotations_outside_the_period_are_skipped(tmp_path, older):
    first, second, _ = rotations(logs := tmp_path, [*older, "a.log"])
    sizes = [path.stat().st_size - seeking.HEAD for path in (first, second)]

    assert skipped_bytes(logs, *LAST_HOUR) > sum(sizes)
    assert batch(logs, *LAST_HOUR)["skipped_by_time"]["files"] == 3
    assert skipped_bytes(first, second, "--since", "2024-03-06T23:00") == sizes[0]
    assert skipped_bytes(logs, "--until", "2024-03-05T01:00") > sizes[1]
    assert not skipped_bytes(first, second, "--since", "2024-03-05T23:30")


def test_archives_of_two_servers_are_not_taken_for_rotations(tmp_path):
    for name, start in (("web.2.log.gz", START), ("web.1.log.gz", START + DAY)):
        os.utime(write(tmp_path / name, times(start)), (END, END))

    assert not skipped_bytes(tmp_path, *LAST_HOUR)


def test_an_archive_whose_first_bytes_give_no_lines_is_read(tmp_path):
    old, _ = rotations(tmp_path, ["a.log.1.bz2", "a.log"])
    old.write_bytes(bz2.compress(old.read_bytes()))

    skipped_bytes(tmp_path, "--since", "2024-03-06T23:00")


def test_rows_and_changes_are_those_of_a_whole_reading(tmp_path):
    log = write(tmp_path / "access.log", times())

    def answers():
        return printed("rows", log, "--since", "22:10"), printed("changes", log, *LAST_HOUR, "--output", "json")

    with read_whole():
        whole = answers()
    assert answers() == whole


def test_reports_say_how_much_was_skipped_and_the_progress_reaches_the_end(tmp_path):
    log, progress = write(tmp_path / "access.log", times()), mock.MagicMock()

    with logtop.open(log).read() as run:
        assert "skipped" not in repr(run.report())
    report = logtop.open(log).report(since=LAST_HOUR[1])
    with mock.patch("logtop.cli.batch.progress_bar", progress):
        batch(log, *LAST_HOUR)

    assert all("KB in 1 file skipped by time" in text for text in (repr(report), report.to_html()))
    assert sum(call.args[0] for call in progress().__enter__().call_args_list) == log.stat().st_size


def test_a_rejected_line_has_no_number_below_skipped_text(tmp_path):
    lines = list(map(combined, times()))
    (log := tmp_path / "access.log").write_text("".join([*lines[:9], "junk\n", *lines[9:], "junk\n"]))

    said = command("batch", log, *LAST_HOUR).stderr

    assert f"{log}:10: " in said
    assert f"{log}: " in said


def test_a_filter_that_nothing_passes_is_not_said_to_fail_in_the_skipped_text(tmp_path):
    report = batch(write(tmp_path / "access.log", times()), *LAST_HOUR, "--where", "status=500")

    assert report["notes"][-1] == "The text that was skipped, outside the period, may have such requests."
