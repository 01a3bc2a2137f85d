"""The pages that are served: the live report, an error, and the form that asks for the token."""

from dataclasses import replace

from aggregators.query.findings import Episode, Review
from aggregators.query.selection import Selection
from logtop.client.alerts import key_counts
from logtop.client.changes import (
    cause_conditions,
    context_texts,
    episode_bounds,
    message_text,
    scope_conditions,
    state_text,
    what_text,
    when_text,
)
from logtop.client.display import key_text, percent, shorten
from logtop.client.notices import Topic
from logtop.client.protocol import Status
from logtop.engine.report import QueryResult
from logtop.outputs.html.document import render
from logtop.outputs.html.page import report_values
from logtop.serve.address import Address

_WINDOWS = {"5 min": "5m", "15 min": "15m", "1 h": "1h", "24 h": "24h", "Today": "today", "All": None}
_MOST_ALERTS, _MOST_EPISODES, _MOST_CAUSES, _WIDEST = 8, 4, 3, 200


def live_page(
    address: Address, report: QueryResult, status: Status, source: str, title: str | None, credit: str
) -> str:
    """Returns the report with links to other views, the alerts that are firing, and what changed."""
    # An alert with no sliding window is an episode, which the review lists already.
    review, alerts = status.review or Review(), [each for each in status.alerts if each.seconds or not status.review]
    return render(
        "live.html",
        is_live=True,
        **report_values(report, source, title, credit, address.of_row),
        nav=_navigation(address, has_time=bool(status.schema and status.schema.has_time)),
        alerts=[
            (shorten(each.text, _WIDEST), address.showing(each.selection, each.seconds), each.rule)
            for each in alerts[:_MOST_ALERTS]
        ],
        alert_count=f"{sum(key_counts(alerts).values()):,}" if len(alerts) > _MOST_ALERTS else "",
        episodes=[_episode(address, episode, review) for episode in review.episodes[:_MOST_EPISODES]],
        episode_count=len(review.episodes),
        status_notes=_notes(status, report),
    )


def error_page(address: Address, heading: str, message: str, *, may_pass: bool) -> str:
    """Returns a page that says why a view cannot be shown. If the cause `may_pass`, the page keeps trying."""
    nav = _navigation(address, has_time=True)
    return render("error.html", is_live=True, heading=heading, message=message, may_pass=may_pass, nav=nav)


def token_page(address: Address) -> str:
    """Returns a form that asks for the token. It keeps the view, since the address may have come from a colleague."""
    return render("token.html", is_live=True, pairs=address.pairs)


def _notes(status: Status, report: QueryResult) -> list[str]:
    """Returns the notes on the state of the watch, without those that the report has itself."""
    in_report = {notice.text for notice in report.about(Topic.NOTE, Topic.SKIPPED)}
    status = replace(status, notices=tuple(notice for notice in status.notices if notice.text not in in_report))
    return [
        *(f"Not being read: {reason}" for reason in status.unread_inputs),
        *([] if status.loading is None else [f"Still reading what was there: {status.loading:.0%}"]),
        *(f"Gap in {gap}" for gap in status.gaps),
        *(note for note in status.notes if note not in status.unread_inputs),
    ]


def _navigation(address: Address, *, has_time: bool) -> dict[str, object]:
    bounds = [(name, value) for name, value in address.pairs if name in ("since", "until")]
    windows = [
        (label, address.within(since), bounds == ([("since", since)] if since else []))
        for label, since in _WINDOWS.items()
    ]
    if len(bounds) == 1 and bounds[0][1] in _WINDOWS.values():  # its button shows it
        bounds = []
    filters = [
        (shorten(value if name == "where" else f"{name} {value}", _WIDEST), address.without(name, value))
        for name, value in (*(("where", value) for value in address.values("where")), *bounds)
    ]
    return {"windows": windows if has_time else [], "filters": filters, "pairs": address.pairs}


def _episode(address: Address, episode: Episode, review: Review) -> dict[str, object]:
    window = episode_bounds(episode)
    causes = [
        (
            f"{cause.dimension} {shorten(key_text(cause.key), _WIDEST)} ({percent(cause.share, 1)})",
            address.showing(Selection(cause_conditions(episode, cause), *window)),
        )
        for cause in episode.causes[:_MOST_CAUSES]
    ]
    return {
        "is_over": bool(episode.end),
        "state": state_text(episode),
        "when": when_text(episode, review),
        "what": what_text(episode),
        "address": address.showing(Selection(scope_conditions(episode), *window)),
        "causes": causes,
        "messages": list(map(message_text, episode.messages)),
        "context": context_texts(episode, review),
    }
