"""One table of the dashboard, saved as a file."""

import json

import polars as pl

from aggregators.moments import Moment, spell
from logtop.outputs.data import as_delimited, json_rows
from logtop.outputs.folder import write_file
from logtop.planning.report import Report


def export_table(report: Report, path: str, *, may_replace: bool) -> tuple[int, str]:
    """In the form that the path's ending names. Gives its row count, and what it lacks if it is partial."""
    ranking, whole_after = report.snapshot.rankings[0], report.snapshot.whole_after
    rows, lack = report.labelled(ranking), ""
    if whole_after is not None:
        lack = f"requests up to {spell(Moment(whole_after))} were dropped to stay within --spill"
    elif report.is_loading:
        lack = "the log was still being read"
    rows = rows.with_columns(partial=pl.lit(lack)) if lack else rows
    if path.endswith(".json"):
        text = json.dumps(json_rows(rows)) + "\n"
    else:
        text = as_delimited(rows, ranking.table.dimension, "\t" if path.endswith(".tsv") else ",")
    write_file(path, text.encode(), may_replace=may_replace)
    return len(rows), lack
