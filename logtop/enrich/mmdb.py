"""Look-ups of many addresses at once in one .mmdb file."""

from collections.abc import Callable
from typing import Any

import maxminddb
import polars as pl

from logtop.errors import InputError
from logtop.sources.paths import unreadable


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._reader = maxminddb.open_database(path)
        except OSError as error:
            raise unreadable(path, error) from None
        except (maxminddb.InvalidDatabaseError, ValueError):
            raise self._damaged() from None

    def is_of_kind(self, *words: str) -> bool:
        return any(word in self._reader.metadata().database_type.lower() for word in words)

    def describe(self, addresses: pl.Series, describe: Callable[[Any], str | None]) -> pl.Series:
        return pl.Series([self._describe(address, describe) for address in addresses.to_list()], dtype=pl.String)

    def _describe(self, address: str | None, describe: Callable[[Any], str | None]) -> str | None:
        try:
            record = self._reader.get(address.removeprefix("::ffff:") if "." in address else address) if address else None
        except maxminddb.InvalidDatabaseError:
            raise self._damaged() from None
        except ValueError:  # a host name, or IPv6 in a database without it
            return None
        return describe(record) if record else None

    def _damaged(self) -> InputError:
        return InputError(f"{self.path}: not a whole .mmdb database. Download it again, or remove it.")
