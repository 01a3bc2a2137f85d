"""Which requests a question is about: conditions on fields, and a range of time."""

import ipaddress
import operator
import re
import socket
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from aggregators.arrays import Ints, Mask
from aggregators.catalog import AMOUNTS
from aggregators.ranking import NUMBER
from aggregators.rows import NO_DURATION, NO_TIME, Rows

UNKNOWN_TEXT = "(unknown)"
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_SYNTAX = re.compile(r"\s*([^\W\d][\w.-]*)\s*(!==|==|!=|<=|>=|!~|=|<|>|~)(.*)", re.DOTALL)
_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_FLAGS = ("bot", "static")
_STATUS_CLASS = re.compile(r"[1-9]xx", re.IGNORECASE)


class BadCondition(ValueError):
    pass


@dataclass(frozen=True)
class Condition:
    """`=` understands classes, networks and `(unknown)`; `==` takes its value to the letter. `!` gives the rest."""

    field: str
    op: str
    value: str

    @staticmethod
    def looks_like_one(text: str) -> bool:
        return bool(_SYNTAX.fullmatch(text))

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := _SYNTAX.fullmatch(text)):
            raise BadCondition(f"'{text}' is not FIELD OP VALUE, as in status=5xx. OP is one of = != < <= > >= ~ !~")
        field, op, value = match.groups()
        condition = cls(field, op, value if op.endswith("==") else value.strip())
        if mistake := condition._mistake():
            raise BadCondition(mistake)
        return condition

    @classmethod
    def for_key(cls, field: str, key: str | None, *, exclude: bool = False) -> "Condition":
        """Selects exactly one row of a table, in the plainest spelling that does."""
        negation = "!" * exclude
        if key is None:
            return cls(field, f"{negation}=", UNKNOWN_TEXT)
        plain = cls(field, f"{negation}=", key)
        is_plain = plain._is_literal() and key == key.strip() and not key.startswith("=") and not plain._mistake()
        return plain if is_plain else cls(field, f"{negation}==", key)

    def __str__(self) -> str:
        return f"{self.field}{self.op}{self.value}"

    def mask(self, rows: Rows) -> Mask:
        if self.field in AMOUNTS:
            holds = self._compare_amounts(rows[self.field])
        elif self._is_literal():
            holds = rows[self.field] == int(rows.vocabulary.dictionary(self.field).ids_of((self.value or None,))[0])
        else:
            memo = rows.vocabulary.per_key(self.field, (self._test, self.value), self._test_keys)
            holds = memo(rows[self.field]) != 0
        return ~holds if self.op.startswith("!") else holds

    @property
    def _test(self) -> str:
        return self.op.removeprefix("!")

    @property
    def _is_network(self) -> bool:
        return self.field == "ip" and "/" in self.value

    def _is_literal(self) -> bool:
        is_class = self.field == "status" and _STATUS_CLASS.fullmatch(self.value)
        is_flag = self.field in _FLAGS and self.value != "true"
        is_special = is_class or is_flag or self._is_network or self.value == UNKNOWN_TEXT
        return self._test == "==" or (self._test == "=" and not is_special)

    def _mistake(self) -> str | None:
        is_number = re.match(NUMBER, self.value)
        if self.field in AMOUNTS:
            return None if is_number and self._test != "~" else f"{self.field} is compared with a number"
        try:
            if self._test == "~":
                pl.Series([""]).str.contains(self.value)
            elif self._test == "=" and self._is_network:
                ipaddress.ip_network(self.value, strict=False)
        except pl.exceptions.ComputeError as error:
            reason = next((line for line in str(error).splitlines() if line.startswith("error: ")), "too large")
            return f"'{self.value}' is not a regex: {reason.removeprefix('error: ')}"
        except ValueError:
            return f"'{self.value}' is not a network, as in 10.0.0.0/8"
        if self._test == "=" and self.value not in ("", UNKNOWN_TEXT):
            if self.field in _FLAGS and self.value.lower() not in ("true", "false"):
                return f"{self.field} is true or false"
            if self.field == "status" and not is_number and not _STATUS_CLASS.fullmatch(self.value):
                return "status is a number or a class, as in 404 or 5xx"
        if self._test in _ORDERINGS and not is_number and (self.field == "status" or not self.value):
            return f"{self.field}{self.op} needs a {'number' if self.field == 'status' else 'value'}"
        return None

    def _compare_amounts(self, amounts: Ints) -> Mask:
        limit = float(self.value) if "." in self.value else int(self.value)
        holds: Mask = _ORDERINGS[self._test](amounts, limit) if self._test in _ORDERINGS else amounts == limit
        return holds & (amounts != NO_DURATION) if self.field == "duration_ms" else holds

    def _test_keys(self, keys: pl.Series) -> Ints:
        if self._test == "~":
            holds = keys.str.contains(self.value)
        elif compare := _ORDERINGS.get(self._test):
            if re.match(NUMBER, self.value):
                holds = compare(keys.cast(pl.Float64, strict=False), float(self.value)) & keys.str.contains(NUMBER)
            else:
                holds = compare(keys, self.value)
        elif self.value in (UNKNOWN_TEXT, ""):
            holds = keys.is_null()
        elif self.field in _FLAGS:
            # Hiding bots must not also hide the requests that name no agent.
            holds = keys.eq_missing("true") == (self.value.lower() == "true")
        elif self._is_network:
            holds = in_networks(keys, [ipaddress.ip_network(self.value, strict=False)])
        else:
            holds = keys.str.contains(f"^{self.value[0]}[0-9][0-9]$")
        return holds.fill_null(False).cast(pl.Int8).to_numpy()


def packed_address(address: str | None) -> bytes:
    """Four bytes or sixteen; none for a host name. Many times faster than the ipaddress module."""
    address = address.removeprefix("::ffff:") if address and "." in address else address or ""
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return b""


def in_networks(addresses: pl.Series, networks: Iterable[Network]) -> pl.Series:
    packed = list(map(packed_address, addresses.to_list()))
    inside = np.zeros(len(packed), np.bool_)
    for network in networks:
        low, high = network.network_address.packed, network.broadcast_address.packed
        inside |= np.array([len(address) == len(low) and low <= address <= high for address in packed], np.bool_)
    return pl.Series(inside)


@dataclass(frozen=True)
class Moment:
    """Unix seconds; or with `on_log_clock`, a reading of the clock that each line was written with."""

    seconds: int
    on_log_clock: bool = False

    def utc(self, clock: int) -> int:
        return self.seconds - clock * self.on_log_clock

    def shifted(self, seconds: int) -> "Moment":
        return Moment(self.seconds + seconds, self.on_log_clock)


@dataclass(frozen=True)
class Selection:
    conditions: tuple[Condition, ...] = ()
    since: Moment | None = None
    #: Exclusive.
    until: Moment | None = None

    def apply(self, rows: Rows) -> Rows:
        for moment, compare in ((self.since, operator.ge), (self.until, operator.lt)):
            if moment:
                time = rows["time"]
                reading = time.astype(np.int64) + rows["clock"] if moment.on_log_clock else time
                rows = _keep(rows, compare(reading, moment.seconds) & (time != NO_TIME))
        for condition in self.conditions:
            rows = _keep(rows, condition.mask(rows))
        return rows

    def within(self, since: Moment | None, until: Moment | None, clock: int) -> "Selection":
        """With the tighter of each two bounds."""

        def when(moment: Moment) -> int:
            return moment.utc(clock)

        since = max(filter(None, (self.since, since)), key=when, default=None)
        return Selection(self.conditions, since, min(filter(None, (self.until, until)), key=when, default=None))

    def may_overlap(self, first: int, last: int) -> bool:
        """False only if no row between these Unix times can be selected."""
        widest_clock = 24 * 3600
        too_old = self.since is not None and last < self.since.utc(widest_clock)
        too_new = self.until is not None and first >= self.until.utc(-widest_clock)
        return not too_old and not too_new


def _keep(rows: Rows, mask: Mask) -> Rows:
    return rows if mask.all() else rows.take(np.flatnonzero(mask))
