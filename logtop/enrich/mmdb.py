"""Look-ups of many addresses at once in one .mmdb file."""

import ipaddress
from collections.abc import Callable
from itertools import islice
from typing import Any

import maxminddb
import numpy as np
import polars as pl

from aggregators.columns.addresses import packed_address
from aggregators.columns.arrays import Ints
from logtop.errors import InputError
from logtop.sources.paths import unreadable


class Database:
    """Looks up addresses in one .mmdb file. Any method raises InputError if the file proves damaged."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._reader = maxminddb.open_database(path)
            stored = np.memmap(path, np.uint8, "r")
        except OSError as error:
            raise unreadable(path, error) from None
        except (maxminddb.InvalidDatabaseError, ValueError):
            raise self._damaged() from None
        metadata = self._reader.metadata()
        self._node_count, self._record_bits = metadata.node_count, metadata.record_size
        if self._node_count * self._record_bits // 4 > len(stored):
            raise self._damaged()
        #: The four bytes that begin at each offset.
        self._words: Ints = np.ndarray(len(stored) - 3, ">u4", stored, strides=(1,))
        #: The node to start from, by the length of the address. In an IPv6 tree, IPv4 lies under 96 zero bits.
        self._roots = {4: 0}
        if metadata.ip_version == 6:
            self._roots = {4: int(self._walk(np.zeros(1, np.int64), np.zeros((1, 12), np.uint8))[0]), 16: 0}
        self._answers: dict[tuple[int, object], str | None] = {}
        self.kind = str(metadata.database_type)

    def some_records(self) -> list[Any]:
        """Gives a sample of the records: the first few, and those of addresses from all over."""
        addresses = (ipaddress.IPv4Address(number << 24 | 0x080808) for number in range(1, 224, 7))
        try:
            return [*(record for _, record in islice(self._reader, 30)), *map(self._reader.get, addresses)]
        except (maxminddb.InvalidDatabaseError, ValueError, TypeError):
            raise self._damaged() from None

    def describe(self, addresses: pl.Series, describe: Callable[[Any], str | None]) -> pl.Series:
        """Gives what `describe` makes of each address's record. Decoding is slow, so each record is decoded once."""
        packed = [packed_address(address) for address in addresses.to_list()]
        records = np.zeros(len(packed), np.int64)
        for size, root in self._roots.items():
            places = [place for place, address in enumerate(packed) if len(address) == size]
            octets = np.frombuffer(b"".join(packed[place] for place in places), np.uint8).reshape(-1, size)
            records[places] = self._walk(np.full(len(places), root), octets)
        known, examples, inverse = np.unique(records, return_index=True, return_inverse=True)
        answers = [
            self._answer(record, packed[example], describe) if record > self._node_count else None
            for record, example in zip(known.tolist(), examples.tolist(), strict=True)
        ]
        return pl.Series(answers, dtype=pl.String).gather(inverse)

    def _answer(self, record: int, address: bytes, describe: Callable[[Any], str | None]) -> str | None:
        if (record, describe) not in self._answers:
            try:
                self._answers[record, describe] = describe(self._reader.get(ipaddress.ip_address(address)))
            except (maxminddb.InvalidDatabaseError, ValueError, TypeError):
                raise self._damaged() from None
        return self._answers[record, describe]

    def _walk(self, nodes: Ints, octets: Ints) -> Ints:
        """Follows the search tree for all addresses at once, bit by bit. A node past `_node_count` is a record."""
        walking = np.arange(len(nodes))
        for bit in range(8 * octets.shape[1]):
            if not len(walking := walking[nodes[walking] < self._node_count]):
                break
            is_right = octets[walking, bit // 8] >> (7 - bit % 8) & 1
            nodes[walking] = self._child(nodes[walking], is_right.astype(np.int64))
        return nodes

    def _child(self, nodes: Ints, is_right: Ints) -> Ints:
        width = self._record_bits // 4
        word = self._words[nodes * width + is_right * (width - 4)].astype(np.int64)
        # Of a 28-bit record on the left, the top four bits lie after the others.
        left = word >> 8 | (word & 0xF0) << 20 if self._record_bits == 28 else word >> 32 - self._record_bits
        children: Ints = np.where(is_right, word & (1 << self._record_bits) - 1, left)
        return children

    def _damaged(self) -> InputError:
        return InputError(f"{self.path}: not a whole .mmdb database. Download it again, or remove it.")
