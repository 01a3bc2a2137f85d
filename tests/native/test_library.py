"""Whatever state the cache of compiled code is in, the answer is right."""

import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import SAMPLES

import logtop
from logtop.errors import InputError
from logtop.native import library


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Two empty caches, and a compiler that only counts its calls."""
    folders, calls = [tmp_path / "user", tmp_path / "package"], []
    monkeypatch.setattr(library, "cache_folders", lambda: list(map(str, folders)))
    monkeypatch.setattr(library, "_compiled", lambda: calls.append(1) or b"code %d" % len(calls))
    return folders


def cached_files(folders):
    return [path for folder in folders for path in folder.iterdir()]


def test_the_code_is_compiled_once_and_either_cache_will_do(folders):
    assert library.object_code() == library.object_code() == b"code 1"
    shutil.rmtree(folders[0])
    assert library.object_code() == b"code 1"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"7", lambda data: bytes(len(data))]
)
def test_a_damaged_cache_is_replaced(folders, damage):
    library.object_code()
    for path in cached_files(folders):
        path.write_bytes(damage(path.read_bytes()))
    assert library.object_code() == library.object_code() == b"code 2"


def test_code_for_another_processor_is_not_used_even_under_the_right_name(folders, monkeypatch):
    library.object_code()
    theirs = cached_files(folders)[0].read_bytes()
    monkeypatch.setattr(library, "_processor", lambda: ("another", ""))
    assert library.object_code() == b"code 2"
    for path in cached_files(folders):
        path.write_bytes(theirs)
    assert library.object_code() == b"code 3"


def test_a_file_that_others_could_have_written_is_not_run(folders):
    library.object_code()
    for path in cached_files(folders):
        path.chmod(0o666)
    assert library.object_code() == b"code 2"


def test_a_cache_that_cannot_be_written_is_done_without(folders):
    for folder in folders:
        folder.write_text("a file is in the folder's place")
    assert [library.object_code(), library.object_code()] == [b"code 1", b"code 2"]


def test_a_compiler_that_fails_is_told_in_one_line(monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(InputError, match=r"^Numba could not compile the scanner \(status 1\)"):
        library._compiled()


@pytest.mark.thorough
def test_two_first_runs_at_once_are_both_right_and_one_on_a_terminal_shows_progress(tmp_path):
    for package in ("logtop", "aggregators"):
        source = Path(logtop.__file__).parent.with_name(package)
        shutil.copytree(source, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    settings = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TERM": "xterm", "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", "from logtop.cli import main; main()", "batch", SAMPLES / "request.dat"]
    expected = subprocess.run(command, capture_output=True, check=True)
    screen, terminal = pty.openpty()
    runs = [
        subprocess.Popen(command, cwd=tmp_path, env=settings, stdout=subprocess.PIPE, stderr=errors)
        for errors in (terminal, subprocess.PIPE)
    ]
    shown = b""
    while b"Compiling the scanner" not in shown:
        shown += os.read(screen, 4096)
    while runs[0].poll() is None:  # a terminal that nobody reads would fill up, and stop the run
        if select.select([screen], [], [], 0.1)[0]:
            os.read(screen, 4096)
    assert [run.communicate() for run in runs] == [(expected.stdout, None), (expected.stdout, expected.stderr)]
    assert len(list((tmp_path / "cache" / "logtop").iterdir())) == 1
