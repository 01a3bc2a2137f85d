"""Reports for programs: JSON, CSV and TSV."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from aggregators.conditions import UNKNOWN_TEXT
from aggregators.keys import BLANK_LETTERS
from aggregators.moments import reading, spell
from logtop.client.display import visible
from logtop.client.notices import Topic
from logtop.planning.report import Report

_HADOOP_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


def json_rows(rows: pl.DataFrame) -> list[dict[str, Any]]:
    records = rows.to_dicts()
    if "label" in rows.columns:
        for record in records:
            if record["label"] is None:
                del record["label"]
    return records


def as_json(report: Report, noted: Sequence[Topic] = (Topic.NOTE,)) -> str:
    """One line, in ASCII: the escapes keep every key as it is, and none can reach a terminal raw.

    `noted` are the topics that go under "notes".
    """
    lines, snapshot = report.lines, report.snapshot
    totals: dict[str, object] = dict(snapshot.totals)
    if snapshot.span:
        totals["first"] = f"{reading(snapshot.span.first).isoformat()}Z"
        totals["last"] = f"{reading(snapshot.span.last).isoformat()}Z"
    bounds = {"since": report.selection.since, "until": report.selection.until}
    where_there_are_any = {
        "range": {name: spell(moment) for name, moment in bounds.items() if moment},
        "skipped": [{"file": each.file, "reason": each.text} for each in report.about(Topic.SKIPPED)],
        "gaps": [{"file": each.file, "reason": each.text} for each in report.about(Topic.GAP)],
        "notes": [each.text for each in report.about(*noted)],
    }
    document = {
        "lines": {"read": lines.read, "counted": lines.counted, "filtered": lines.filtered, "rejected": lines.rejected},
        "totals": totals,
        "tables": {ranking.table.dimension: json_rows(report.labelled(ranking)) for ranking in snapshot.rankings},
        **{name: value for name, value in where_there_are_any.items() if value},
    }
    return json.dumps(document) + "\n"


def as_delimited(rows: pl.DataFrame, dimension: str, separator: str) -> str:
    """For a spreadsheet, which would run a cell that begins like a formula."""

    def harmless(column: pl.Series) -> pl.Series:
        if len(
            odd := column.str.contains(
                rf"[\p{{Cc}}\p{{Cf}}\u2028\u2029\U000e0000-\U000e007f{BLANK_LETTERS}]"
            ).arg_true()
        ):
            column = column.clone().scatter(odd, [visible(text) for text in column.gather(odd)])
        return column.str.replace(r"^(\s*[=+@＝＋－＠-])", "'$1").zip_with(~column.str.contains(r"^-[0-9]+$"), column)

    texts = [harmless(column) for column in rows.select(pl.col(pl.String))]
    rows = rows.with_columns(texts).with_columns(pl.col("key").fill_null(UNKNOWN_TEXT))
    name = dimension if dimension not in rows.columns[1:] else "key"
    return rows.rename({"key": name}).write_csv(separator=separator)


def as_hadoop_parts(report: Report) -> Mapping[str, bytes]:
    """The files of an output folder, by relative path."""
    totals = pl.DataFrame([{"key": "total", **report.snapshot.totals}])
    tables = {ranking.table.dimension: ranking.rows for ranking in report.snapshot.rankings}
    if "totals" in tables:  # a field of the log's own
        tables["totals_field"] = tables.pop("totals")
    tables["totals"] = totals
    return {
        f"{name}/part-r-00000": rows.with_columns(pl.col("key").str.replace_many(_HADOOP_ESCAPES))
        .write_csv(separator="\t", include_header=False, quote_style="never", null_value="\\N")
        .encode()
        for name, rows in tables.items()
    }
