"""Fetches small remote files side by side, ahead of their turn."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from logtop.sources.blocks import BLOCK_SIZE
from logtop.sources.paths import Input, is_url

FETCHERS = 16
#: How far fetching may run ahead of reading: in files, and in bytes.
_MOST_FILES, _MOST_BYTES = 1024, 4 * BLOCK_SIZE
#: A larger file is read in steps, and with --since perhaps only in part.
_SMALL_FILE = 4 << 20


def prefetched(inputs: Iterable[Input]) -> Iterator[Input]:
    """Yields the same inputs in the same order. An error in fetching one is raised when it is read."""
    ahead: deque[Input] = deque()
    pool, size = ThreadPoolExecutor(FETCHERS), 0
    try:
        for item in inputs:
            if item.size and item.size < _SMALL_FILE and is_url(item.name):
                item = replace(item, read=partial(_read_fetched, pool.submit(_fetch, item)))
            ahead.append(item)
            size += min(item.size or 0, _SMALL_FILE)
            while len(ahead) > _MOST_FILES or size > _MOST_BYTES:
                size -= min(ahead[0].size or 0, _SMALL_FILE)
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()
    finally:
        # The last input may not have been read yet, so only an early end cancels the rest.
        pool.shutdown(wait=False, cancel_futures=bool(ahead))


def _fetch(item: Input) -> bytes:
    return b"".join(item.read(0, _SMALL_FILE))


def _read_fetched(fetch: Future[bytes], offset: int, step: int) -> Iterator[bytes]:
    data = fetch.result()
    yield from (data[start : start + step] for start in range(offset, len(data), step))
