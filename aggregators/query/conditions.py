"""One test on one field of a request, as it is typed after --where."""

import ipaddress
import json
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl

from aggregators.columns.addresses import Network, in_networks
from aggregators.columns.arrays import Ints, Mask
from aggregators.columns.calendars import extent_of
from aggregators.columns.decimals import without_formatting
from aggregators.columns.fields import AMOUNTS, DIMENSIONS, NO_TIME, PARAMETER_PREFIX, Kind, base_of, field_named
from aggregators.columns.keys import NUMBER, as_key, readable, valid_text
from aggregators.columns.moments import Period, parse_period
from aggregators.columns.pairs import parts_of
from aggregators.columns.rows import Rows
from aggregators.columns.series import as_flags

UNKNOWN_TEXT = "(unknown)"

_FIELD, _OPERATOR = r"[^\W\d][\w.-]*(?:\+[^\W\d][\w.-]*)*", r"!==|==|!=|<=|>=|!~|=|<|>|~"
_SYNTAX = re.compile(rf"\s*({_FIELD})\s*({_OPERATOR})(.*)", re.DOTALL)
_NEXT_CONDITION = re.compile(rf"\s+(?=({_FIELD})(?:{_OPERATOR}))")
_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
COMPARISONS = _ORDERINGS | {"=": operator.eq, "!=": operator.ne}
#: In these, a space always ends the value.
_NO_SPACES = (Kind.WORD, Kind.FLAG, Kind.PERIOD, Kind.AMOUNT)
_STATUS_CLASS = re.compile(r"[1-9]xx", re.IGNORECASE)
_PAGES = re.compile(r"/[^,]*(?:, ?/[^,]*)+")
_MEMBER = re.compile(r"[0-9.]+|[1-9]xx|[\w.\[\]/-]*:[\w.:\[\]/-]+", re.ASCII)


class BadCondition(ValueError):
    """Raised for a filter that cannot be understood. The message says what to write instead."""


def regex_mistake(pattern: str) -> str | None:
    """Says what is wrong with a regex, or gives None if Polars accepts it."""
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        reason = next((line for line in str(error).splitlines() if line.startswith("error: ")), "too large")
        return f"'{pattern}' is not a regex: {reason.removeprefix('error: ')}"
    return None


@dataclass(frozen=True)
class Condition:
    """Tests one field of a request, as `status=5xx` does.

    `=` understands lists, classes, networks, dates and `(unknown)`, while `==` takes one key exactly as it is written.
    `~` takes a regex. A leading `!` selects the other requests. A pair of fields takes a JSON list of two keys.
    """

    field: str
    op: str
    value: str
    #: For `FIELD=@FILE`, the keys in that file. Until they have been read, the value is an ordinary key.
    keys: frozenset[str] | None = None

    @staticmethod
    def looks_like_one(text: str) -> bool:
        """Whether the text has the form FIELD OP VALUE."""
        return bool(_SYNTAX.fullmatch(text))

    @classmethod
    def parse_all(cls, text: str, own_fields: Collection[str] = ()) -> tuple["Condition", ...]:
        """Reads one or more conditions with spaces between them, or raises BadCondition.

        A value may hold spaces, so a later condition must begin with a built-in field or one of the log's `own_fields`.
        """
        if not (match := _SYNTAX.fullmatch(text := valid_text(text))):
            raise BadCondition(f"'{text}' is not FIELD OP VALUE, as in status=5xx. OP is one of = != < <= > >= ~ !~")
        field, op, value = match.groups()
        rest: tuple[Condition, ...] = ()
        if not op.endswith("=="):
            ends_at_a_space = field_named(field).kind in _NO_SPACES
            for gap in _NEXT_CONDITION.finditer(value):
                if (
                    ends_at_a_space
                    or base_of(gap[1]) in (*DIMENSIONS, *AMOUNTS, *own_fields)
                    or base_of(gap[1]).startswith(PARAMETER_PREFIX)
                ):
                    value, rest = value[: gap.start()], cls.parse_all(value[gap.end() :], own_fields)
                    break
            value = value.strip()
        condition = cls(field, op, value)
        if mistake := condition._mistake():
            raise BadCondition(mistake)
        return condition, *rest

    @classmethod
    def for_key(cls, field: str, key: str | None, *, exclude: bool = False) -> "Condition":
        """Makes the condition that selects exactly one row of a table, in the plainest spelling that does."""
        negation = "!" if exclude else ""
        plain = cls(field, f"{negation}=", UNKNOWN_TEXT if key is None else key)
        if (
            key is None
            or plain._kind is Kind.PERIOD
            or (field_named(field).is_calendar and extent_of(base_of(field), key))
        ):
            return plain
        is_one_word = key == key.strip() and not key.startswith(("=", "@")) and not _NEXT_CONDITION.search(key)
        return (
            plain if is_one_word and plain._is_literal and not plain._mistake() else replace(plain, op=f"{negation}==")
        )

    @classmethod
    def without_row(cls, dimension: str, keys: Sequence[str | None]) -> "Condition":
        """Makes the condition that leaves out one row of a table. `keys` has a key for each part of the dimension."""
        if len(keys) == 1:
            return cls.for_key(dimension, keys[0], exclude=True)
        return cls(dimension, "!==", json.dumps(keys, ensure_ascii=False, separators=(",", ":")))

    def __str__(self) -> str:
        return f"{self.field}{self.op}{self.value}"

    @property
    def names_a_file(self) -> bool:
        """Whether it is written as `FIELD=@FILE`."""
        return self._test == "=" and self.value.startswith("@") and len(self.value) > 1

    @cached_property
    def parts(self) -> tuple["Condition", ...]:
        """For a pair, the test of each of its fields. A condition on one field is its own only part."""
        if len(names := parts_of(self.field)) == 1:
            return (self,)
        try:
            keys = json.loads(self.value)
        except (ValueError, RecursionError):
            keys = None
        is_a_list = isinstance(keys, list) and all(type(key) in (str, int, type(None)) for key in keys)
        if not is_a_list or len(keys) != len(names) or self._test not in ("=", "=="):
            raise BadCondition('a pair takes = or != and a list of its keys, as in route+status!=["/cart","404"]')
        return tuple(
            self.for_key(name, key if key is None else str(key)) for name, key in zip(names, keys, strict=True)
        )

    def mask(self, rows: Rows) -> Mask:
        """Marks the rows that pass."""
        if len(self.parts) > 1:
            holds: Mask = np.logical_and.reduce([part.mask(rows) for part in self.parts])
        elif self._kind is Kind.AMOUNT:
            holds = self._compare_amounts(rows[self.field])
        elif self._is_about_periods:
            holds = self._compare_times(rows)
        elif self._is_literal:
            holds = rows.has_key(self.field, key := as_key(self.field, self.value) or None)
            if rows.dictionaries.anonymizer(self.field):  # a key that was shown must select its row
                holds |= rows[self.field] == rows.dictionaries.id_of(self.field, key)
        else:
            name = (self._test, self.value, self.keys)
            memo = rows.dictionaries.per_key(self.field, name, self._test_keys, is_cheap=True)
            holds = memo(rows.plain(self.field)) != 0
            if self._test == "=" and rows.dictionaries.anonymizer(self.field):
                holds |= memo(rows[self.field]) != 0
        return ~holds if self.op.startswith("!") else holds

    @property
    def _kind(self) -> Kind:
        return field_named(self.field).kind

    @property
    def _base(self) -> str:
        return base_of(self.field)

    @property
    def _test(self) -> str:
        return self.op.removeprefix("!")

    @cached_property
    def choices(self) -> list[str]:
        """The values in a list such as `GET,POST`, any of which passes. A single value is a list of one."""
        is_list = self._test == "=" and self._kind in (Kind.WORD, Kind.PERIOD)
        if is_list and self._kind is Kind.PERIOD and re.search("[A-Za-z]{3}", self.value):  # May 19, 2015
            is_list = UNKNOWN_TEXT in self.value
        if self.is_list_of_pages:
            return [self.value, *(choice.strip() for choice in self.value.split(","))]
        choices = [choice.strip() for choice in self.value.split(",")] if is_list else [self.value]
        return list(filter(None, choices)) or [self.value]

    @property
    def is_list_of_pages(self) -> bool:
        """Whether it is written like `page=/cart,/pay`. If some page has just that name, `as_one_key` is meant."""
        return self._test == "=" and self._kind is Kind.URL and bool(_PAGES.fullmatch(self.value))

    def as_one_key(self) -> "Condition":
        """Gives the condition that takes its value as one key, commas and all."""
        return replace(self, op=f"{self.op}=")

    @property
    def _is_about_periods(self) -> bool:
        return self._kind is Kind.PERIOD and self._test not in ("~", "==")

    @cached_property
    def _is_literal(self) -> bool:
        if self.names_a_file:
            return self.keys is None
        is_class = self._base == "status" and _STATUS_CLASS.fullmatch(self.value)
        is_flag = self._kind is Kind.FLAG and self.value != "true"
        is_network = self._base == "ip" and "/" in self.value
        is_special = is_class or is_flag or is_network or self.choices != [self.value] or self.value == UNKNOWN_TEXT
        is_special = is_special or self._may_be_a_member or field_named(self.field).is_calendar
        return self._test == "==" or (self._test == "=" and not is_special)

    @property
    def _may_be_a_member(self) -> bool:
        """Whether the value could be one item of a list of upstreams: an address, a status or a class of status."""
        return self._kind is Kind.LIST and bool(_MEMBER.fullmatch(self.value))

    def _mistake(self) -> str | None:
        if len(self.parts) > 1:
            return next(filter(None, (part._mistake() for part in self.parts)), None)
        if self.names_a_file and self._kind not in (Kind.AMOUNT, Kind.PERIOD):
            return None
        if self._kind is Kind.AMOUNT:
            is_right = re.match(NUMBER, self.value) and self._test != "~"
            return None if is_right else f"{self.field} is compared with a number"
        if self._test == "~":
            return regex_mistake(self.value)
        if self._test in _ORDERINGS and not re.match(NUMBER, self.value) and (self._base == "status" or not self.value):
            return f"{self.field}{self.op} needs a {'number' if self.field == 'status' else 'value'}"
        known = [choice for choice in self.choices if self._test != "=" or choice not in ("", UNKNOWN_TEXT)]
        return None if self._test == "==" else next(filter(None, map(self.mistake_in, known)), None)

    def mistake_in(self, choice: str) -> str | None:
        """Says what is wrong with one of the values that it is to match, if anything is."""
        if self._is_about_periods:
            try:
                if not parse_period(choice):
                    return (
                        f"{self.field} is compared with a date or a date and time, as in 2024-03-05T09."
                        " For the same hours of every day, use hour_of_day>=9, or a regex: hour~T(09|10|11)$"
                    )
            except ValueError as doubt:
                return str(doubt)
        if self._test != "=":
            return None
        if self._base == "ip" and "/" in choice:
            try:
                ipaddress.ip_network(choice, strict=False)
            except ValueError:
                return f"'{choice}' is not a network, as in 10.0.0.0/8"
        if self._kind is Kind.FLAG and choice.lower() not in ("true", "false"):
            return f"{self.field} is true or false"
        if self._base == "status" and not re.match(NUMBER, choice) and not _STATUS_CLASS.fullmatch(choice):
            return f"status is a number or a class, as in 404 or 5xx, and '{choice}' is neither"
        return None

    def _compare_amounts(self, amounts: Ints) -> Mask:
        limit = float(self.value) if "." in self.value else int(self.value)
        holds: Mask = _ORDERINGS[self._test](amounts, limit) if self._test in _ORDERINGS else amounts == limit
        return holds & (amounts != missing) if (missing := field_named(self.field).missing) else holds

    def _compare_times(self, rows: Rows) -> Mask:
        """Compares the start of each request's minute, hour or day with the typed period: before, within or after."""
        time, utc_offset = rows["time"].astype(np.int64), rows["clock"].astype(np.int64)
        begins, holds = time - (time + utc_offset) % field_named(self.field).seconds, np.zeros(rows.height, np.bool_)
        for period in self._periods:
            if period:
                since = begins - period.start.utc(utc_offset)
                side = (since >= period.seconds).astype(np.int8) - (since < 0)
                holds |= COMPARISONS[self._test](side, 0) & (time != NO_TIME)
            else:
                holds |= time == NO_TIME
        return holds

    @cached_property
    def _periods(self) -> list[Period | None]:
        return list(map(parse_period, self.choices))

    def _test_keys(self, keys: pl.Series) -> Ints:
        if self.keys is not None:
            holds = self._among(keys, self.keys)
        elif self._test == "~":
            holds = keys.str.contains(readable(self.value) if self._kind is Kind.URL else self.value)
        elif (in_calendar := self._in_calendar(keys)) is not None:
            holds = in_calendar
        elif compare := _ORDERINGS.get(self._test):
            if re.match(NUMBER, self.value):
                keys = without_formatting(keys)
                holds = compare(keys.cast(pl.Float64, strict=False), float(self.value)) & keys.str.contains(NUMBER)
            else:
                holds = compare(keys, as_key(self.field, self.value))
        else:
            holds = reduce(operator.or_, (self._equal(keys, choice) for choice in self.choices))
        return as_flags(holds)

    def _among(self, keys: pl.Series, listed: frozenset[str]) -> pl.Series:
        holds = keys.is_in(self._listed_keys).fill_null(UNKNOWN_TEXT in listed)
        if self._base == "ip":
            return holds | in_networks(keys, self._listed_networks)
        classes = filter(_STATUS_CLASS.fullmatch, listed) if self._base == "status" else ()
        return reduce(operator.or_, (self._equal(keys, each) for each in classes), holds)

    @cached_property
    def _listed_keys(self) -> list[str]:
        return [as_key(self.field, key) for key in self.keys or ()]

    @cached_property
    def _listed_networks(self) -> list[Network]:
        return [ipaddress.ip_network(key, strict=False) for key in self.keys or () if "/" in key]

    def _in_calendar(self, keys: pl.Series) -> pl.Series | None:
        """Compares weeks, months, weekdays or hours of the day in their natural order.

        Gives None if the values cannot be read as such, since a log may have its own field of the same name.
        """
        if not field_named(self.field).is_calendar:
            return None
        extents = [extent_of(self._base, choice) for choice in self.choices]
        if not all(extents):
            return None

        def holds(key: str | None) -> bool:
            if not (extent := extent_of(self._base, key)):
                return self._test == "=" and key in self.choices
            sides = ((extent[0] >= end) - (extent[0] < start) for start, end in filter(None, extents))
            return any(COMPARISONS[self._test](side, 0) for side in sides)

        return pl.Series(map(holds, keys), dtype=pl.Boolean)

    def _equal(self, keys: pl.Series, choice: str) -> pl.Series:
        if choice in (UNKNOWN_TEXT, ""):
            return keys.is_null()
        if self._kind is Kind.FLAG:
            # Hiding bots must not also hide the requests that name no agent.
            return keys.eq_missing("true") == (choice.lower() == "true")
        if self._base == "ip" and "/" in choice:
            return in_networks(keys, [ipaddress.ip_network(choice, strict=False)])
        if self._base == "status" and _STATUS_CLASS.fullmatch(choice):
            return keys.str.contains(f"^{choice[0]}[0-9][0-9]$")
        if self._may_be_a_member:
            is_class = "status" in self._base and _STATUS_CLASS.fullmatch(choice)
            member = f"{choice[0]}[0-9][0-9]" if is_class else re.sub(r"([.\[\]])", r"\\\1", choice)
            return keys.str.contains(f"(?:^|, ?| : ){member}(?:$|,| : )")
        return keys == as_key(self.field, choice)


NO_BOTS, NO_ASSETS = Condition("bot", "=", "false"), Condition("static", "=", "false")
