"""The command: statuses, streams, settings, and reports that keep log text harmless."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest
from support import LOGTOP, SAMPLES, batch, command, hit, installed, printed, table

from logtop import __version__
from logtop.errors import UsageError


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("arguments", "status", "told"),
    [
        (["batch", "/no/such.log"], 1, "/no/such.log: no such file"),
        (["batch", "/no/*.log"], 1, "no file matches"),
        (["batch", SAMPLES / "words.txt"], 1, "no line is recognised"),
        (["batch", SAMPLES / "common.log", "--top", "-1"], 2, "--top"),
        (["batch", SAMPLES / "common.log", "--by", "ip,page", "--output", "csv"], 2, "one table"),
        (["watch", SAMPLES / "common.log"], 2, "--output json"),
        (["watch", SAMPLES / "words.txt", "--output", "json"], 1, "no line is recognised"),
    ],
)
def test_failures_are_brief_and_print_no_report(arguments, status, told):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert told in done.stderr and len(done.stderr.splitlines()) <= 2


def test_the_installed_program_exits_with_the_status_of_its_command():
    done = installed("batch", "/no/such.log")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", command("batch", "/no/such.log").stderr)


def test_rejected_lines_are_counted_and_placed(save, capsys):
    path = save(hit() + "\n" + hit(status="OK") + hit() + "junk\n")
    assert batch(path)["lines"] == {"read": 4, "counted": 2, "filtered": 0, "rejected": 2}
    assert re.search(
        r"2 of 4 lines rejected\n.*access.log:3: expected the status.*\n.*access.log:5: ", capsys.readouterr().err
    )


def test_an_empty_file_gives_zeros(save):
    assert batch(save(""))["totals"] == {"pv": 0, "uv": 0, "bytes": 0}
    assert printed("batch", save(""), "--output", "csv") == "page,pv,uv,bytes\n"


def test_a_pipe_in_and_head_out():
    many = "".join(hit(f"/{number}") for number in range(20_000)).encode()
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", '"$0" batch - --top 0 | head -1', LOGTOP], input=many, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"(stdin)  combined \xc2\xb7 20,000 lines\n", b"")


def test_watch_of_a_pipe_ends_with_the_batch_report():
    done = command("watch", "-", "--output", "json", stdin=(SAMPLES / "access.log").read_bytes().rstrip())
    assert json.loads(done.stdout.splitlines()[-1]) == batch(SAMPLES / "access.log")


def test_a_flag_beats_a_variable_which_beats_the_config(own_home, monkeypatch):
    config = own_home / "config/logtop/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text('top = 1\nby = ["ip"]\ninterval = 5\n[batch]\nwhere = ["status=200"]\n')

    def shown(*options):
        report = batch(SAMPLES / "common.log", *options)
        assert report["lines"]["filtered"]
        return len(table(report, "ip"))

    assert shown() == 1
    monkeypatch.setenv("LOGTOP_TOP", "2")
    assert (shown(), shown("--top", "3")) == (2, 3)
    config.write_text("topp = 1\n")
    with pytest.raises(UsageError, match="'topp' is not an option"):
        shown()


def test_log_text_stays_text(save):
    path = save(hit("/<img src=x>", agent="=cmd()") + hit("/[b]", agent="\x1b[2J\x9b\u202e") + hit(agent="@x\ty"))
    for output in ("table", "html", "csv", "tsv"):
        assert not re.search("[\x1b\x9b\u202e]", printed("batch", path, "--by", "agent", "--output", output))
    page = printed("batch", path, "--output", "html")
    assert "&lt;img src=x&gt;" in page and not re.search(r"<img|<script|<link|url\(", page)
    cells = [row[0] for row in csv.reader(io.StringIO(printed("batch", path, "--by", "agent", "--output", "csv")))]
    assert cells == ["agent", "\\x1b[2J\\x9b\\u202e", "'=cmd()", "'@x\\x09y"]
    assert ("\x1b[2J\x9b\u202e", 1) in table(batch(path, "--by", "agent"), "agent")


def modules_after(*arguments):
    code = (
        "import sys; from logtop.cli.commands import logtop; logtop.main(sys.argv[1:],"
        " standalone_mode=False); print(*sys.modules)"
    )
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    ).stdout.split()


def test_light_commands_stay_light():
    assert not {"polars", "numpy", "textual"} & set(modules_after("batch", "--help"))
    assert not {"textual", "watchdog", "hdfs_native", "urllib.request", "sqlite3", "jinja2"} & set(
        modules_after("batch", SAMPLES / "request.dat")
    )


def test_version_and_completion():
    assert installed("--version").stdout == f"logtop {__version__}\n"
    assert "_LOGTOP_COMPLETE" in command("completion", "zsh").stdout
    typed = {"_LOGTOP_COMPLETE": "bash_complete", "COMP_WORDS": "logtop batch x --by ip,prov", "COMP_CWORD": "4"}
    assert command(env=typed).stdout == "plain,ip,province\n"


def test_spark_without_its_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "py4j.protocol", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[spark\]'"):
        batch(SAMPLES / "common.log", "--engine", "spark")
