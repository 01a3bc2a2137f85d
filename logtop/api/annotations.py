"""Reads a dataset's error logs, and adds the user's marks and silences."""

import time
from contextlib import closing
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from aggregators.columns.keys import valid_text
from aggregators.columns.moments import Moment, parse_span, parse_when, reading, zone_name
from aggregators.query.findings import Mark, Message
from logtop.api.arguments import Arguments
from logtop.api.stores import existing_store
from logtop.client.notices import Notice, Topic, about
from logtop.engine.explaining import Explainer, servers_offset
from logtop.engine.messages import ErrorLogs
from logtop.engine.options import Options
from logtop.errors import InputError, UsageError
from logtop.formats.servers import configured_error_logs
from logtop.formats.values.times import offsets_in
from logtop.sources.listing import check_readable
from logtop.sources.local import LOCAL
from logtop.sources.locations import Location, locations_of
from logtop.sources.schemes import source_of
from logtop.store.annotations import ALL_RULES, Annotations, rule_name
from logtop.store.parts import latest_offset

_LONGEST_MARK, _LONGEST_SILENCE = 200, 366 * 86_400


class MessageList(NamedTuple):
    """The messages of some error logs, with the offset from UTC to show their times at."""

    messages: list[Message]
    utc_offset: int
    notices: list[Notice]


def read_error_logs(arguments: Arguments, options: Options, explainer: Explainer) -> None:
    """Reads the error logs that go with a dataset, to their ends. Raises InputError or UsageError."""
    if locations := _error_logs_of(arguments):
        _read(locations, options, explainer)


def follow_error_logs(arguments: Arguments, options: Options, explainer: Explainer, stdin: int) -> None:
    """Starts following the error logs that go with a dataset."""
    if locations := _error_logs_of(arguments):
        logs = ErrorLogs(locations, explainer.counter, options.hints.encoding, tail_lines=arguments.tail, stdin=stdin)
        explainer.error_logs = logs
        logs.start()


def _error_logs_of(arguments: Arguments) -> list[Location]:
    if arguments.error_log:
        return locations_of(arguments.error_log)
    paths = [each.path for each in arguments.inputs if not each.is_stream and source_of(each.path) is LOCAL]
    if not paths and not arguments.server_config:
        return []
    return locations_of(configured_error_logs(arguments.server_config, paths, asks_nginx=bool(arguments.configured)))


def _read(locations: list[Location], options: Options, explainer: Explainer) -> None:
    check_readable(each for each in locations if source_of(each.path) is LOCAL and not each.command)
    explainer.error_logs = logs = ErrorLogs(locations, explainer.counter, options.hints.encoding, is_one_off=True)
    logs.read()


def list_messages(arguments: Arguments, options: Options) -> MessageList:
    """Lists the messages in the inputs, which are error logs, or else those in the store."""
    explainer = Explainer(None if arguments.inputs else arguments.store, is_anonymous=options.is_anonymous)
    with closing(annotations := explainer.annotations):
        if arguments.inputs:
            _read(arguments.inputs, options, explainer)
            if failures := about(explainer.notices, Topic.FAILURE):
                raise InputError(failures[0].text)
        last, zone = (
            max((each.last for each in annotations.messages(0, 2**32, 0)), default=0),
            options.transforms.logged_zone or options.transforms.zone,
        )
        if not last and explainer.error_logs and explainer.error_logs.unrecognised:
            raise InputError(f"{explainer.notices[-1].text}. For an access log, use `logtop batch`.")
        # With no evidence, it is like any log with no zone: in that of --tz, or else in this machine's.
        assumed = _offset_in(zone, last, is_utc=False)
        if arguments.inputs:
            utc_offset = int(annotations.fact("utc_offset", assumed))
        else:
            utc_offset = servers_offset(annotations, _offset_of(str(arguments.store)))
        shown = assumed if zone else utc_offset
        bounds = ((options.selection.since, 0), (options.selection.until, 2**32))
        since, until = (int(moment.utc(shown)) if moment else usual for moment, usual in bounds)
        return MessageList(explainer.messages(since, until, utc_offset), shown, explainer.notices)


def mark_in_store(store: str, text: str, at: str | None, zone: tzinfo | None) -> str:
    """Adds a mark to a store, and says what was done. `at` is in the log's zone, unless one is given."""
    utc_offset, now = _offset_of(store), int(time.time())
    try:
        moment = parse_when(at, now).start if at else Moment(now)
    except ValueError as mistake:
        raise UsageError(f"{mistake}.") from None
    if zone:
        utc_offset = _offset_in(zone, int(moment.utc(0)), is_utc=not moment.is_local)
    with closing((explainer := Explainer(store)).annotations):
        _check_writable(explainer.annotations, store)
        return add_mark(explainer, text, int(moment.utc(utc_offset)), utc_offset)


def add_mark(explainer: Explainer, text: str, moment: int, utc_offset: int) -> str:
    """Adds a mark at a Unix time, and says what was done."""
    if not 0 < len(text := valid_text(text).strip()) <= _LONGEST_MARK:
        raise UsageError(f"a mark is a text of up to {_LONGEST_MARK} characters, such as 'deploy v42'.")
    explainer.add_mark(Mark(moment, text))
    return f"marked {_when(moment, utc_offset)}: {text}{_how_long(explainer.annotations)}"


def silence_in_store(store: str, rule: str, span: str) -> str:
    """Silences a rule for every process that uses a store, and says what was done."""
    utc_offset = _offset_of(store)
    with closing(annotations := Annotations(store)):
        _check_writable(annotations, store)
        return silence(annotations, rule, span, utc_offset)


def silence(annotations: Annotations, rule: str, span: str, utc_offset: int) -> str:
    """Silences a rule for a span, or with 0 lifts its silence, and says what was done."""
    if (seconds := 0 if span.strip() == "0" else parse_span(span)) is None or seconds > _LONGEST_SILENCE:
        raise UsageError(f"'{span}' is not a span of up to a year. Write it as 30m, or 0 to lift the silence.")
    rule, known = valid_text(rule).strip(), annotations.rules
    if known and rule_name(rule) not in (ALL_RULES, *map(rule_name, known)):
        raise UsageError(f"no alert has had the rule '{rule}'. Pick from: {', '.join(map(repr, [ALL_RULES, *known]))}")
    annotations.silence(rule, seconds)
    name = "all rules" if rule == ALL_RULES else f"'{rule}'"
    if not seconds:
        return f"lifted the silence of {name}"
    unused = "" if known else "; no rule has been in use here yet"
    return f"silenced {name} until {_when(int(time.time()) + seconds, utc_offset)}{_how_long(annotations)}{unused}"


def _when(moment: int, utc_offset: int) -> str:
    return f"{reading(moment, utc_offset)} {zone_name(utc_offset)}"


def _how_long(annotations: Annotations) -> str:
    return "" if annotations.is_writable else " (only in this dashboard, which has no store to write to)"


def _check_writable(annotations: Annotations, store: str) -> None:
    if not annotations.is_writable:
        raise InputError(f"{store}: it can only be read. Run this as the user that writes to it.")


def _offset_of(path: str) -> int:
    with closing(store := existing_store(path)):
        return latest_offset(store.read(is_brief=True).parts)


def _offset_in(zone: tzinfo | None, seconds: int, *, is_utc: bool) -> int:
    return int(offsets_in(zone, np.array([seconds]), are_utc=is_utc)[0])
