"""Settings of the interpreter that make a run with an end faster, and that would let a long one hold more memory."""

import ctypes
import gc
from contextlib import suppress
from functools import cache

#: The largest buffer from which glibc still learns; any other allocator takes no notice.
_LARGE_BUFFER = 31 << 20
#: glibc's M_ARENA_MAX.
_MOST_HEAPS = -8


@cache
def tune_for_one_pass() -> None:
    """Makes the garbage collector and the allocator do less. Call it before the heavy imports."""
    gc.set_threshold(500_000)
    # Once it has freed a buffer this large, glibc keeps the memory of one block for the next, rather than ask anew.
    bytes(_LARGE_BUFFER)
    with suppress(AttributeError):  # and with one heap for all threads, it keeps less of that
        ctypes.CDLL(None).mallopt(_MOST_HEAPS, 1)
