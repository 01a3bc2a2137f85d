"""Builds the dashboard's menus and prompts."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from textual.app import App

from aggregators.columns.fields import field_named
from aggregators.columns.moments import Moment, parse_span
from aggregators.columns.pairs import parts_of
from aggregators.query.conditions import Condition
from aggregators.query.measures import measure_named
from aggregators.query.query import Query, Table
from aggregators.query.schema import SUGGESTED_DIMENSIONS, Schema
from aggregators.query.search import SearchHit
from aggregators.query.selection import Selection
from logtop.client.display import key_text, plural, visible
from logtop.client.key_files import with_their_keys
from logtop.client.protocol import Backend, NamedView, Request
from logtop.client.windows import Between, Day, Last, Now, Window, parse_bound, parse_window
from tui.screens.picker import Choice, Picker
from tui.screens.prompt import Prompt
from tui.screens.text import Entry, TextScreen
from tui.state import CHARTS, ViewState, first_panels, panel_for, table_of

_WINDOWS: tuple[tuple[str, str, Window | None], ...] = (
    ("a", "all", None),
    ("5", "5 min", Last(300)),
    ("1", "15 min", Last(900)),
    ("h", "1 h", Last(3600)),
    ("d", "today", Day(0)),
    ("y", "yesterday", Day(1)),
)
ShowView = Callable[[ViewState], None]


def window_prompt(view: ViewState, now: Now, push_view: ShowView, begun: str = "") -> Prompt:
    """Returns the prompt for a time window. `begun` is what has been typed already."""

    def advise(text: str) -> str:
        try:
            return parse_window(text, now).label(now)
        except ValueError:
            return "A span (90m), a day (2024-03-05), a start (19:15..), or both ends (19:15..19:40)"

    return Prompt("window", advise, lambda text: push_view(view.within(parse_window(text, now))), begun, is_begun=True)


def window_picker(
    app: App[int], view: ViewState, now: Now, push_view: ShowView, on_hotkey: Callable[[str], None]
) -> Picker:
    """Returns the menu of time windows. `on_hotkey` is called with the key of the chosen one."""

    def choose(hotkey: str, window: Window | None) -> None:
        on_hotkey(hotkey)
        push_view(view.within(window))

    async def type_on(begun: str = "") -> None:
        await window_prompt(view, now, push_view, begun).open(app)

    choices = [Choice(name, partial(choose, hotkey, window), hotkey=hotkey) for hotkey, name, window in _WINDOWS]
    current = next((name for _, name, window in _WINDOWS if window == view.window), "typed…")
    title = "Window, back from the log's end" if now.is_log_end else "Window"
    return Picker(title, [*choices, Choice("typed…", type_on, "or just type: 22:10..23:10", "t")], current, type_on)


def chart_picker(view: ViewState, schema: Schema, set_view: ShowView) -> Picker:
    """Returns the menu of the measures that the chart can show for this log."""
    choices = [
        Choice(name, partial(set_view, replace(view, chart=name)), hotkey=hotkey)
        for name, (hotkey, measure) in CHARTS.items()
        if measure in schema.measures
    ]
    return Picker("Chart", choices, view.chart)


def view_picker(
    views: Sequence[NamedView], schema: Schema, varied: Collection[str], now: Now, push_view: ShowView
) -> Picker:
    """Returns the menu of the views that the user has named."""

    def show(view: NamedView) -> None:
        window: Window | None = None
        if view.since and not view.until and (seconds := parse_span(view.since)):
            window = Last(seconds)
        elif view.since or view.until:
            window = Between(parse_bound(view.since, now) or Moment(0), parse_bound(view.until, now))
        conditions = Selection(view.conditions).reparsed(schema.own).conditions
        is_comparing = bool(window) and "compare" in dict(view.pairs)
        push_view(ViewState(first_panels(schema, varied, view.tables), 0, conditions, window, is_comparing))

    notes = (" ".join(map(str, each.conditions)) for each in views)
    hotkeys = (str(number) if len(views) < 10 else "" for number in range(1, len(views) + 1))
    return Picker(
        "Views",
        [Choice(each.name, partial(show, each), *more) for each, *more in zip(views, notes, hotkeys, strict=True)],
    )


def sort_picker(view: ViewState, schema: Schema, set_view: ShowView) -> Picker:
    """Returns the menu of the orders that the focused panel can have."""

    def choice(name: str, about: str, hotkey: str) -> Choice:
        return Choice(
            name,
            partial(set_view, view.with_panel(replace(view.panel, sort=name, cursor=None, by_change=False))),
            about,
            hotkey,
        )

    looks = {name: measure_named(name).style for name in schema.measures}
    choices = [*(choice(name, look.about, look.key) for name, look in looks.items()), choice("key", "ascending", "a")]
    if view.is_comparing:
        sort = schema.lead_measure if view.panel.sort == "key" else view.panel.sort
        moved = view.with_panel(replace(view.panel, sort=sort, cursor=None, by_change=True))
        hotkey = "+" if "count" in looks else "c"
        choices.append(Choice("change", partial(set_view, moved), f"in {sort}, up or down", hotkey))
    return Picker("Sort by", choices, "change" if view.is_comparing and view.panel.by_change else view.panel.sort)


def _dimensions(schema: Schema) -> list[str]:
    return [*schema.dimensions, *filter(schema.has, SUGGESTED_DIMENSIONS)]


def _choice_of(name: str, act: Callable[[], None]) -> Choice:
    return Choice(name, act, field_named(name).title if name != field_named(name).title else "")


def split_picker(view: ViewState, schema: Schema, push_view: ShowView) -> Picker:
    """Returns the menu of dimensions that can be paired with the focused panel's."""

    def choice(name: str) -> Choice:
        panel = replace(view.panel, dimension=f"{view.panel.dimension}+{name}", cursor=None, search="")
        return _choice_of(name, partial(push_view, replace(view.with_panel(panel), is_zoomed=True)))

    return Picker(
        "Split by", [choice(name) for name in _dimensions(schema) if name not in parts_of(view.panel.dimension)]
    )


def dimension_picker(view: ViewState, schema: Schema, set_view: ShowView) -> Picker:
    """Returns the menu of dimensions that the focused panel can show."""

    def choice(name: str) -> Choice:
        keeps_sort = not field_named(name).is_time and view.panel.sort != "key"
        panel = replace(panel_for(name, schema, view.panel.sort if keeps_sort else None), having=view.panel.having)
        return _choice_of(name, partial(set_view, view.with_panel(panel)))

    choices = list(map(choice, _dimensions(schema)))
    if "ip" in schema.dimensions and "country" not in schema.dimensions:
        choices.append(Choice("province", lambda: None, "needs: logtop geoip download"))
    return Picker("Show", choices, view.panel.dimension)


def search_hit_picker(
    view: ViewState, schema: Schema, text: str, search_hits: Sequence[SearchHit], push_view: ShowView
) -> Picker:
    """Returns the menu of other fields that have a searched text. `view` is as it was before the search."""

    def choice(holder: SearchHit) -> Choice:
        if holder.key:
            there = view.narrowed(Condition.for_key(holder.field, holder.key))
        else:
            there = view.with_panel(replace(panel_for(holder.field, schema), search=text))
        return Choice(holder.field, partial(push_view, there), plural(holder.requests, "request"))

    return Picker(f"Not in {field_named(view.panel.dimension).title}, but in", list(map(choice, search_hits)))


def pivot_picker(request: Request, schema: Schema, pivot: Callable[[Sequence[Condition]], None]) -> Picker:
    """Returns a menu of one request's fields, each of which shows all requests with the same value."""

    def choice(name: str, fields: Sequence[str]) -> Choice:
        keys = [request.fields[field] for field in fields]
        conditions = list(map(Condition.for_key, fields, keys))
        return Choice(name, partial(pivot, conditions), " ".join(map(key_text, keys))[:200])

    known = [name for name in schema.dimensions if request.fields.get(name) is not None]
    visitor = [choice("visitor", schema.visitor)] if schema.visitor[0] in known else []
    return Picker("All requests with its", [*visitor, *(choice(name, [name]) for name in known)])


def filter_prompt(view: ViewState, schema: Schema, push_view: ShowView, on_search: Callable[[str], None]) -> Prompt:
    """Returns the prompt that takes a filter, or else text to search the focused panel for."""
    fields = (*schema.dimensions, *schema.amounts)

    def conditions_in(text: str) -> tuple[Condition, ...]:
        conditions = Condition.parse_all(text, fields)
        if unknown := next(
            (
                condition.field
                for condition in conditions
                if condition.field not in fields and not schema.has(condition.field)
            ),
            None,
        ):
            guess = get_close_matches(unknown, fields, 1)
            way_out = f"Did you mean {guess[0]}?" if guess else f"Fields: {' '.join(fields)}"
            raise ValueError(f"This log has no field '{unknown}'. {way_out}")
        return conditions

    def advise(text: str) -> str:
        if not text:
            return "FIELD=VALUE filters every panel (also != < > ~ !~); other text searches this one"
        if Condition.looks_like_one(text):
            return (
                "…and a value"
                if text[-1] in "=<>~" and text.rstrip("=<>~! ") in fields
                else f"Enter shows only {' and '.join(map(str, conditions_in(text)))}"
            )
        names = " ".join(name for name in fields if name.startswith(text))
        return f"Enter searches {field_named(view.panel.dimension).title}" + (
            f"; Tab completes: {names}" if names else ""
        )

    def accept(text: str) -> None:
        if Condition.looks_like_one(text):
            push_view(view.narrowed(*with_their_keys(conditions_in(text))))
        elif text.strip() != view.panel.search:
            push_view(view.with_panel(replace(view.panel, search=text.strip(), cursor=None)))
            on_search(text.strip())

    return Prompt("/", advise, accept, completions=fields)


def whole_table(view: ViewState, schema: Schema) -> Table:
    """Returns the focused panel's table with all its rows, and the measures that a batch report has."""
    panel = view.panel
    measures = schema.reported if panel.sort in ("key", *schema.reported) else (*schema.reported, panel.sort)
    return table_of(panel, measures, 0, is_comparing=view.is_comparing)


def export_prompt(
    app: App[int], what: str, name: str, export: Callable[..., Future[tuple[int, str]]], *, has_keys: bool = False
) -> Prompt:
    """Returns the prompt for a file to export to. `export` is called with the path and `may_replace`."""
    warned_of: set[str] = set()
    endings = (".csv", ".tsv", ".json", ".parquet", *([".txt"] if has_keys else []))
    forms = f"{', '.join(endings[:-1])} or {endings[-1]}" + " for the keys alone" * has_keys

    async def tell(path: str, written: Future[tuple[int, str]]) -> None:
        try:
            count, lack = await asyncio.wrap_future(written)
            text = f"Wrote {plural(count, 'row')} to {path}" + (f". It is partial: {lack}" if lack else "")
            app.notify(visible(text), severity="warning" if lack else "information", markup=False)
        except Exception as error:  # the backend's failure belongs on screen, not in a traceback
            cause = error.strerror if isinstance(error, OSError) else error
            app.notify(visible(f"{path} was not written: {cause}"), severity="error", timeout=15, markup=False)

    def accept(text: str) -> None:
        path = os.path.expanduser(text.strip())
        if not path.endswith(endings):
            raise ValueError(f"End the name with {forms}")
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ValueError(f"There is no folder {os.path.dirname(path)}")
        if os.path.exists(path) and not os.path.isfile(path):
            raise ValueError(f"{path} is not a plain file. Type another name")
        if os.path.lexists(path) and path not in warned_of:
            warned_of.add(path)
            raise ValueError(f"{path} exists. Press Enter again to replace it, or type another name")
        app.run_worker(tell(path, export(path, may_replace=path in warned_of)))

    return Prompt("export to", lambda text: f"{what}, as {forms}", accept, f"logtop-{name}.csv")


def mark_prompt(app: App[int], backend: Backend) -> Prompt:
    """Returns the prompt for the text of a mark."""
    advice = "Marks this moment on the charts. An incident that begins within 15 min names it"
    return Prompt("mark", lambda text: advice, lambda text: _tell_the_outcome(app, backend.mark(text)))


def silence_prompt(app: App[int], backend: Backend, rule: str) -> Prompt:
    """Returns the prompt for a silence, which begins as half an hour for this rule."""

    def accept(text: str) -> None:
        name, _, span = text.rpartition(" for ")
        if not name:
            raise ValueError("Write RULE for SPAN, as in: all for 30m")
        _tell_the_outcome(app, backend.silence(name, span))

    advice = "A rule as it was given to --alert, or all. For 0 lifts the silence"
    return Prompt("silence", lambda text: advice, accept, f"{rule} for 30m", is_begun=True)


def _tell_the_outcome(app: App[int], outcome: Future[str]) -> None:
    async def tell() -> None:
        try:
            text, is_done = await asyncio.wrap_future(outcome), True
        except Exception as error:  # the backend's failure belongs on screen, not in a traceback
            text, is_done = str(error), False
        app.notify(visible(text[:1].upper() + text[1:]), severity="information" if is_done else "error", markup=False)

    app.run_worker(tell())


async def command_screen(app: App[int], backend: Backend, query: Query) -> TextScreen:
    """Copies the batch command for a query to the clipboard, and returns a screen that shows it."""
    command, caveats = await asyncio.wrap_future(backend.command(query.selection, query.tables[0]))
    if not command:
        return TextScreen("No command can show these requests", lambda: [("", caveat) for caveat in caveats])
    app.copy_to_clipboard(command)
    entries: list[Entry] = [("", command)]
    if query.baseline:
        before, _ = await asyncio.wrap_future(backend.command(query.baseline, query.tables[0]))
        entries += [("", ""), ("The window before", ""), ("", before)]
    entries += [entry for caveat in caveats for entry in (("", ""), ("", caveat))]
    return TextScreen("Copied, and printed when you quit", lambda: entries)
