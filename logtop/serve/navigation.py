"""The controls of the served page: its tabs, its time windows, its switches, and a chip for all that is in force."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from aggregators.columns.moments import parse_span, reading
from aggregators.query.conditions import NO_ASSETS, NO_BOTS
from aggregators.query.schema import Schema
from logtop.client.display import shorten
from logtop.engine.report import QueryResult
from logtop.serve.address import VISITORS, Address

_WINDOWS = {
    **{text: (span, None) for text, span in (("5 min", "5m"), ("15 min", "15m"), ("1 h", "1h"), ("24 h", "24h"))},
    "Today": ("today", None),
    "Yesterday": ("yesterday", "today"),
    "7 days": ("7d", None),
    "30 days": ("30d", None),
    "All": (None, None),
}
#: How the chip of each parameter begins. The others have no chip, since a control shows them.
_CHIPS = {"where": "", "step": "step ", "having": "having ", "per": "per ", "sort": "sorted by ", "top": "top "}
_CHIPS |= {"measures": "measures ", "by": "tables "}
#: A named view stays the current tab when one of these is changed.
_WITHIN_A_TAB = ("since", "until", "compare", "top", "sort", "chart", "requests")
_WIDEST = 200
FIRST_REQUESTS = 25


class Link(NamedTuple):
    """A control. If it `is_current`, what it stands for is in force."""

    text: str
    address: Address
    is_current: bool = False


@dataclass(frozen=True)
class Navigation:
    """All that controls.html draws above the figures."""

    tabs: list[Link]
    windows: list[Link]
    switches: list[Link]
    #: Each takes one thing out of force.
    chips: list[Link]
    #: What the form for an exact range begins with.
    since: str
    until: str

    @classmethod
    def of(cls, address: Address, views: Mapping[str, Address], report: QueryResult) -> "Navigation":
        """Works out the controls for an address, which gave this report. `views` are the user's named ones."""
        bounds, schema = (address.last("since"), address.last("until")), report.schema
        windows = [Link(text, address.within(*own), own == bounds) for text, own in _WINDOWS.items() if schema.has_time]
        switches = list(_switches(address, schema))
        shown = {("where", str(each)) for each in (NO_BOTS, NO_ASSETS) if each.field in schema.dimensions}
        chips = [
            Link(shorten(_CHIPS[name] + value, _WIDEST), address.without_place(place))
            for place, (name, value) in enumerate(address.pairs)
            if name in _CHIPS and (name, value) not in shown
        ]
        readings = _readings(report)
        if any(bounds) and not any(each.is_current for each in windows):
            words = map(_bound_text, ("since", "until"), bounds, readings)
            chips.append(Link(" ".join(filter(None, words)), address.within(None)))
        return cls(
            _tabs(address, views, schema), windows, switches, chips, *(each.replace(" ", "T") for each in readings)
        )


def _tabs(address: Address, views: Mapping[str, Address], schema: Schema) -> list[Link]:
    """A built-in tab keeps the filters and the time. The current tab is the one with most parameters in force."""
    kept = Address(tuple(pair for pair in address.pairs if pair[0] in ("where", "since", "until", "compare")))
    own = {
        "Traffic": Address(),
        **({"Visitors": Address((("view", VISITORS),))} if "visits" in schema.measures else {}),
    }
    in_force = {
        name: len({*each.pairs} & {*address.pairs})
        for name, each in (own | dict(views)).items()
        if ({pair for pair in each.pairs if pair[0] not in _WITHIN_A_TAB} or {*each.pairs}) <= {*address.pairs}
    }
    current = max(in_force, key=in_force.__getitem__)
    if current in views:
        kept = Address(tuple(pair for pair in kept.pairs if pair not in views[current].pairs))
    targets = {name: Address(each.pairs + kept.pairs) for name, each in own.items()} | dict(views)
    return [Link(name, target, name == current) for name, target in targets.items()]


def _switches(address: Address, schema: Schema) -> Iterator[Link]:
    def switch(text: str, name: str, value: str, before: Address = address) -> Link:
        is_on = (name, value) in address.pairs
        return Link(text, address.without(name, value) if is_on else Address((*before.pairs, (name, value))), is_on)

    for text, condition in (("Hide bots", NO_BOTS), ("Hide assets", NO_ASSETS)):
        # Neither a bot nor an asset makes a page view, so the visitors' tab has nothing to hide.
        is_of_use = condition.field in schema.dimensions and address.last("view") != VISITORS
        if is_of_use or str(condition) in address.values("where"):
            yield switch(text, "where", str(condition))
    if schema.has_time:
        yield switch(
            "Compare",
            "compare",
            address.last("compare") or "1",
            address if address.last("since") else address.within("24h"),
        )
    yield switch("Requests", "requests", address.last("requests") or str(FIRST_REQUESTS))


def _bound_text(word: str, text: str | None, time: str) -> str:
    if not text or parse_span(text) is not None:
        return f"{word} {text} ago" if text else ""
    return f"{word} {time.removesuffix(':00')}"


def _readings(report: QueryResult) -> list[str]:
    """Spells the start and the end of the window, each as the log's clock stood then."""
    snapshot = report.snapshot
    selection, usual = snapshot.query.selection, snapshot.chart.utc_offset if snapshot.chart else report.utc_offset
    offsets = (snapshot.span.opening_utc_offset, snapshot.span.utc_offset) if snapshot.span else (usual, usual)
    return [
        str(reading(moment.utc(offset), offset)) if moment else ""
        for moment, offset in zip((selection.since, selection.until), offsets, strict=True)
    ]
