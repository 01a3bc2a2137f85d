"""Parses and checks the options that put a question: the tables and the filters."""

import re
import time
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from aggregators.columns.fields import AMOUNTS, FIRST_VISIT, PARAMETER_PREFIX, base_of, field_named, with_sources
from aggregators.columns.keys import valid_text
from aggregators.columns.moments import is_time_of_day, parse_when
from aggregators.measures.spans import IDLE, Span
from aggregators.query.conditions import Condition
from aggregators.query.funnel import MOST_STEPS, Steps, step_names
from aggregators.query.having import Having
from aggregators.query.measures import MEASURES_HELP, is_measure
from aggregators.query.selection import Selection
from logtop.api.arguments import Arguments
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.errors import UsageError

#: In seconds: the zones that a log may be in, and the history from which usual traffic is learnt.
_WIDEST_UTC_OFFSETS, _USUAL_SECONDS = (-12 * 3600, 14 * 3600), 14 * 86_400


def with_question(options: Options, arguments: Arguments) -> Options:
    """Returns the same options, with the tables and the filters that the arguments ask for. Raises UsageError."""
    if arguments.sort not in (None, "key") and not is_measure(arguments.sort):
        raise UsageError(f"cannot sort by '{arguments.sort}'. Pick from: key, {MEASURES_HELP}")
    measures = tuple(dict.fromkeys(filter(None, listed(arguments.measures))))
    if unknown := next((name for name in measures if not is_measure(name)), None):
        raise UsageError(f"unknown measure '{unknown}'. Pick from: {MEASURES_HELP}")
    options = replace(
        options,
        by=tuple(dict.fromkeys(map(_table, filter(None, listed(",".join(arguments.by)))))),
        per=_per(arguments.per),
        having=_having(arguments.having),
        top=arguments.top,
        sort=arguments.sort,
        selection=_selection(arguments, options.definitions),
        measures=measures,
    )
    options = with_steps(options, _steps(arguments.step)) if arguments.step else options
    for name in options.named_fields:
        if not field_named(name).is_dimension and (name not in AMOUNTS or name in options.dimensions):
            raise UsageError(
                f"'{name}' is not a dimension.{' Use minute, hour, day or --since.' if name == 'time' else ''}"
            )
        if name.startswith(("_", "@")) or name == PARAMETER_PREFIX:
            raise UsageError(f"unknown field '{name}'.")
        if name != base_of(name) and base_of(name) in options.definitions and options.needs_visits([base_of(name)]):
            raise UsageError(f"'{name}' needs a field that is no field of visits itself.")
    return options


def with_steps(options: Options, steps: Steps) -> Options:
    """Returns the options for a funnel, whose measures are its steps."""
    if len(options.by) > 1:
        raise UsageError("a funnel is split by one dimension, or by a pair such as device+entry.channel.")
    return replace(options, steps=steps, measures=step_names(steps), sort=None, having=(), per=None)


def conditions_in(option: str, text: str) -> tuple[Condition, ...]:
    """Reads an option's conditions. Any name may begin one, since the log's own fields are not known yet."""
    try:
        return Condition.parse_all(text, re.findall(r"[\w.-]+", text))
    except ValueError as mistake:
        raise UsageError(f"{option}: {mistake}.") from None


def _steps(texts: Collection[str]) -> Steps:
    if not 2 <= len(texts) <= MOST_STEPS:
        raise UsageError(f"a funnel has from 2 to {MOST_STEPS} steps, and this one has {len(texts)}.")
    return tuple(conditions_in("--step", text) for text in texts)


def on_the_last_day(selection: Selection, arguments: Arguments, log: Span) -> Selection:
    """Moves a time of day in --since or --until to the log's last day, if the log is no longer being written."""
    if log.last >= time.time() - IDLE:
        return selection.on(log.utc_offset)
    since, until = (
        parse_when(text, log.last).start if text and is_time_of_day(text) else moment
        for text, moment in ((arguments.since, selection.since), (arguments.until, selection.until))
    )
    return replace(selection, since=since, until=until).on(log.utc_offset)


def earliest_needed(options: Options, *, finds_changes: bool = False) -> float | None:
    """Returns the Unix time before which no request can affect the answer, or None if any may."""
    read = with_sources(options.named_fields, options.definitions)
    if not options.selection.since or not read.isdisjoint(("returning", FIRST_VISIT)):
        return None
    since = Plan(options).period(np.array(_WIDEST_UTC_OFFSETS))[0]
    if options.rules:
        since = min(since, time.time() - (options.rules_reach or 0))
    return since - (_USUAL_SECONDS if finds_changes or options.rules_reach is None else 0)


def listed(text: str | None, separator: str = ",") -> tuple[str, ...]:
    """Splits a list such as `pv, uv` into its items."""
    return tuple(part.strip() for part in valid_text(text).split(separator)) if text else ()


def _selection(arguments: Arguments, defined: Collection[str]) -> Selection:
    now = int(time.time())
    try:
        conditions = tuple(condition for text in arguments.where for condition in Condition.parse_all(text, defined))
        since, until = (parse_when(text, now).start if text else None for text in (arguments.since, arguments.until))
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    if since and until and since.is_local == until.is_local and since.utc(0) > until.utc(0):
        raise UsageError("--since is later than --until, so nothing would be counted.")
    if arguments.compare and not since:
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
