"""How much memory there is to count in, and how much some counts take."""

import ctypes
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

#: Where a container's limit is, under cgroup v2 and v1.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_size() -> int:
    """The machine's, or less if a container or `ulimit -v` allows less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0] // 4]
    for path in _LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(size for size in sizes if size > 0)


def peak_memory() -> int:
    """The most bytes that this process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def give_back_free_memory() -> None:
    """Returns to the system what a burst of work has freed. glibc would otherwise keep it."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def size_of_arrays(root: object) -> int:
    """The bytes of all NumPy arrays in some lists, tuples and objects. A buffer that several share counts once."""
    sizes, left = {}, [root]
    while left:
        if isinstance(item := left.pop(), np.ndarray):
            owner = item.base if isinstance(item.base, np.ndarray) else item
            sizes[id(owner)] = owner.nbytes if all(owner.strides) else 0
        else:
            left += item if isinstance(item, list | tuple) else getattr(item, "__dict__", {}).values()
    return sum(sizes.values())
