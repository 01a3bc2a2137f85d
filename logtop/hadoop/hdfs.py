"""Files in HDFS, through hdfs-native. Every call has a deadline, because a frozen NameNode hangs the client."""

import os
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from threading import Thread
from typing import TypeVar

from hdfs_native import Client, FileStatus, WriteOptions

from logtop.client.notices import Notice
from logtop.errors import InputError, UsageError
from logtop.sources.paths import Input, is_hadoop_part, is_hidden, partitions_of, unfinished_job

Result = TypeVar("Result")
_DEFAULT_DEADLINE = 30.0
#: Seconds before each further try at a write. A busy DataNode fails one, and hdfs-native does not try again.
_RETRY_WAITS = (0.4, 0.8, 1.6, 3.2)
#: By default a refused connection takes three minutes to report.
_SETTINGS = {"dfs.client.failover.max.attempts": "3"}


def _split(url: str) -> tuple[str, str]:
    """Not urlsplit, since ? and # are ordinary in a path."""
    scheme, _, rest = url.partition("://")
    authority, _, path = rest.partition("/")
    return f"{scheme}://{authority}", posixpath.normpath(f"/{path.lstrip('/')}")


@cache
def _client(cluster: str) -> Client:
    return Client(None if cluster.endswith("://") else cluster, _SETTINGS)


def _deadline() -> float:
    try:
        return float(os.environ.get("LOGTOP_HDFS_TIMEOUT", _DEFAULT_DEADLINE))
    except ValueError:
        raise UsageError("LOGTOP_HDFS_TIMEOUT is a number of seconds.") from None


def _call(url: str, work: Callable[[Client], Result]) -> Result:
    """Raises FileNotFoundError, or InputError for all else."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(work(_client(_split(url)[0])))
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
        raise FileNotFoundError(url)
    raise InputError(f"{url}: {_explained(error)}")


def _explained(error: BaseException) -> str:
    text = str(error)
    if denied := re.search(r"Permission denied[^\\\n]*", text):
        return f"{denied[0].replace('Permission', 'permission')}. Run as a user who may (HADOOP_USER_NAME, or kinit)."
    if re.search("refused|No route|unreachable|lookup address|failover", text, re.IGNORECASE):
        return f"the NameNode cannot be reached ({text.splitlines()[0][:120]}). Check its address, and HADOOP_CONF_DIR."
    first_line = (text.splitlines() or [type(error).__name__])[0][:200]
    return f"HDFS failed ({first_line}). Check the cluster and HADOOP_CONF_DIR, and try again."


def list_files(url: str, notices: list[Notice]) -> Iterator[Input]:
    cluster, path = _split(url)
    try:
        matches = _matches(url, path)
        for status in matches:
            if any(map(is_hidden, set(status.path.split("/")) - set(path.split("/")))):
                continue
            for file in _walk(cluster, status, notices):
                name = cluster + file.path
                is_required = file.path == path or is_hadoop_part(name)
                yield Input(name, file.length, partial(_read, name, file.length), is_required, partitions_of(file.path))
    except FileNotFoundError as error:
        raise InputError(f"{error}: no such file or folder in HDFS. Check the path.") from None


def _matches(url: str, path: str) -> list[FileStatus]:
    try:
        return [_call(url, lambda client: client.get_file_info(path))]
    except FileNotFoundError:
        if any(char in path for char in "*?[{") and (matches := _call(url, lambda client: client.glob_status(path))):
            return sorted(matches, key=lambda status: status.path)
        raise


def _walk(cluster: str, status: FileStatus, notices: list[Notice]) -> Iterator[FileStatus]:
    if not status.isdir:
        yield status
        return
    entries = _call(cluster + status.path, lambda client: list(client.list_status(status.path)))
    by_name = {posixpath.basename(entry.path): entry for entry in entries}
    notices += unfinished_job(cluster + status.path, by_name)
    for name in sorted(by_name):
        if not is_hidden(name):
            yield from _walk(cluster, by_name[name], notices)


def _read(url: str, listed_size: int, offset: int, step: int) -> Iterator[bytes]:
    try:
        file = _call(url, lambda client: client.read(_split(url)[1]))
        if (size := len(file)) < listed_size:
            raise InputError(f"{url}: it has shrunk since it was listed. Try again.")
        for start in range(offset, size, step):
            length = min(step, size - start)
            chunk = _call(url, partial(lambda start, length, client: file.read_range(start, length), start, length))
            if len(chunk) != length:
                raise InputError(f"{url}: HDFS gave fewer bytes than the file has. Check it with hdfs fsck.")
            yield chunk
    except FileNotFoundError:
        raise InputError(f"{url}: it was removed while being read. Try again.") from None


def is_taken(url: str) -> bool:
    path = _split(url)[1]
    try:
        return _call(
            url, lambda client: not client.get_file_info(path).isdir or any(True for _ in client.list_status(path))
        )
    except FileNotFoundError:
        return False


def write_folder(url: str, files: Mapping[str, bytes]) -> None:
    """Written under a hidden name, in the order given, and then renamed."""
    path = _split(url)[1]
    unfinished = posixpath.join(posixpath.dirname(path), f"_logtop-{uuid.uuid4().hex}")

    def write(name: str, client: Client) -> None:
        for wait in (*_RETRY_WAITS, None):
            try:
                with client.create(posixpath.join(unfinished, name), WriteOptions(overwrite=True)) as file:
                    file.write(files[name])
                return
            except Exception as error:  # the client has no class for it
                if wait is None or "NotReplicatedYet" not in str(error):
                    raise
                time.sleep(wait)

    try:
        for name in files:
            _call(url, partial(write, name))
        # Overwriting replaces an empty folder, and HDFS refuses it for any other; but it would replace a file.
        if is_taken(url):
            raise InputError(f"{url}: something else has been put there meanwhile. Nothing was written.")
        _call(url, lambda client: client.rename(unfinished, path, overwrite=True))
    except BaseException:
        with suppress(InputError, FileNotFoundError):
            _call(url, lambda client: client.delete(unfinished, recursive=True))
        raise
