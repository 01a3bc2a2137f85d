"""The installed command in a real terminal."""

import shlex
import subprocess

import pytest
from support import LOGTOP, SAMPLES, program, wait_until

LOG = shlex.quote(str(SAMPLES / "access.log"))


@pytest.fixture
def terminal(tmp_path):
    def tmux(*arguments):
        command = [program("tmux"), "-u", "-f", "/dev/null", "-S", tmp_path / "socket", *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def start(script):
        tmux(
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "sh",
            "-c",
            f"{script}; echo exit=$? $(stty -a | grep -o ' -*echo '); sleep 60",
        )

    def shows(text):
        assert wait_until(lambda: text in tmux("capture-pane", "-p")), tmux("capture-pane", "-p")

    tmux.start, tmux.shows = start, shows
    yield tmux
    tmux("kill-server")


def test_a_pipe_leaves_the_keyboard_free_and_typing_ahead_lands_right(terminal):
    terminal.start(f"cat {LOG} | {LOGTOP} watch -")
    terminal.shows("PV 5,741")
    terminal("send-keys", "-l", "/page=/q\rt5dbr\r")
    terminal.shows("page=/q › last 5 min")
    terminal.shows("1 Browsers")
    terminal("send-keys", "q")
    terminal.shows("exit=0 echo")


@pytest.mark.thorough
def test_sigterm_restores_the_terminal(terminal, tmp_path):
    terminal.start(f"sh -c 'echo $$ >{tmp_path}/pid; exec {LOGTOP} demo'")
    terminal.shows("/api/")
    subprocess.run(["kill", (tmp_path / "pid").read_text().strip()], check=True)
    terminal.shows("exit=0 echo")


@pytest.mark.thorough
def test_a_file_that_is_no_log_ends_with_the_reason(terminal):
    terminal.start(f"{LOGTOP} watch {SAMPLES / 'words.txt'}")
    terminal.shows("exit=1 echo")
    terminal.shows("logtop: ")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("setting", "has_colour"), [("NO_COLOR=1", False), ("", True)])
def test_batch_draws_bars_and_honours_no_color(terminal, setting, has_colour):
    terminal.start(f"{setting} {LOGTOP} batch {LOG} --by page")
    terminal.shows("exit=0")
    terminal.shows("━━")
    assert ("\x1b[" in terminal("capture-pane", "-p", "-e")) == has_colour


@pytest.mark.thorough
@pytest.mark.parametrize("command", ["demo", f"watch {LOG}"])
def test_closing_the_terminal_ends_it(terminal, tmp_path, command):
    # Like make, the parent outlives the signal and does not pass it on.
    child = shlex.quote(f"echo $$ >{tmp_path}/pid; TMPDIR={tmp_path} exec {LOGTOP} {command}")
    terminal.start(f"trap 'exit' HUP; sh -c {child}")
    terminal.shows("/api/")
    terminal("kill-server")
    state = ["ps", "-o", "state=", "-p", (tmp_path / "pid").read_text().strip()]
    assert wait_until(lambda: subprocess.run(state, capture_output=True).stdout.strip() in (b"", b"Z"))
    assert not list(tmp_path.glob("logtop-demo-*"))
