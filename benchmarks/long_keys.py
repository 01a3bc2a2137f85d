"""Memory when the keys are huge, against twice their text and 300 MiB."""

from collections.abc import Iterator

from benchmarks import logs
from benchmarks.batch import seven_tables
from benchmarks.live import resident_mib
from benchmarks.terminal import Dashboard
from benchmarks.timing import once


def memory() -> Iterator[tuple[str, str]]:
    for count, size in ((100_000, 4000), (300, 1_000_000)):
        path, allowed = logs.long_urls(count, size), 2 * count * size / 2**20 + 300
        yield f"{count:,} URLs of {size:,} bytes, batch", f"{once(seven_tables(path))}; {allowed:,.0f} allowed"
        screen = Dashboard(path)
        try:
            screen.seconds_until("live")
            screen.idle(8)
            yield "  the dashboard", f"{resident_mib(screen.process.pid, 'VmHWM'):,.0f} MiB"
        finally:
            screen.process.kill()
