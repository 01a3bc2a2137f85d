"""Decides how many threads logtop and its libraries use."""

import os
import sys

_HAS_USER_CHOSEN = "POLARS_MAX_THREADS" in os.environ


def usable_cores() -> int:
    """Counts the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def limit_library_threads() -> None:
    """Keeps NumPy and Polars from starting more threads than help. Call it before they are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread per core that we never use
    # Our own workers keep the cores busy, and every call into Polars pays for waking its threads.
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(1, usable_cores() // 2)))


def give_polars_every_core() -> None:
    """Lets Polars use all cores, for a run of a few long calls. It has no effect once Polars is imported."""
    if not _HAS_USER_CHOSEN and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(usable_cores())
