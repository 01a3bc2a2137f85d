"""Objects in S3, or in any service that speaks its protocol, through boto3."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from hashlib import blake2b
from threading import Lock
from typing import Any, TypeVar

from typing_extensions import override

from logtop.client.notices import Notice, Topic
from logtop.errors import UsageError
from logtop.hadoop.layout import is_hidden
from logtop.sources.dates import MARGIN, date_in
from logtop.sources.paths import split_url
from logtop.sources.prefetch import FETCHERS
from logtop.sources.source import UNREACHABLE, Kind, ObjectStore, OpenFile, Stat

try:
    import boto3
    from botocore import exceptions
    from botocore.config import Config
except ImportError:
    raise UsageError('s3:// needs boto3. In logtop\'s folder, run: pip install ".[s3]"') from None

Result = TypeVar("Result")
#: boto3 makes so many attempts at a request that is throttled or gets no answer, unless AWS_MAX_ATTEMPTS is set.
_ATTEMPTS = 6
_EXPIRED = ("ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidAccessKeyId")
_THROTTLED = ("SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded", "RequestTimeout")
_NO_ANSWER = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_CUT_SHORT = (exceptions.ResponseStreamingError, exceptions.ReadTimeoutError, exceptions.IncompleteReadError)


class S3(ObjectStore):
    """The source of `s3://` paths. A path is an object, a folder, the start of some names, or a glob."""

    name = "S3"

    def __init__(self) -> None:
        self._clients: dict[object, Any] = {}
        self._lock = Lock()

    @override
    def stat(self, path: str) -> Stat:
        head = self.call(path, lambda client: client.head_object(**_address(path)))
        return _stat_of({**head, "Size": head["ContentLength"]})

    @override
    def open(self, path: str) -> OpenFile:
        return _Object(self, path)

    @override
    def find(self, path: str, since: float | None, notices: list[Notice]) -> Iterator[tuple[str, Stat]]:
        bucket, key = split_url(path)[0], _address(path)["Key"]
        if key and not key.endswith("/"):
            try:
                yield path, self.stat(path)
                return
            except UNREACHABLE:
                raise
            except OSError:  # nothing has that very name, or else the listing will say what is wrong
                pass
        prefix = key[: min((key.index(char) for char in self.wildcards if char in key), default=len(key))]
        pattern = key.removesuffix("/").split("/") if prefix != key else []
        if key and not pattern and not key.endswith("/") and self._page(path, f"{key}/", MaxKeys=1).get("Contents"):
            prefix += "/"  # so that `logs` does not also mean `logs-old`
        typed, has_skipped, page = prefix.count("/"), False, self._page(path, prefix)
        while True:
            old = None
            for each in page.get("Contents", ()):
                parts, date = each["Key"].split("/"), date_in(each["Key"]) if since else None
                old = date if date and since and date.is_before(since) else None
                if not parts[-1] or any(map(is_hidden, parts[typed:])) or not _matches(parts, pattern):
                    continue
                if old or (since and each["LastModified"].timestamp() + MARGIN < since):
                    has_skipped = True
                else:
                    yield f"{bucket}/{each['Key']}", _stat_of(each)
            if not page.get("IsTruncated"):
                break
            # Names are listed in order, so after a page that ends among old days, the rest of those can be passed over.
            onward = {"StartAfter": old.name_for(since)} if old and since else {}
            page = self._page(path, prefix, **onward or {"ContinuationToken": page["NextContinuationToken"]})
        if has_skipped:
            notices.append(Notice(Topic.NOTE, f"Objects in {path} that are dated well before the period were not read"))

    def call(self, path: str, work: Callable[[Any], Result]) -> Result:
        """Does some work with the client. Raises OSError."""
        client = None
        try:
            try:
                return work(client := self._client())
            except _CUT_SHORT:  # boto3 tries again only until an answer has begun
                return work(client)
            except exceptions.ClientError as error:
                if error.response["Error"].get("Code") not in _EXPIRED:
                    raise
            # A new client reads the credentials anew, and another program may have renewed them.
            return work(client := self._client(client))
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            if isinstance(error, exceptions.NoCredentialsError):
                self._clients.clear()
            raise _as_os_error(error, path) from None

    def _page(self, path: str, prefix: str, **more: object) -> Any:
        bucket = _address(path)["Bucket"]
        return self.call(path, lambda client: client.list_objects_v2(Bucket=bucket, Prefix=prefix, **more))

    def _client(self, stale: object = None) -> Any:
        """One client serves all threads, for as long as the settings in the environment stay the same."""
        settings = tuple(map(os.environ.get, ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ENDPOINT_URL")))
        with self._lock:
            if self._clients.get(settings, stale) is stale:
                attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", _ATTEMPTS))
                retries = {"mode": "standard", "total_max_attempts": attempts}
                config = Config(retries=retries, connect_timeout=10, read_timeout=30, max_pool_connections=2 * FETCHERS)
                self._clients = {settings: boto3.session.Session().client("s3", config=config)}
            return self._clients[settings]


class _Object:
    """All that is read of it is from one version. If it is replaced meanwhile, the reading fails."""

    def __init__(self, source: S3, path: str) -> None:
        self._source, self._path, self._request = source, path, _address(path)
        self._size: int | None = None

    def read(self, offset: int, size: int) -> bytes:
        def get(client: Any) -> bytes:
            try:
                answer = client.get_object(**self._request, Range=f"bytes={offset}-{offset + size - 1}")
            except exceptions.ClientError as error:
                if error.response["Error"].get("Code") == "InvalidRange":
                    return b""
                raise
            data: bytes = answer["Body"].read()
            self._request["IfMatch"] = answer["ETag"]
            self._size = int(answer.get("ContentRange", "").rpartition("/")[2] or len(data))
            return data

        return (
            b"" if not size or (self._size is not None and offset >= self._size) else self._source.call(self._path, get)
        )

    def stat(self) -> Stat:
        return self._source.stat(self._path)

    def close(self) -> None:
        pass  # nothing is held open between reads


def _address(path: str) -> dict[str, str]:
    bucket, key = split_url(path)
    return {"Bucket": bucket.removeprefix("s3://"), "Key": key[1:]}


def _stat_of(entry: dict[str, Any]) -> Stat:
    version = int.from_bytes(blake2b(entry["ETag"].encode(), digest_size=7).digest())
    return Stat(Kind.FILE, entry["Size"], int(entry["LastModified"].timestamp()) * 10**9, version=version)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob matches a name, or a folder above it. Both are cut at their slashes."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return (parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])) and _matches(parts[1:], pattern[1:])


def _as_os_error(error: Exception, path: str) -> OSError:
    if isinstance(error, _NO_ANSWER):
        return ConnectionError(errno.EHOSTUNREACH, "S3 does not answer. Check the network and AWS_ENDPOINT_URL", path)
    if isinstance(error, exceptions.NoCredentialsError):
        return OSError(0, "there are no AWS credentials. Set AWS_PROFILE, or the two variables for a key", path)
    if isinstance(error, exceptions.TokenRetrievalError | exceptions.SSOError | exceptions.CredentialRetrievalError):
        return ConnectionError(0, "the AWS credentials have expired or cannot be had. Log in again", path)
    if not isinstance(error, exceptions.ClientError):
        return OSError(0, str(error).partition("\n")[0].removesuffix(".").removesuffix(":"), path)
    code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"].get("HTTPStatusCode", 0)
    if code in _EXPIRED[:2]:
        return ConnectionError(0, "the AWS credentials have expired. Renew them", path)
    if code in _THROTTLED or status == 429 or status >= 500:
        return ConnectionError(0, f"S3 is throttling requests, or failing ({code})", path)
    if status == 412:
        return ConnectionError(0, "an object was replaced while it was being read", path)
    if status == 404:
        return FileNotFoundError(errno.ENOENT, "no such bucket" if code == "NoSuchBucket" else "no such object", path)
    return OSError(0, f"S3 refused ({code}): {error.response['Error'].get('Message', '').removesuffix('.')}", path)
