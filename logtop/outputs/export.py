"""Saves one table of the dashboard as a file."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from aggregators.columns.moments import Moment, spell
from aggregators.columns.per_key import Derivation
from aggregators.query.query import Ranking
from logtop.engine.report import QueryResult
from logtop.outputs.data import as_delimited, as_keys, as_parquet, json_rows
from logtop.outputs.folder import new_file


def form_of(path: str) -> str:
    """Returns the file format that a path's extension names, such as "csv"."""
    return os.path.splitext(path)[1].removeprefix(".")


def lack_text(whole_after: int | None, *, is_loading: bool) -> str:
    """Says why an export is partial. It is empty if the export is complete."""
    if whole_after is not None:
        return f"requests up to {spell(Moment(whole_after))} were dropped to stay within --spill"
    return "the log was still being read" if is_loading else ""


def marked_if_partial(report: QueryResult, ranking: Ranking) -> Ranking:
    """Returns a table with a column `partial` that says why, if it lacks some requests or some rows."""
    is_cut = len(ranking.rows) < ranking.key_count and not ranking.table.per
    cut = f"only {len(ranking.rows):,} of {ranking.key_count:,} rows" * is_cut
    lack = lack_text(report.snapshot.whole_after, is_loading=report.is_loading) or cut
    return replace(ranking, rows=ranking.rows.with_columns(partial=pl.lit(lack))) if lack else ranking


def export_table(
    report: QueryResult, path: str, definitions: Mapping[str, Derivation], *, may_replace: bool
) -> tuple[int, str]:
    """Writes a report's first table in the format of the path's extension.

    It returns the number of rows, and why the table is partial if it is.
    """
    ranking, form = report.snapshot.rankings[0], form_of(path)
    rows, lack = ranking.rows, lack_text(report.snapshot.whole_after, is_loading=report.is_loading)
    rows = rows.rename({f"before_{ranking.table.compared}": "before"}, strict=False).drop(
        pl.selectors.starts_with("before_")
    )
    ranking = marked_if_partial(report, replace(ranking, rows=rows))
    keys = as_keys(report, ranking, definitions) if form == "txt" else ""
    with new_file(path, may_replace=may_replace) as file:
        if form == "json":
            file.write(f"{json.dumps(json_rows(report, ranking))}\n".encode())
        elif form == "txt":
            file.write(keys.encode())
        elif form == "parquet":
            file.write(as_parquet(report, ranking))
        else:
            file.write(as_delimited(report, ranking, "\t" if form == "tsv" else ",").encode())
    return len(rows), lack
