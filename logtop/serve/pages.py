"""The pages that are served: the live report, an error, and the form that asks for the token."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from aggregators.columns.fields import field_named
from aggregators.columns.moments import Moment, parse_period, spell
from aggregators.query.conditions import Condition
from aggregators.query.schema import SUGGESTED_DIMENSIONS
from logtop.client.display import figure
from logtop.client.protocol import Status
from logtop.engine.report import QueryResult
from logtop.outputs.html.document import render
from logtop.outputs.html.messages import for_a_reader, short_name
from logtop.outputs.html.page import report_values
from logtop.serve.address import MOST_LISTED, VISITORS, Address
from logtop.serve.navigation import Navigation
from logtop.serve.news import News

#: The fields of one request, by name.
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Heading:
    """What is the same on every page: the log's name, the title, the credit for place data, and the named views."""

    source: str
    title: str | None
    credit: str
    views: Mapping[str, Address]


@dataclass(frozen=True)
class Mistake:
    """Why part of an address could not be used, and the filter to put back in the box if that was the part."""

    text: str = ""
    typed: str = ""


def live_page(
    heading: Heading,
    address: Address,
    report: QueryResult,
    requests: Sequence[Fields] | None,
    status: Status,
    mistake: Mistake,
) -> str:
    """Returns a view with its controls, the alerts that are firing, and what changed."""
    schema, utc_offset = report.schema, report.utc_offset
    tables = [each.table.name for each in report.snapshot.rankings]
    with_tables = address.with_only("by", ",".join(tables))
    menus = {name: {"dimension": name, "address": with_tables, "csv": address.of_a_csv(name)} for name in tables}
    listed = int(address.last("requests") or 0)
    has_more = requests is not None and len(requests) == listed < MOST_LISTED
    return render(
        "live.html",
        is_live=True,
        **report_values(report, heading.source, heading.title, heading.credit, address),
        address=address,
        about=(for_a_reader(text, utc_offset) for text in _about(report, address, status)),
        nav=Navigation.of(address, heading.views, report),
        news=News.of(status, address, utc_offset),
        view_notes=[for_a_reader(note, utc_offset) for note in report.snapshot.notes],
        is_pending=report.snapshot.is_pending,
        menus=menus,
        dimensions=[*schema.dimensions, *filter(schema.has, SUGGESTED_DIMENSIONS)],
        requests=None if requests is None else list(_listed(requests, address, (*schema.main, *schema.amounts))),
        more_requests=address.with_only("requests", str(min(MOST_LISTED, 4 * listed))) if has_more else "",
        takes_steps=address.last("view") == VISITORS or bool(address.values("step")),
        problem=for_a_reader(mistake.text, utc_offset),
        typed=mistake.typed,
    )


def error_page(heading: Heading, address: Address, message: str) -> str:
    """Returns a page that says why no figures can be shown."""
    name = heading.title or short_name(heading.source)
    return render("error.html", is_live=True, heading=name, address=address, message=for_a_reader(message))


def token_page(address: Address, *, is_wrong: bool) -> str:
    """Returns a form that asks for the token. It keeps the view, since the address may have come from a colleague."""
    return render("token.html", is_live=True, address=address, is_wrong=is_wrong)


def _about(report: QueryResult, address: Address, status: Status) -> Iterator[str]:
    yield from (report.period_text, report.lines_text, status.base_filter and f"only {status.base_filter}")
    if report.horizon:
        yield f"only the requests since {spell(Moment(report.horizon))} are kept"
    if status.log_end and (since := address.last("since")) and not parse_period(since):
        yield "windows count back from the log's last line"


def _listed(requests: Sequence[Fields], address: Address, main: Sequence[str]) -> Iterator[dict[str, object]]:
    """Each has a line of its main fields, and all its fields. A key links to all the requests that have it."""
    seen, everything = Counter[int](), address.without("where")

    def link(name: str, value: object) -> str:
        return (
            str(everything.narrowed([Condition.for_key(name, value)]))
            if isinstance(value, str) and field_named(name).is_dimension
            else ""
        )

    for fields in requests:
        known = {name: value for name, value in fields.items() if value is not None}
        target = known.get("page", "") + (f"?{known['query']}" if "query" in known else "")
        duration = figure("max_ms", known["duration_ms"]) if "duration_ms" in known else ""
        others = (f"{name} {known[name]}" for name in main if name in known and name not in ("status", "ip"))
        what = f"{known.get('method', '')} {target}".strip() or " · ".join(others)
        seen[key := crc32(repr(known).encode(errors="backslashreplace"))] += 1
        yield {
            "key": f"{key} {seen[key]}",
            "cells": (known.get("time", "")[:19], known.get("status", ""), what[:500], duration, known.get("ip", "")),
            "is_error": known.get("status_class") == "5xx",
            "fields": [(name, str(value), link(name, value)) for name, value in known.items()],
        }
