"""What changed, in sentences, with rows that open the requests behind them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import ClassVar

from rich.segment import Segment
from textual.binding import BindingType
from typing_extensions import override

from aggregators.query.conditions import Condition
from aggregators.query.findings import Episode, Review
from logtop.client.changes import (
    cause_conditions,
    context_texts,
    episode_bounds,
    looked_at_text,
    message_text,
    scope_conditions,
    state_text,
    what_text,
    when_text,
)
from logtop.client.display import fit, key_text, percent, shorten_key, thin_bar, visible
from logtop.client.windows import Between
from tui.screens.base import MOVES, LineList, ListScreen, key
from tui.widgets.footer import Hint
from tui.widgets.line_widget import Line, wrapped

Target = tuple[tuple[Condition, ...], Between]
_REFRESH_SECONDS = 3


class ChangesScreen(ListScreen):
    """Lists the episodes and their causes, each of which can be opened as a view. It refreshes itself."""

    BINDINGS: ClassVar[list[BindingType]] = [*MOVES, key("w", "back"), key("q", "app.quit")]
    HINTS: ClassVar[Sequence[Hint]] = (("⏎", "open these requests"), ("↑↓", "move"), ("Esc", "back"))

    def __init__(self, look: Callable[[], Future[Review]], open_it: Callable[[Target], None]) -> None:
        super().__init__()
        self._look, self._open = look, open_it
        self._pending = look()
        self._review: Review | None = None
        self.rows = LineList("What changed", lambda width: [line for line, _ in self._rows(width)], self._subtitle)
        self.rows.message, self.rows.margin = "Looking…", 6

    def on_mount(self) -> None:
        """Shows the first review when it is ready."""
        self.when_ready(self._pending, self._show)

    def _show(self, review: Review) -> None:
        was_on, self._review = self._targets().get(self.rows.cursor), review
        targets = self._targets()
        self.rows.has_cursor = bool(targets)

        def is_it(target: Target) -> bool:  # an episode's edges move a little as it goes on
            return bool(
                was_on and target[0] == was_on[0] and abs(target[1].since.seconds - was_on[1].since.seconds) < 15
            )

        self.rows.cursor = next((index for index in targets if is_it(targets[index])), next(iter(targets), 0))
        self.set_timer(_REFRESH_SECONDS, lambda: self.when_ready(self._look(), self._show))

    def _targets(self) -> dict[int, Target]:
        rows = self._rows(max(1, self.rows.size.width - 4))
        return {index: target for index, (_, target) in enumerate(rows) if target}

    def _subtitle(self) -> str:
        episodes = self._review.episodes if self._review else ()
        going = sum(episode.end is None for episode in episodes)
        return f"{len(episodes)} episodes, {going} not over" if len(episodes) > 1 else ""

    def _rows(self, width: int) -> Iterator[tuple[Line, Target | None]]:
        colours, review = self.rows.colours, self._review
        if not review:
            return
        for episode in review.episodes:
            yield from self._episode_rows(episode, review, width)
            yield [], None
        yield from ((line, None) for line in wrapped(looked_at_text(review), width, colours.dim))

    def _episode_rows(self, episode: Episode, review: Review, width: int) -> Iterator[tuple[Line, Target | None]]:
        colours = self.rows.colours
        colour = colours.good if episode.end else colours.for_episode(episode.kind)
        state = Segment(f"{'○' if episode.end else '●'} {state_text(episode)}", colours.strong + colour)
        yield [state, Segment(f", {when_text(episode, review)}")], None
        for line in wrapped(what_text(episode), width, colours.strong if episode.end else colours.strong + colour):
            yield line, None
        window = Between(*episode_bounds(episode))
        indent = min(width // 3, max(12, 4 + max((len(cause.dimension) for cause in episode.causes), default=0)))
        room = width - indent - 17
        for cause in episode.causes:
            line = [
                Segment(fit(f"  {cause.dimension}", indent), colours.dim),
                Segment(fit(shorten_key(key_text(cause.key), room), room)),
                Segment(percent(cause.share, 1).rjust(6) + " ", colours.dim),
                Segment(thin_bar(cause.share, 10), colours.main),
            ]
            yield line, (cause_conditions(episode, cause), window)
        for message in episode.messages:
            for number, line in enumerate(wrapped(message_text(message), width - indent)):
                yield [Segment(fit("" if number else "  error log", indent), colours.dim), *line], None
        for text in context_texts(episode, review):
            yield from (([Segment("  "), *line], None) for line in wrapped(text, width - 2, colours.accent))
        if not episode.scope or len(episode.causes) > 1:
            conditions = scope_conditions(episode) if episode.kind == "slow" else episode.conditions
            whole = visible(" ".join(map(str, conditions))) or "every request"
            yield [Segment(fit("  show all", indent), colours.dim), Segment(whole)], (conditions, window)

    def action_move(self, step: str) -> None:
        """Moves the cursor, skipping the rows that open nothing."""
        indexes, was = list(self._targets()), self.rows.cursor
        self.rows.move(step)
        if indexes:
            ahead = [index for index in indexes if index >= self.rows.cursor] or indexes[-1:]
            behind = [index for index in indexes if index <= self.rows.cursor] or indexes[:1]
            self.rows.move_to(ahead[0] if self.rows.cursor > was else behind[-1])

    @override
    async def action_choose(self) -> None:
        target = next((target for index, target in self._targets().items() if index >= self.rows.cursor), None)
        self.dismiss()
        if target:
            self._open(target)
