"""The installed dashboard on a pseudo-terminal of 160x48."""

import fcntl
import os
import select
import shutil
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterator
from pathlib import Path
from threading import Thread

from benchmarks import logs
from benchmarks.timing import LOGTOP, percentile

_LINES = 10_000_000


class Dashboard:
    def __init__(self, *arguments: str | Path) -> None:
        self._terminal, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
        self.process = subprocess.Popen([LOGTOP, "watch", *arguments], stdin=theirs, stdout=theirs, stderr=theirs)

    def seconds_until(self, *texts: str, key: bytes = b"") -> float:
        start, shown, awaited = time.perf_counter(), b"", list(texts)
        os.write(self._terminal, key)
        while awaited := [text for text in awaited if text.encode() not in shown]:
            if not select.select([self._terminal], [], [], 120)[0]:
                raise TimeoutError(awaited)
            shown = shown[-200:] + os.read(self._terminal, 1 << 16)
        return time.perf_counter() - start

    def idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._terminal], [], [], left)[0]:
                os.read(self._terminal, 1 << 16)

    def share_of_a_core(self, seconds: float) -> float:
        before = cpu_seconds(self.process.pid)
        self.idle(seconds)
        return (cpu_seconds(self.process.pid) - before) / seconds


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def total_text(count: int) -> str:
    """The header's PV, between the codes that colour it. The count of lines read runs ahead of it."""
    return f"m{count:,}\x1b"


def _writer(path: Path, lines: list[bytes], per_second: int, seconds: int) -> Thread:
    each = per_second // 50
    texts = [b"".join(lines[first : first + each]) for first in range(0, min(len(lines), each * 50 * seconds), each)]

    def write() -> None:
        start = time.monotonic()
        with path.open("ab", buffering=0) as file:
            for step in range(50 * seconds):
                time.sleep(max(0.0, start + step / 50 - time.monotonic()))
                file.write(texts[step % len(texts)])

    thread = Thread(target=write)
    thread.start()
    return thread


def dashboard() -> Iterator[tuple[str, str]]:
    chunks = logs.chunks("combined", _LINES, seed=2, start=logs.START + 259_200)
    fresh = [line for _ in range(8) for line in next(chunks).splitlines(keepends=True)]
    with tempfile.TemporaryDirectory(dir=logs.FOLDER) as folder:
        path = Path(shutil.copy(logs.log("combined", _LINES), folder))
        screen = Dashboard(path)
        try:
            screen.seconds_until(total_text(_LINES))
            yield "w, straight after loading", f"{screen.seconds_until('Looked for', key=b'w'):.2f} s"
            screen.seconds_until("drill", key=b"\x1b")
            screen.idle(4)
            yield "idle", f"{screen.share_of_a_core(20):.1%} of a core"
            count, delays = _LINES, []
            for pause in (3, 0.1, 0.17, 0.23, 0.31) * 6:
                screen.idle(pause)
                with path.open("ab") as file:
                    file.write(fresh[0])
                count += 1
                delays.append(screen.seconds_until(total_text(count)))
            yield (
                "an appended line on screen",
                f"median {percentile(delays, 50):.2f} s, worst of 30 {max(delays):.2f} s",
            )
            writer = _writer(path, fresh, 1000, 22)
            screen.idle(2)
            yield "1,000 lines a second", f"{screen.share_of_a_core(19):.1%} of a core"
            writer.join()
            keys, lags = list[float](), list[float]()
            for burst in range(1, 4):
                writer = _writer(path, fresh, 200_000, 10)
                while writer.is_alive():
                    for key, footnote in ((b"j", " 2 of "), (b"k", " 1 of ")):
                        screen.idle(0.07)
                        keys.append(screen.seconds_until(footnote, key=key))
                lags.append(screen.seconds_until(total_text(count + 22_000 + 2_000_000 * burst)))
                screen.idle(2)
            behind = ", ".join(f"{lag:.2f}" for lag in lags)
            yield "200,000 lines a second", f"{behind} s behind; keys p95 {percentile(keys, 95) * 1000:.0f} ms"
        finally:
            screen.process.kill()
