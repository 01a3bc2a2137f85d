"""Files in HDFS, through hdfs-native. Every call has a deadline, because a frozen NameNode hangs the client."""

import errno
import os
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from threading import Thread
from typing import TypeVar

from hdfs_native import Client, FileStatus, WriteOptions
from typing_extensions import override

from logtop.errors import InputError, UsageError
from logtop.sources.paths import absolute, split_url
from logtop.sources.source import Entry, Kind, OpenFile, Stat, WritableSource

Result = TypeVar("Result")
_DEFAULT_DEADLINE = 30.0
#: Seconds before each further try at a write. A busy DataNode fails one, and hdfs-native does not try again.
_RETRY_WAITS = (0.4, 0.8, 1.6, 3.2)
#: By default a refused connection takes three minutes to report.
_SETTINGS = {"dfs.client.failover.max.attempts": "3"}


class Hdfs(WritableSource):
    """The source of `hdfs://` and `viewfs://` paths."""

    name = "HDFS"
    is_immutable = True
    has_checksums = True
    wildcards = "*?[{"

    @override
    def list(self, folder: str) -> Iterable[Entry]:
        statuses = _call(folder, lambda client: [*client.list_status(_path_of(folder))])
        return [Entry(posixpath.basename(status.path), _stat_of(status)) for status in statuses]

    @override
    def stat(self, path: str) -> Stat:
        return _stat_of(_call(path, lambda client: client.get_file_info(_path_of(path))))

    @override
    def open(self, path: str) -> OpenFile:
        return _HdfsFile(path)

    @override
    def glob(self, pattern: str) -> Iterable[str]:
        if not (statuses := _call(pattern, lambda client: client.glob_status(_path_of(pattern)))):
            raise _not_found(pattern)
        return [split_url(pattern)[0] + status.path for status in statuses]

    @override
    def is_taken(self, folder: str) -> bool:
        try:
            return self.stat(folder).kind is Kind.FILE or any(self.list(folder))
        except FileNotFoundError:
            return False

    @override
    def write_folder(self, folder: str, files: Mapping[str, bytes]) -> None:
        path = _path_of(folder)
        unfinished = posixpath.join(posixpath.dirname(path), f"_logtop-{uuid.uuid4().hex}")
        try:
            for name, content in files.items():
                _call(folder, partial(_write, posixpath.join(unfinished, name), content))
            # Overwriting replaces an empty folder, and HDFS refuses it for any other; but it would replace a file.
            if self.is_taken(folder):
                raise InputError(f"{folder}: something else has been put there meanwhile. Nothing was written.")
            _call(folder, lambda client: client.rename(unfinished, path, overwrite=True))
        except BaseException:
            with suppress(InputError, FileNotFoundError):
                _call(folder, lambda client: client.delete(unfinished, recursive=True))
            raise


class _HdfsFile:
    def __init__(self, url: str) -> None:
        self._url, self._reader = url, _call(url, lambda client: client.read(_path_of(url)))

    def read(self, offset: int, size: int) -> bytes:
        if (size := min(size, len(self._reader) - offset)) <= 0:
            return b""
        if len(data := _call(self._url, lambda client: self._reader.read_range(offset, size))) != size:
            raise InputError(f"{self._url}: HDFS gave fewer bytes than the file has. Check it with hdfs fsck.")
        return data

    def stat(self) -> Stat:
        return Stat(Kind.FILE, len(self._reader))

    def close(self) -> None:
        pass  # the reader holds nothing open


def _path_of(url: str) -> str:
    return split_url(absolute(url))[1]


def _stat_of(status: FileStatus) -> Stat:
    return Stat(Kind.FOLDER if status.isdir else Kind.FILE, status.length, status.modification_time * 10**6)


def _not_found(url: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "no such file or folder in HDFS", url)


def _write(path: str, content: bytes, client: Client) -> None:
    for wait in (*_RETRY_WAITS, None):
        try:
            with client.create(path, WriteOptions(overwrite=True)) as file:
                file.write(content)
            return
        except Exception as error:  # the client has no class for it
            if wait is None or "NotReplicatedYet" not in str(error):
                raise
            time.sleep(wait)


@cache
def _client(cluster: str) -> Client:
    return Client(None if cluster.endswith("://") else cluster, _SETTINGS)


def _deadline() -> float:
    try:
        return float(os.environ.get("LOGTOP_HDFS_TIMEOUT", _DEFAULT_DEADLINE))
    except ValueError:
        raise UsageError("LOGTOP_HDFS_TIMEOUT is a number of seconds.") from None


def _call(url: str, work: Callable[[Client], Result]) -> Result:
    """Does some work with the client for a URL. Raises FileNotFoundError, or InputError for any other failure."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(work(_client(split_url(url)[0])))
        except BaseException as error:  # a panic in the client is not an Exception
            answer.set_exception(error)

    deadline = _deadline()
    Thread(target=run, daemon=True).start()
    try:
        error = answer.exception(deadline)
    except TimeoutError:
        raise InputError(
            f"{url}: HDFS gave no answer in {deadline:g} s. Check the cluster, or raise LOGTOP_HDFS_TIMEOUT."
        ) from None
    if error is None:
        return answer.result()
    if isinstance(error, FileNotFoundError) or "FileNotFoundException" in str(error):
        raise _not_found(url)
    raise InputError(f"{url}: {_explained(error)}")


def _explained(error: BaseException) -> str:
    text = str(error)
    if denied := re.search(r"Permission denied[^\\\n]*", text):
        return f"{denied[0].replace('Permission', 'permission')}. Run as a user who may (HADOOP_USER_NAME, or kinit)."
    if re.search("refused|No route|unreachable|lookup address|failover", text, re.IGNORECASE):
        return f"the NameNode cannot be reached ({text.splitlines()[0][:120]}). Check its address, and HADOOP_CONF_DIR."
    first_line = (text.splitlines() or [type(error).__name__])[0][:200]
    return f"HDFS failed ({first_line}). Check the cluster and HADOOP_CONF_DIR, and try again."
