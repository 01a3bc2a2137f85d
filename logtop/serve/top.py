"""What a live page has above its figures: the way to other views, the alerts, and what changed."""

from collections.abc import Iterator
from html import escape
from itertools import islice

from aggregators.changes.findings import Episode, Review
from aggregators.columns.moments import Moment
from aggregators.query.selection import Selection
from logtop.client.alerts import key_counts
from logtop.client.changes import key_condition, scope_conditions, state_text, what_text, when_text
from logtop.client.display import fit, key_text, percent
from logtop.client.protocol import Status
from logtop.outputs.html.tables import text
from logtop.serve.address import Address

_WINDOWS = {"5 min": "5m", "15 min": "15m", "1 h": "1h", "24 h": "24h", "Today": "today", "All": None}
_MOST_ALERTS, _MOST_EPISODES, _WIDEST = 8, 4, 200


def top_of(address: Address, status: Status) -> str:
    stopped = (f"Not being read: {reason}" for reason in status.unread_inputs)
    loading = [] if status.loading is None else [f"Still reading what was there: {status.loading:.0%}"]
    said = [note for note in status.notes if note not in status.unread_inputs]
    notes = "".join(
        f'<p class="note">{text(note)}</p>'
        for note in (*stopped, *loading, *(f"Gap in {gap}" for gap in status.gaps), *said)
    )
    has_time = bool(status.schema and status.schema.has_time)
    return navigation(address, has_time=has_time) + _alerts(address, status) + _changes(address, status.review) + notes


def navigation(address: Address, *, has_time: bool = True) -> str:
    def windows() -> Iterator[str]:
        for label, since in _WINDOWS.items() if has_time else ():
            is_current = (address.values("since"), address.values("until")) == (list(filter(None, [since])), [])
            yield _link(address.within(since), label, ' aria-current="true"' if is_current else "")

    bounds = [(name, value) for name, value in address.pairs if name in ("since", "until")]
    if len(bounds) == 1 and bounds[0][1] in _WINDOWS.values():
        bounds = []
    chips = (
        _link(
            address.without(name, value),
            f"{_cut(value if name == 'where' else f'{name} {value}')} ×",
            ' class="filter"',
        )
        for name, value in (*(("where", value) for value in address.values("where")), *bounds)
    )
    typed = '<input name="where" aria-label="Filter" placeholder="Filter, as in status=5xx" autocapitalize="off">'
    return f"<nav>{''.join(windows())}{''.join(chips)}<form>{hidden_fields(address)}{typed}</form></nav>\n"


def hidden_fields(address: Address) -> str:
    return "".join(
        f'<input type="hidden" name="{escape(name)}" value="{escape(value)}">' for name, value in address.pairs
    )


def _alerts(address: Address, status: Status) -> str:
    if not (alerts := [alert for alert in status.alerts if alert.seconds or not status.review]):
        return ""
    links = ((_link(address.showing(each.selection, each.seconds), _cut(each.text)), each.rule) for each in alerts)
    lines = [f"<p>{link} <small>{text(rule)}</small></p>" for link, rule in islice(links, _MOST_ALERTS)]
    more = (
        f"<small>{_MOST_ALERTS} of {sum(key_counts(alerts).values()):,}</small>" if len(alerts) > _MOST_ALERTS else ""
    )
    return f'<section class="news going"><h2>Alerts {more}</h2>{"".join(lines)}</section>\n'


def _changes(address: Address, review: Review | None) -> str:
    if not review or not review.episodes:
        return ""
    shown = review.episodes[:_MOST_EPISODES]
    more = f"{len(shown)} of {len(review.episodes)}, " if len(shown) < len(review.episodes) else ""
    kind = "news going" if any(episode.end is None for episode in shown) else "news"
    lines = "".join(_episode(address, episode, review) for episode in shown)
    return f'<section class="{kind}"><h2>What changed <small>{more}in all requests</small></h2>{lines}</section>\n'


def _episode(address: Address, episode: Episode, review: Review) -> str:
    window = Moment(episode.start), Moment(episode.end) if episode.end else None
    causes = (
        _link(
            address.showing(Selection((*episode.conditions, key_condition(cause.dimension, cause.key)), *window)),
            f"{cause.dimension} {_cut(key_text(cause.key))} ({percent(cause.share, 1)})",
        )
        for cause in episode.causes[:3]
    )
    when = _link(address.showing(Selection(scope_conditions(episode), *window)), when_text(episode, review))
    kind = ' class="over"' if episode.end else ""
    return f"<p{kind}><b>{state_text(episode)}</b>, {when}. {text(what_text(episode))} {' · '.join(causes)}</p>"


def _link(address: Address, label: str, more: str = "") -> str:
    return f'<a href="{escape(str(address))}"{more}>{text(label)}</a>'


def _cut(label: str) -> str:
    return fit(label, _WIDEST).rstrip()
