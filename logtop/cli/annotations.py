"""Prints the answers of `logtop errors`, `mark` and `silence`."""

import json
from dataclasses import asdict

from aggregators.columns.moments import Moment, spell
from logtop.api import annotations
from logtop.api.dataset import Dataset
from logtop.api.parsing import zone_named
from logtop.cli import output
from logtop.cli.output import emit, tell, terminal_width
from logtop.client.messages import message_table


def print_messages(dataset: Dataset, form: str) -> None:
    """Prints the messages in some error logs, or in a store."""
    messages, utc_offset, notices = annotations.list_messages(dataset.arguments, dataset.options)
    for notice in notices:
        tell(output.mask(str(notice)) if output.mask else str(notice))
    if form == "json":
        times = ({"first": spell(Moment(each.first)), "last": spell(Moment(each.last))} for each in messages)
        emit(json.dumps({"messages": [asdict(each) | more for each, more in zip(messages, times, strict=True)]}) + "\n")
    else:
        lines = message_table(messages, utc_offset, terminal_width()) if messages else ["There are no messages."]
        emit("".join(f"{line}\n" for line in lines))


def run_mark(store: str, text: str, at: str | None, zone: str | None) -> None:
    """Adds a mark to a store, and says so."""
    tell(annotations.mark_in_store(store, text, at, zone_named(zone)))


def run_silence(store: str, rule: str, span: str) -> None:
    """Silences a rule, and says until when."""
    tell(annotations.silence_in_store(store, rule, span))
