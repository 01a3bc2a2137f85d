"""Reads the files of `--lookup` and `--names`: tables of two columns, as a spreadsheet saves them."""

import csv
import io
import ipaddress
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.addresses import Network, packed_address
from aggregators.columns.fields import Kind, base_of, field_named
from aggregators.columns.keys import as_key
from logtop.errors import InputError
from logtop.sources.paths import unreadable

#: Where two would do, the earlier is taken, since it is less likely to be part of a value.
_SEPARATORS = "\t;,|"


def read_pairs(path: str) -> list[tuple[int, str, str]]:
    """Gives the line number and the first two cells of each row that has both. Raises InputError."""
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig", newline="") as file:
            text = file.read()
        # Spaces part the columns only where nothing else does.
        separator = max(_SEPARATORS, key=lambda each: len(list(_pairs(text, each))))
        pairs = list(_pairs(text, separator)) and list(_pairs(text, separator, is_strict=True))
        pairs = pairs or list(_words(text))
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8. In a spreadsheet, save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{path}: it is no CSV ({error}).") from None
    if text.strip() and not pairs:
        raise InputError(f"{path}: no line is a key and a value, with a comma, a semicolon or a tab between them.")
    return pairs


def _pairs(text: str, separator: str, *, is_strict: bool = False) -> Iterator[tuple[int, str, str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=is_strict)
    line = start = 0
    try:
        for row in ([cell.strip() for cell in row] for row in reader):
            if not line and len(row) > 2 and not row[0] and row[1] and row[2]:
                start = 1  # pandas and R save the rows' numbers first, under no heading
            line = reader.line_num
            if len(cells := row[start : start + 2]) == 2 and all(cells):
                yield line, cells[0], cells[1]
    except csv.Error as error:
        raise csv.Error(f"check the quotes on line {line + 1}: {error}") from None


def _words(text: str) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        if len(words := line.split(None, 1)) > 1:
            yield number, words[0], words[1].strip()


def lookup_in(path: str, field: str) -> Callable[[pl.Series], pl.Series]:
    """Gives the function that finds the keys of a field in a file. Raises InputError, as for a key with two values."""
    found: dict[str | Network, tuple[int, str]] = {}
    for line, text, value in read_pairs(path):
        key = _network(text, field, f"{path}:{line}") or as_key(field, text)
        if not isinstance(key, str) and key.num_addresses == 1 and base_of(field) == "ip":
            key = as_key(field, str(key.network_address))
        earlier, other = found.setdefault(key, (line, value))
        if other != value:
            raise InputError(f"{path}:{line}: {text} is {value} here, and {other} on line {earlier}. Keep one of them.")
    exact = {key: value for key, (_, value) in found.items() if isinstance(key, str)}
    return partial(_look_up, exact, {key: value for key, (_, value) in found.items() if not isinstance(key, str)})


def _network(text: str, field: str, place: str) -> Network | None:
    address, slash, _ = text.partition("/")
    if not slash or not packed_address(address) or field_named(field).kind is Kind.URL:
        if base_of(field) == "ip" and packed_address(text.partition("-")[0].strip()) and "-" in text:
            raise InputError(f"{place}: {text} is a range. Write it as networks, as in 10.0.0.0/8.")
        return None
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise InputError(f"{place}: {text} is not a network, as in 10.0.0.0/8.") from None


def _look_up(exact: Mapping[str, str], networks: Mapping[Network, str], keys: pl.Series) -> pl.Series:
    """A key's own row comes first, and then the narrowest network that it lies in."""
    values = keys.replace_strict(exact, default=None, return_dtype=pl.String) if exact else keys.clear(len(keys))
    if not networks:
        return values
    # A key may be an address, one with a port, or a network, which its first address then stands for.
    bare = keys.str.replace(r"^([0-9.]+):[0-9]+$|/[0-9]+$", "${1}")
    addresses, rows = _sortable(list(map(packed_address, bare))), np.full(len(keys), -1)
    ordered = sorted(networks, key=lambda each: (each.prefixlen, each.version, each.network_address.packed))
    firsts = _sortable([each.network_address.packed for each in ordered])
    lasts = _sortable([each.broadcast_address.packed for each in ordered])
    lengths = np.array([each.prefixlen for each in ordered])
    for length in np.unique(lengths):  # networks of one length do not overlap, and narrower ones come later
        low, high = lengths.searchsorted([length, length + 1])
        nearest = low + firsts[low:high].searchsorted(addresses, "right") - 1
        rows = np.where((nearest >= low) & (addresses <= lasts[nearest]), nearest, rows)
    return values.fill_null(pl.Series([*map(networks.get, ordered), None], dtype=pl.String).gather(rows))


def _sortable(addresses: list[bytes]) -> "np.ndarray[tuple[int], np.dtype[np.bytes_]]":
    """Puts each packed address after its length, so that IPv4 sorts before IPv6."""
    return np.array([bytes([len(each)]) + each for each in addresses], "S17")
