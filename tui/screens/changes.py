"""What changed, in sentences, with rows that open the requests behind them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType

from aggregators.changes import Finding
from aggregators.conditions import Condition
from aggregators.moments import Moment, reading
from logtop.client.display import fit, key_text, percent, plural, rate_text, thin_bar
from tui.screens.base import MOVES, ListScreen, PaintedList, key
from tui.widgets.footer import Hint
from tui.widgets.painted import Line, wrapped
from tui.windows import Between, Now

Opening = tuple[tuple[Condition, ...], Between | None]
NOTHING = "Nothing stands out: no sharp change in errors, traffic or response times."


def sentence(finding: Finding, now: Now) -> str:
    def when(seconds: int) -> str:
        moment = reading(seconds, now.clock)
        day = "" if moment.date() == reading(now.seconds - 1, now.clock).date() else f" on {moment:%b %d}"
        return f"{moment:%H:%M:%S}".removesuffix(":00" if not moment.second else "?") + day

    if finding.kind in ("surge", "drop"):
        is_slow = min(filter(None, (finding.usual, finding.level)), default=1) < 1
        subject, levels = (
            "Traffic",
            [
                f"{rate * 60:,.{int(0 < rate < 1 / 6)}f}/min" if is_slow else rate_text(rate)
                for rate in (finding.usual, finding.level)
            ],
        )
    else:
        subject = f"Requests over {int(finding.conditions[0].value):,} ms" if finding.kind == "slow" else finding.kind
        levels = [percent(share, 1) for share in (finding.usual, finding.level)]
    verb, noun = ("fell", "fall") if finding.kind == "drop" else ("rose", "rise")
    text = f"{subject} {verb} from {levels[0]} to {levels[1]} at {when(finding.start)}"
    text += f", until {when(finding.end).partition(' on ')[0]}" if finding.end else ""
    lead = finding.causes[0] if finding.causes and finding.causes[0].share >= 0.5 else None
    clients = f"from {plural(finding.clients, 'IP')}" if finding.clients and finding.kind != "drop" else ""
    if not lead:
        return f"{text}; no one page or client accounts for it" + (f", and it comes {clients}" if clients else "") + "."
    text += f"; {percent(lead.share, 1)} of the {noun} is {fit(key_text(lead.key), 60).rstrip()}"
    return f"{text}, {clients}." if clients and lead.dimension != "ip" else f"{text}."


class ChangesScreen(ListScreen):
    """The findings, each of which can be opened as a view."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("w", "back"), key("q", "app.quit")]
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "open these requests"), ("↑↓", "move"), ("Esc", "back"))

    def __init__(self, findings: Future[list[Finding]], now: Now, open_it: Callable[[Opening], None]) -> None:
        super().__init__()
        self._pending, self._now, self._open = findings, now, open_it
        self._findings: list[Finding] = []
        self.rows = self._listing = PaintedList([], lambda width: [line for line, _ in self._rows(width)])
        self.rows.message = "Looking…"

    def on_mount(self) -> None:
        self.when_ready(self._pending, self._show)

    def _show(self, findings: list[Finding]) -> None:
        self._findings, self.rows.message = findings, NOTHING
        self.rows.cursor = next(iter(self._openings()), 0)

    def _openings(self) -> dict[int, Opening]:
        rows = self._rows(max(1, self.rows.size.width - 4))
        return {place: opening for place, (_, opening) in enumerate(rows) if opening}

    def _rows(self, width: int) -> Iterator[tuple[Line, Opening | None]]:
        colours = self.rows.colours
        self._listing.title_line = [Segment(" What changed ", colours.strong)]
        for number, finding in enumerate(self._findings):
            if number:
                yield [], None
            style = colours.strong + (colours.bad if finding.kind == "5xx" else colours.warning)
            yield from ((line, None) for line in wrapped(sentence(finding, self._now), width, style))
            for cause in finding.causes:
                line = [
                    Segment(fit(f"  {cause.dimension}", 16), colours.dim),
                    Segment(fit(key_text(cause.key), width - 33)),
                    Segment(percent(cause.share, 1).rjust(6) + " ", colours.dim),
                    Segment(thin_bar(cause.share, 10), colours.main),
                ]
                yield line, ((*finding.conditions, Condition.for_key(cause.dimension, cause.key)), None)
            window = Between(Moment(finding.start), Moment(finding.end) if finding.end else None)
            whole = " ".join([*map(str, finding.conditions), window.label(self._now)])
            yield [Segment(fit("  all of it", 16), colours.dim), Segment(whole)], (finding.conditions, window)

    def action_move(self, step: str) -> None:
        """Only rows that open something take the cursor."""
        places, was = list(self._openings()), self.rows.cursor
        self.rows.move(step)
        if places:
            ahead = [place for place in places if place >= self.rows.cursor] or places[-1:]
            behind = [place for place in places if place <= self.rows.cursor] or places[:1]
            place = ahead[0] if self.rows.cursor > was else behind[-1]
            if place == places[0]:
                self.rows.move_to(0)  # brings the first sentence back into sight
            self.rows.move_to(place)

    async def action_choose(self) -> None:
        openings = self._openings()
        opening = next((opening for place, opening in openings.items() if place >= self.rows.cursor), None)
        self.dismiss()
        if opening:
            self._open(opening)
