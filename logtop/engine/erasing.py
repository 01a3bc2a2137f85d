"""Removes some requests from every file of a store.

Each step can be cut short, and running it again finishes the work. What is known only from the requests, such as the
alerts that name them, goes before they do.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.fields import ROW, with_sources
from aggregators.columns.rows import Rows
from aggregators.query.conditions import Condition
from logtop.duplicates.tombstones import tombstones_of
from logtop.engine.options import Options
from logtop.engine.plan import Plan
from logtop.engine.store_snapshot import StoreSnapshot
from logtop.store import alert_files, summary_files
from logtop.store.parts import Part
from logtop.store.recorder import Recorder

#: How long another process may go on reading the files that have been replaced.
_READERS_SECONDS = 5
#: A shorter value could be part of any sentence.
_SHORTEST_NAME = 3


def erase(recorder: Recorder, options: Options, *, is_dry_run: bool) -> int:
    """Erases the requests that the options select, and returns how many those are. Raises UsageError or InputError."""
    writer, folder = recorder.writer, recorder.writer.store.path
    stored = StoreSnapshot(folder, list(writer.parts))
    options = stored.settle(Plan(options)).options
    derivations = options.dictionaries().derivations
    if stored.parts:  # a mistyped field is unknown in every request, so that != would select them all
        options.check_against(options.schema_of(stored.fields, derivations, ()))

    def rows_of(part: Part) -> Rows:
        return stored.rows(part, options.dictionaries(derivations))

    def is_a_key(condition: Condition) -> bool:
        return any(Condition(condition.field, "==", condition.value).mask(rows_of(part)).any() for part in stored.parts)

    selection = options.selection.with_exact_pages(is_a_key)
    selected = (
        (part, selection.apply(rows_of(part).with_column(ROW, partial(np.arange, part.height))))
        for part in stored.parts
    )
    found = {part: rows[ROW] for part, rows in selected if rows.height}
    if not is_dry_run:
        alert_files.forget(folder, lambda: _mentions(found, folder))
        summary_files.remove_all(folder)
        chosen_by = with_sources([*selection.fields, *options.transforms.visitor], options.definitions)
        for part, places in found.items():
            kept = part.frame(folder).filter(~_marked(places, part))
            tombstones = list(tombstones_of(rows_of(part), places, chosen_by))
            writer.swap([part], [Part.joining(kept, [part])] if len(kept) else [], tombstones=tombstones)
        writer.store.sweep_now(_READERS_SECONDS)
        summary_files.remove_all(folder)  # a reader may have saved one meanwhile
    return sum(map(len, found.values()))


def _marked(places: Ints, part: Part) -> pl.Series:
    marks = np.zeros(part.height, np.bool_)
    marks[places] = True
    return pl.Series(marks)


def _mentions(found: Mapping[Part, Ints], folder: str) -> Callable[[str], bool]:
    """Gives a test for whether a text has a value of these requests that the others in their files lack."""
    gone, kept = [pl.Series(dtype=pl.String)], [pl.Series(dtype=pl.String)]
    for part, places in found.items():
        marks = _marked(places, part)
        for column in part.frame(folder).select(pl.col(pl.String, pl.Categorical).cast(pl.String)):
            gone.append(values := column.filter(marks).drop_nulls().unique())
            kept.append(values.filter(values.is_in(column.filter(~marks).implode())))
    names = pl.concat(gone).unique()
    names = names.filter(~names.is_in(pl.concat(kept).implode()))

    def mentions(text: str) -> bool:
        within = names.filter(pl.select(pl.lit(text).str.contains(pl.lit(names), literal=True)).to_series())
        words = (re.escape(name) for name in within if len(name) >= _SHORTEST_NAME or name == text)
        return any(re.search(rf"(?<![\w/.]){word}(?![\w/]|\.\w)", text) for word in words)

    return mentions
