"""Reports for programs: JSON, CSV, TSV, Parquet, and bare keys."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from aggregators.columns.fields import with_sources
from aggregators.columns.keys import BLANK_LETTERS
from aggregators.columns.moments import reading, spell
from aggregators.columns.pairs import split_keys
from aggregators.columns.per_key import Derivation
from aggregators.columns.series import patch
from aggregators.query.conditions import UNKNOWN_TEXT
from aggregators.query.query import Ranking
from aggregators.query.selection import Selection
from logtop.client.alerts import FORGEABLE, Alert
from logtop.client.display import visible
from logtop.client.notices import Topic
from logtop.engine.report import QueryResult
from logtop.errors import UsageError

_UNSAFE = rf"[\p{{Cc}}\p{{Cf}}\u2028\u2029\U000e0000-\U000e007f{BLANK_LETTERS}]"


def frame_of(report: QueryResult, ranking: Ranking) -> pl.DataFrame:
    """Returns a table with the columns `per`, `key`, `label`, the measures and `before`, as far as it has them.

    The key and the label of a pair are lists, and `before` is a struct of the measures.
    """
    table, rows = ranking.table, ranking.rows
    keys = split_keys(rows["key"], table.dimension)
    head = {"per": pl.lit(keys.pop(0))} if table.per else {}
    head["key"] = _one_or_list(keys)
    if any(part.name in report.labels for part in keys):
        head["label"] = _one_or_list([_labels(part, report.labels.get(part.name, {})) for part in keys])
    earlier = {name: f"before_{name}" for name in table.measures if f"before_{name}" in rows.columns}
    frame = rows.with_columns(**head).select(*head, pl.exclude(*head, *earlier.values()))
    return frame.with_columns(before=rows.select(**earlier).to_struct()) if earlier else frame


def _one_or_list(parts: Sequence[pl.Series]) -> pl.Expr:
    return pl.concat_list(map(pl.lit, parts)) if len(parts) > 1 else pl.lit(parts[0])


def _labels(keys: pl.Series, labels: Mapping[str, str]) -> pl.Series:
    return keys.replace_strict(dict(labels), default=None, return_dtype=pl.String)


def json_rows(report: QueryResult, ranking: Ranking) -> list[dict[str, Any]]:
    """Returns the rows of `frame_of` as JSON objects. A row with no label has no such key."""
    rows = (frame := frame_of(report, ranking)).to_dicts()
    for row in rows if "label" in frame.columns else ():
        if not any(row["label"] or ()):
            del row["label"]
    return rows


def totals_of(report: QueryResult) -> dict[str, Any]:
    """Returns the measures of all requests, the times of the first and the last, and any totals of the span before."""
    snapshot = report.snapshot
    totals: dict[str, Any] = dict(snapshot.totals)
    if snapshot.span:
        totals["first"] = f"{reading(snapshot.span.first).isoformat()}Z"
        totals["last"] = f"{reading(snapshot.span.last).isoformat()}Z"
    if snapshot.totals_before:
        totals["before"] = snapshot.totals_before
    return totals


def lines_of(report: QueryResult) -> dict[str, int]:
    """Returns how many lines were read, and what became of them."""
    return {name: getattr(report.lines, name) for name in ("read", "counted", "filtered", "rejected")}


def _range(selection: Selection) -> dict[str, str]:
    return {name: spell(moment) for name, moment in (("since", selection.since), ("until", selection.until)) if moment}


def as_json(report: QueryResult, noted: Sequence[Topic] = (Topic.NOTE,), alerts: Sequence[Alert] | None = None) -> str:
    """Returns a report as one line of ASCII JSON. Escapes keep each key exact, and safe to print in a terminal.

    `noted` are the topics that go under "notes". `alerts` is None if there are no rules.
    """
    snapshot = report.snapshot
    baseline = snapshot.query.baseline
    where_there_are_any = {
        "range": _range(report.selection) | ({"before": _range(baseline)} if baseline else {}),
        "skipped": [{"file": each.file, "reason": each.text} for each in report.about(Topic.SKIPPED)],
        "skipped_by_time": report.skipped.size and {"bytes": report.skipped.size, "files": report.skipped.files},
        "gaps": [{"file": each.file, "reason": each.text} for each in report.about(Topic.GAP)],
        "hosts": [{"host": host, "state": state} for host, state in report.hosts],
        "notes": [each.text for each in report.about(*noted)],
    }
    document: dict[str, object] = {
        "lines": lines_of(report),
        "totals": totals_of(report),
        "tables": {ranking.table.name: json_rows(report, ranking) for ranking in snapshot.rankings},
        **{name: value for name, value in where_there_are_any.items() if value},
    }
    if alerts is not None:
        document["alerts"] = [
            {name: getattr(each, name) for name in ("rule", "key", "value", "text")} for each in alerts
        ]
    return json.dumps(document) + "\n"


def _flat_rows(report: QueryResult, ranking: Ranking) -> tuple[pl.DataFrame, list[str]]:
    """Returns a table with a column for each part of its key and each label, and the names of the key columns."""
    figures, columns, names = ranking.rows.drop("key"), [], list[str]()
    parts = split_keys(ranking.rows["key"], ranking.table.dimension)
    for part in parts:
        is_taken = part.name in (*figures.columns, *names) or (part.name == "label" and "label" in report.labels)
        names.append(part.name if not is_taken else "key" if len(parts) == 1 else f"{part.name}_key")
        columns.append(part.alias(names[-1]))
        if labels := report.labels.get(part.name):
            title = "label" if len(parts) == 1 else f"{names[-1]}_label"
            columns.append(_labels(part, labels).alias(title))
    return pl.DataFrame([*columns, *figures]), names


def _visible(texts: pl.Series) -> pl.Series:
    return patch(texts, texts.str.contains(_UNSAFE), lambda odd: pl.Series(odd.name, map(visible, odd), pl.String))


def for_a_spreadsheet(rows: pl.DataFrame) -> pl.DataFrame:
    """Spells out control characters, and puts `'` before any cell that would be run as a formula."""

    def quote_formulas(column: pl.Series) -> pl.Series:
        is_formula = column.str.contains(r"^\s*[=+@＝＋－＠-]") & ~column.str.contains(r"^-[0-9]+(?:\.[0-9]+)?$")
        return patch(column, is_formula, lambda cells: ("'" + cells).alias(column.name))

    return rows.with_columns(quote_formulas(_visible(column)) for column in rows.select(pl.col(pl.String)))


def as_delimited(report: QueryResult, ranking: Ranking, separator: str) -> str:
    """Returns one table as CSV or TSV."""
    rows, keys = _flat_rows(report, ranking)
    return for_a_spreadsheet(rows).with_columns(pl.col(keys).fill_null(UNKNOWN_TEXT)).write_csv(separator=separator)


def as_parquet(report: QueryResult, ranking: Ranking) -> bytes:
    """Returns one table as the bytes of a Parquet file."""
    _flat_rows(report, ranking)[0].write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_keys(report: QueryResult, ranking: Ranking, definitions: Mapping[str, Derivation]) -> str:
    """Returns a table's keys, one to a line, with tabs between the parts of a pair. The unknown key is left out.

    Such a list is used to block clients, so it raises UsageError if they are addresses that anyone could forge.
    """
    if report.is_trust_assumed and "ip" in with_sources([ranking.table.dimension], definitions):
        raise UsageError(FORGEABLE.format("a list"))
    parts = map(_visible, split_keys(ranking.rows["key"], ranking.table.dimension))
    keys = pl.DataFrame({str(place): part for place, part in enumerate(parts)}).drop_nulls()
    return keys.write_csv(separator="\t", include_header=False, quote_style="never")
