"""Whatever is put around the lines of a log, the counts are those of the bare log."""

import json
import subprocess

import pytest
from examples import EXAMPLES
from support import LOGTOP, batch, command, hit, table

from logtop.engine.options import Options
from logtop.formats.base import everything
from logtop.formats.detection.sample import Hints
from logtop.formats.reader import Reader
from logtop.parse.parser import Parser
from logtop.sources.blocks import Origin, cut_blocks

STAMP = "2024-03-05T10:00:01.123456789Z"
#: Each with the source that it names.
ENVELOPES = {
    "syslog": (lambda line: f"<30>Mar  5 10:00:01 web1 app[7]: {line}", "web1"),
    "priority": (lambda line: f"<6>{line}", None),
    "rsyslog": (lambda line: f"2024-03-05T10:00:01.5+00:00 web1 app: {line}", "web1"),
    "CRI": (lambda line: f"{STAMP} stdout F {line}", None),
    "docker -t": (lambda line: f"{STAMP} {line}", None),
    "kubectl": (lambda line: f"[pod/web-1/app] {STAMP} {line}", "web-1/app"),
    "stern": (lambda line: f"shop \x1b[32mweb-7f9c\x1b[0m \x1b[36mapp\x1b[0m {line}", "web-7f9c/app"),
    "Compose": (lambda line: f"\x1b[33mweb-1  |\x1b[0m {STAMP} {line}", "web-1"),
    "Swarm": (lambda line: f"shop_web.1.x7k2@node-a    | {line}", "shop_web.1.x7k2@node-a"),
    "pdsh": (lambda line: f"web1: {line}", "web1"),
    "grep of syslog": (
        lambda line: f"/var/log/messages.1:Mar  5 10:00:01 web1 app: {line}",
        "/var/log/messages.1/web1",
    ),
    "Docker": (lambda line: json.dumps({"log": f"{line}\n", "stream": "stdout", "time": STAMP}), None),
    "journald": (
        lambda line: json.dumps(
            {"MESSAGE": list(line.encode()), "_HOSTNAME": "web1", "__REALTIME_TIMESTAMP": "1709632801000000"}
        ),
        "web1",
    ),
}


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize("inner", ["combined.vhost", "haproxy", "caddy", "elb"])
@pytest.mark.parametrize("name", ENVELOPES)
def test_around_any_format(save, name, inner):
    wrap, source = ENVELOPES[name]
    line = EXAMPLES[inner][0].strip().removeprefix("Mar  5 10:00:00 lb haproxy[9]: ")
    wrapped, bare = (batch(save(f"{text}\n" * 3)) for text in (wrap(line), line))
    assert wrapped["tables"].pop("source", [{"key": None}])[0]["key"] == source
    assert wrapped == bare


def test_line_numbers_from_grep(save):
    text = "".join(f"a.log:{number}:{hit(ip='2001:db8::1')}" for number in (7, 12, 80))
    assert table(batch(save(text), "--by", "ip"), "ip") == [("2001:db8::1", 3)]


def test_a_pasted_format_is_found_inside(save):
    path = save(f"web-1  | {STAMP} 2024-03-05T10:00:00Z /a 200\n")
    assert table(batch(path, "--format", "$time_iso8601 $uri $status", "--by", "source"), "source") == [("web-1", 1)]


def test_lines_with_no_time_have_the_envelopes(save):
    assert (
        batch(save(f'{STAMP} INFO:     192.0.2.1:50000 - "GET /a HTTP/1.1" 200 OK\n'))["totals"]["first"]
        == "2024-03-05T10:00:01Z"
    )


def test_a_logs_own_source_stays_its_own(save):
    path = save(f"web-1  | {hit(more=' source=ad')}")
    assert table(batch(path, "--by", "source"), "source") == [("ad", 1)]


def test_each_pipe_is_a_source(save):

    script = '"$0" batch <(cat "$1") <(cat "$1" "$1") --by source --output json'
    done = subprocess.run(["bash", "-c", script, LOGTOP, save(hit())], capture_output=True)
    assert [pv for _, pv in table(json.loads(done.stdout), "source")] == [2, 1]


def read_in_steps(text, step, dimension):
    """As a watch meets it: a few bytes at a time."""
    origin, reader, parser, dictionaries = (
        Origin("pipe"),
        Reader(Hints(), is_patient=True),
        Parser(Hints(), everything),
        Options().dictionaries(),
    )
    blocks = cut_blocks(origin, (text[start : start + step].encode() for start in range(0, len(text), step)))
    chunks = [chunk for block in blocks for chunk in reader.read(block)] + reader.finish()
    parsed = [parser.parse([chunk], dictionaries) for chunk in chunks]
    assert sum(each.rejected for each in parsed) == 0
    return [key for each in parsed for key in each.rows.text(dimension)]


@pytest.mark.parametrize("step", [50, 10**6])
def test_the_headings_of_tail(step):
    text = f"==> a.log <==\n{hit() * 2}\n==> b c.log <==\n{EXAMPLES['caddy'][0]}\n==> a.log <==\n{hit()}"
    assert read_in_steps(text, step, "source") == ["a.log", "a.log", "b c.log", "a.log"]


@pytest.mark.parametrize("step", [9000, 10**6])
@pytest.mark.parametrize("runtime", ["CRI", "Docker"])
def test_lines_that_the_runtime_cut_are_joined_again(runtime, step):
    def entry(part, stream="stdout"):
        if runtime == "Docker":
            return json.dumps({"log": part, "stream": stream, "time": STAMP}) + "\n"
        return f"{STAMP} {stream} {'F' if part.endswith(chr(10)) else 'P'} {part.removesuffix(chr(10))}\n"

    long = hit("/long?" + "q" * 40_000)
    parts = [entry(long[start : start + 16_384]) for start in range(0, len(long), 16_384)]
    text = entry(hit()) + parts[0] + entry(hit("/other"), "stderr") + "".join(parts[1:]) + entry(hit())
    assert read_in_steps(text, step, "page") == ["/a", "/other", "/long", "/a"]


@pytest.mark.parametrize("step", [7, 10**6])
def test_a_cell_may_span_lines(step):
    text = 'url,status,note\n/a,200,"one\n""two"",\nthree"\n/b,200,x\n'
    assert read_in_steps(text, step, "note") == ['one\n"two",\nthree', "x"]


def test_no_line_read_is_a_failure(save):
    assert command("batch", save("#Fields: date time cs-uri-stem sc-status\nnonsense\n")).returncode == 1


@pytest.mark.parametrize("message", ["[1,,2]", "[007]", "[,]", f"[{'9' * 5000}]"], ids=range(4))
def test_a_message_that_only_looks_like_journalds_bytes_costs_only_itself(save, message):
    wrap = ENVELOPES["journald"][0]
    odd = json.dumps({"MESSAGE": message, "_HOSTNAME": "web1", "__REALTIME_TIMESTAMP": "1709632801000000"})
    assert batch(save("\n".join([*[wrap(hit().strip())] * 3, odd])))["totals"]["pv"] == 3
