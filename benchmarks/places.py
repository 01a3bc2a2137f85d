"""Whether logtop's own walk of an .mmdb file's tree is worth having, against the library's look-up of each address."""

import ipaddress
import random
import time
from collections.abc import Iterator
from typing import Any

import maxminddb
import polars as pl

from benchmarks import logs
from logtop.enrich.mmdb import Database


def _city(record: Any) -> str | None:
    return str(record["city"]["names"]["en"]) if record else None


def look_ups() -> Iterator[tuple[str, str]]:
    path, chance = str(logs.city_database()), random.Random(1)
    for count in (10_000, 100_000, 1_000_000):
        addresses = pl.Series([str(ipaddress.IPv4Address(chance.getrandbits(32))) for _ in range(count)])
        start = time.process_time()
        walked = Database(path).describe(addresses, _city).to_list()
        middle, reader = time.process_time(), maxminddb.open_database(path)
        is_same = walked == [_city(reader.get(address)) for address in addresses]
        figures = f"walk {middle - start:.2f} s, library {time.process_time() - middle:.2f} s of CPU"
        yield f"{count:,} distinct addresses", figures if is_same else "WRONG"
