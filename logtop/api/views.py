"""Reads the views that the user has named, for the tabs of the served page and for the dashboard."""

from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import parse_qsl

from logtop.api.arguments import Arguments, ReportOptions
from logtop.api.question import with_question
from logtop.client.protocol import NamedView, Opening
from logtop.engine.options import Options
from logtop.errors import UsageError

#: A parameter's name and its value, as a page's address has them.
Pairs = tuple[tuple[str, str], ...]
REPEATABLE = ("where", "by", "having")
#: The parameters that are options of `logtop batch` too, and those that only the served page has.
OF_A_QUESTION = (*REPEATABLE, "per", "top", "sort", "measures", "since", "until")
OF_A_PAGE = ("view", "compare", "chart", "step", "requests")


def arguments_for(pairs: Pairs, defaults: Arguments) -> Arguments:
    """Returns the question that some parameters put. The watch's own tables are the defaults. Raises UsageError."""
    if unknown := next((name for name, _ in pairs if name not in (*OF_A_QUESTION, *OF_A_PAGE)), None):
        raise UsageError(f"unknown parameter '{unknown}'. Pick from: {', '.join((*OF_A_QUESTION, *OF_A_PAGE))}")
    for name, value in pairs:
        if name in ("top", "requests") and not (value.isascii() and value.isdigit() and len(value) < 10):
            raise UsageError(f"{name} is a number of rows.")
    asked = {
        name: [each for other, each in pairs if other == name] if name in REPEATABLE else value
        for name, value in pairs
        if name in OF_A_QUESTION
    }
    # The watch's own filters have been applied to the requests already.
    arguments = replace(defaults, where=(), since=None, until=None, compare=False).updated(asked, ReportOptions)
    # The + of a pair arrives as a space, unless it was escaped.
    tables = (table for text in arguments.by for table in text.split(","))
    return replace(arguments, by=tuple("+".join(table.replace("+", " ").split()) for table in tables))


def named_views(texts: Iterable[str], arguments: Arguments, options: Options) -> list[NamedView]:
    """Reads the values of --view. Raises UsageError."""
    views = []
    for name, _, query in (text.partition("=") for text in texts):
        if not name or not (pairs := tuple(parse_qsl(query.removeprefix("?")))):
            raise UsageError(f"--view: '{name}' is not NAME=PARAMETERS, as in 'Errors=where=status=5xx&by=route'.")
        try:
            given = arguments_for(pairs, arguments)
            asked = with_question(options, given)
        except UsageError as mistake:
            raise UsageError(f"--view {name}: {mistake}") from None
        opening = Opening(asked.by, asked.sort, asked.per, asked.top, asked.having)
        views.append(NamedView(name, pairs, opening, asked.selection.conditions, given.since, given.until))
    return views
