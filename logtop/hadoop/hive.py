"""Lays out a report as Hadoop does a job's output, in partitions that Hive and Spark read."""

import re
from collections.abc import Mapping

import polars as pl

from aggregators.columns.pairs import parts_of, split_keys
from aggregators.measures.catalog import Measure
from aggregators.query.measures import measure_named
from aggregators.query.query import Table
from logtop.client.display import fit
from logtop.engine.report import QueryResult
from logtop.errors import InputError
from logtop.formats.own_reports import success_text
from logtop.hadoop.layout import NO_PARTITION_KEY, SUCCESS

#: Hive restores \n and \r, but would read \t as a t. It takes a real tab after a backslash.
_ROW_ESCAPES = {"\\": "\\\\", "\t": "\\\t", "\n": "\\n", "\r": "\\r"}
_LONGEST_NAME = 255


def _escaped(name: str) -> str:
    """As Hive escapes a folder's name."""
    return re.sub(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""", lambda match: f"%{ord(match[0]):02X}", name)


def _partition(dimension: str, key: str | None) -> str:
    value = _escaped(key).replace(NO_PARTITION_KEY, f"%5F{NO_PARTITION_KEY[1:]}") if key else NO_PARTITION_KEY
    if len((name := f"{_escaped(dimension)}={value}").encode()) > _LONGEST_NAME:
        raise InputError(
            f"a key of {dimension} is too long for a folder's name: {fit(key or '', 60)}. Nothing was written."
            " Give --per a shorter dimension, or --define one."
        )
    return name


def _folder(table: Table) -> str:
    return "totals_field" if table.name == "totals" else _escaped(table.name)  # a field of the log's own


def _part(rows: pl.DataFrame) -> bytes:
    rows = rows.with_columns(pl.col(pl.String).str.replace_many(_ROW_ESCAPES))
    return rows.write_csv(separator="\t", include_header=False, quote_style="never", null_value="\\N").encode()


def as_hadoop_parts(report: QueryResult) -> Mapping[str, bytes]:
    """Returns the files of an output folder, by relative path, in the order to write them."""
    files, snapshot = {}, report.snapshot
    for ranking in snapshot.rankings:
        table = ranking.table
        keys = [part.alias(f"_{place}") for place, part in enumerate(split_keys(ranking.rows["key"], table.dimension))]
        rows = pl.DataFrame([*keys, *ranking.rows.drop("key")])
        if not table.per:
            files[f"{_folder(table)}/part-r-00000"] = _part(rows)
            continue
        for (key,), part in rows.partition_by("_0", as_dict=True, include_key=False).items():
            files[f"{_folder(table)}/{_partition(table.per, key)}/part-r-00000"] = _part(part)
    before = {f"before_{name}": value for name, value in (snapshot.totals_before or {}).items()}
    files["totals/part-r-00000"] = _part(pl.DataFrame([{"key": "total", **snapshot.totals, **before}]))
    return files | {SUCCESS: success_text([*snapshot.totals, *before])}


def create_table(table: Table, location: str, *, is_compared: bool) -> list[str]:
    """Returns the lines of the statements that make a partitioned table known to Hive or Spark SQL."""

    def name(text: str) -> str:
        return re.sub(r"\W", "_", text)

    def kind(measure: Measure) -> str:
        return "DOUBLE" if measure.style.unit == "percent" or measure.named_fields else "BIGINT"

    figures = [(name(each).rstrip("_"), kind(measure_named(each))) for each in table.measures]
    figures += [(f"before_{each}", kind) for each, kind in figures if is_compared]
    columns = [*((name(part), "STRING") for part in parts_of(table.name)), *figures]
    place = f"{location.rstrip('/')}/{_folder(table)}".replace("\\", "\\\\").replace("'", "\\'")
    has_dot = "." in (table.per or "")
    return [
        *(
            ["-- For Spark SQL. Hive allows no dot in a column's name: give --per one from --define."]
            if has_dot
            else []
        ),
        f"CREATE EXTERNAL TABLE `{name(table.name)}` ({', '.join(f'`{column}` {kind}' for column, kind in columns)})",
        f"PARTITIONED BY (`{table.per}` STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' ESCAPED BY '\\\\'",
        f"LOCATION '{place}'; MSCK REPAIR TABLE `{name(table.name)}`;",
    ]
