"""Fetches DB-IP City Lite. This is the only code that goes to the network without being given an address."""

import os
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from http.client import HTTPException, HTTPResponse

from logtop.enrich.mmdb import Database
from logtop.errors import InputError
from logtop.files import replacing
from logtop.sources.codecs import decompress
from logtop.version import __version__

ATTRIBUTION = "IP Geolocation by DB-IP (https://db-ip.com), licensed under CC BY 4.0"
_FILE_NAME = "dbip-city-lite.mmdb"
_TIMEOUT = 30


def download(base_url: str, folder: str, today: date, on_progress: Callable[[int, int | None], None]) -> str:
    """Downloads the newest database into a folder, and gives its path. Only a whole one replaces an earlier one."""
    target = os.path.join(folder, _FILE_NAME)
    try:
        os.makedirs(folder, exist_ok=True)
        with _newest(base_url, today) as response, replacing(target) as draft:
            with open(draft, "wb") as file:
                file.writelines(decompress(response.url, _chunks(response, on_progress)))
                file.flush()
                os.fsync(file.fileno())
            try:
                Database(draft)
            except InputError:
                raise InputError(f"{response.url}: what came is not an .mmdb database. Try again later.") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = error.reason if type(error) is urllib.error.URLError else error
        raise InputError(
            f"{base_url}: the download failed ({reason}). Try again, or give a file with --geoip."
        ) from None
    with open(os.path.join(folder, "dbip-attribution.txt"), "w") as credit:
        credit.write(ATTRIBUTION + "\n")
    return target


def _newest(base_url: str, today: date) -> HTTPResponse:
    def fetch(month: date) -> HTTPResponse:
        url = f"{base_url.rstrip('/')}/dbip-city-lite-{month:%Y-%m}.mmdb.gz"
        request = urllib.request.Request(url, headers={"User-Agent": f"logtop/{__version__}"})
        response: HTTPResponse = urllib.request.urlopen(request, timeout=_TIMEOUT)
        return response

    try:
        return fetch(today)
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
    # Early in a month only the last one's file exists.
    return fetch(today.replace(day=1) - timedelta(days=1))


def _chunks(response: HTTPResponse, on_progress: Callable[[int, int | None], None]) -> Iterator[bytes]:
    total = response.length
    for chunk in iter(partial(response.read, 1 << 18), b""):
        on_progress(len(chunk), total)
        yield chunk
