"""The tables and the filter that are asked for, from their text on a command line or in an address."""

import re
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from aggregators.columns.fields import AMOUNTS, PARAMETER_PREFIX, field_named
from aggregators.columns.keys import valid_text
from aggregators.columns.moments import parse_when
from aggregators.measures.catalog import MEASURES
from aggregators.query.conditions import Condition
from aggregators.query.having import Having
from aggregators.query.selection import Selection
from logtop.client.display import SUGGESTED_MEASURES
from logtop.engine.options import Options
from logtop.errors import UsageError


def asking(options: Options, given: Mapping[str, Any]) -> Options:
    """The same options, with the question that `given` puts. Raises UsageError."""
    if given.get("sort") not in (None, "key", *MEASURES):
        raise UsageError(f"cannot sort by '{given['sort']}'. Pick from: key, {', '.join(SUGGESTED_MEASURES)}")
    measures = tuple(dict.fromkeys(filter(None, listed(given.get("measures")))))
    if unknown := next((name for name in measures if name not in MEASURES), None):
        raise UsageError(f"unknown measure '{unknown}'. Pick from: {', '.join(SUGGESTED_MEASURES)}")
    options = replace(
        options,
        by=tuple(dict.fromkeys(map(_table, filter(None, listed(",".join(given.get("by", ()))))))),
        per=_per(given.get("per")),
        having=_having(given.get("having", ())),
        top=given.get("top"),
        sort=given.get("sort"),
        selection=_selection(given, options.definitions),
        measures=measures,
    )
    for name in options.named_fields:
        if not field_named(name).is_dimension and (name not in AMOUNTS or name in options.dimensions):
            raise UsageError(
                f"'{name}' is not a dimension.{' Use minute, hour, day or --since.' if name == 'time' else ''}"
            )
        if name.startswith(("_", "@")) or name == PARAMETER_PREFIX:
            raise UsageError(f"unknown field '{name}'.")
    return options


def listed(text: str | None, separator: str = ",") -> tuple[str, ...]:
    return tuple(part.strip() for part in valid_text(text).split(separator)) if text else ()


def _selection(given: Mapping[str, Any], defined: Collection[str]) -> Selection:
    now = int(time.time())
    try:
        conditions = tuple(
            condition for text in given.get("where", ()) for condition in Condition.parse_all(text, defined)
        )
        since, until = (parse_when(given[name], now).start if given.get(name) else None for name in ("since", "until"))
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    if since and until and since.is_local == until.is_local and since.utc(0) > until.utc(0):
        raise UsageError("--since is later than --until, so nothing would be counted.")
    if given.get("compare") and not since:
        raise UsageError("--compare needs --since: it counts the span just before that.")
    return Selection(conditions, since, until)


def _table(text: str) -> str:
    if not all(parts := listed(text, "+")) or len(set(parts)) < len(parts):
        raise UsageError(f"--by: '{text}' is not a pair of different dimensions, as in route+status.")
    return "+".join(parts)


def _per(text: str | None) -> str | None:
    if text and re.search("[+,]", text):
        raise UsageError("--per takes one dimension. Put any others in --by, as in --by country+page.")
    return text.strip() if text else None


def _having(texts: Iterable[str]) -> tuple[Having, ...]:
    try:
        return tuple(test for text in texts for test in Having.parse_all(valid_text(text)))
    except ValueError as mistake:
        raise UsageError(f"--having: {mistake}.") from None
