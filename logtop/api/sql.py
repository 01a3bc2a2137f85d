"""Runs a query of DuckDB's over the table `requests`. Only the columns that the query names are worked out."""

import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import polars as pl
from polars.io.plugins import register_io_source

from aggregators.columns.fields import AMOUNTS, DIMENSIONS, FIELDS, PARAMETER_PREFIX, Kind, base_of, field_named
from aggregators.query.schema import Schema
from logtop.api.arguments import Arguments
from logtop.api.rows import RowListing
from logtop.api.sql_syntax import TABLE, Syntax
from logtop.api.stores import refuse_credentials
from logtop.engine.options import Options
from logtop.engine.report import IngestReport
from logtop.engine.store_snapshot import BatchInput, StoreSnapshot
from logtop.errors import UsageError
from logtop.outputs.numbers import with_numbers
from logtop.outputs.rows import VISIT
from logtop.store.row_buffer import Budget

if TYPE_CHECKING:
    import duckdb

#: The fields that are text elsewhere, and are numbers here.
_NUMBERS = ("status", "year", "hour_of_day")
#: Of DuckDB's types, those that the outputs have a form for. Any other is given as text.
_PLAIN = re.compile(
    r"BOOLEAN|U?(?:TINY|SMALL|BIG)?INT(?:EGER)?|FLOAT|DOUBLE|VARCHAR|DATE|TIMESTAMP(?: WITH TIME ZONE)?"
)
_MEMORY = "1GiB"


def run_sql(text: str, data: BatchInput, arguments: Arguments, options: Options) -> tuple[pl.DataFrame, IngestReport]:
    """Returns the result of a query, and what was read for it. Raises UsageError or InputError."""
    try:
        import duckdb
    except ImportError:
        raise UsageError("sql needs the sql extra. In logtop's checkout, run: pip install '.[sql]'") from None
    with tempfile.TemporaryDirectory(dir=Budget().folder) as folder, closing(duckdb.connect()) as database:
        try:
            return _Query(text, database, folder, data, arguments, options).run()
        except duckdb.Error as error:
            raise UsageError(_explained(str(error))) from None


class _Query:
    """One query, on a connection of its own. `folder` is for whatever does not fit in memory."""

    def __init__(
        self,
        text: str,
        database: "duckdb.DuckDBPyConnection",
        folder: str,
        data: BatchInput,
        arguments: Arguments,
        options: Options,
    ) -> None:
        self._text, self._database, self._folder = text, database, folder
        self._data, self._arguments, self._options = data, arguments, options
        self._syntax = Syntax(text, database)
        self._failures: list[BaseException] = []
        #: The fields that the log has itself, which may mean something else than logtop's of the same name.
        self._own: Collection[str] = ()

    def run(self) -> tuple[pl.DataFrame, IngestReport]:
        """Reads the requests, and answers."""
        import duckdb

        data, is_whole = self._data, self._syntax.takes_every_column
        of_visits = [name for name in (*DIMENSIONS, VISIT) if name == VISIT or self._options.needs_visits([name])]
        named = (*self._syntax.names, *(of_visits if is_whole and data.size is not None else ()))
        options = replace(self._options, select=tuple(filter(_may_be_a_field, dict.fromkeys(named))) or ("file",))
        parameters = [name for name in options.named_fields if name.startswith(PARAMETER_PREFIX)]
        options = replace(options, hints=replace(options.hints, dimensions=(*options.hints.dimensions, *parameters)))
        listing = RowListing(data, self._arguments, options, reads_every_field=is_whole)
        choose = partial(self._columns, options.select)
        files, columns = [], []
        if isinstance(data, StoreSnapshot):
            refuse_credentials(parameters)
            columns = choose(options.schema_of(data.fields, options.dictionaries().derivations, ()), is_final=True)
            files = _files_as_they_are(data, columns, options)
        self._lock_in(files)
        if files:
            with suppress(duckdb.IOException):  # a writer has merged some of them meanwhile
                stored = self._database.read_parquet(files, union_by_name=True, hive_partitioning=False)
                stored.project(", ".join(map(_as_stored, columns))).create_view(TABLE)
                return self._answer(), listing.unread_report()
        frames = with_numbers((_typed(each, self._own) for each in listing.frames(choose)), is_for_sql=True)
        first = next(frames)  # if some name may yet have turned out to be a field, all has been read by now
        known = choose(listing.schema, is_final=True)
        kept = [pl.col(name) for name in first.columns if name in known] or [pl.first().alias(" ")]
        self._register(first.select(kept), (frame.select(kept) for frame in chain([first], frames)))
        try:
            return self._answer(), listing.ingest_report()
        finally:
            if self._failures:  # DuckDB has made an error of its own of it
                raise self._failures[0]

    def _columns(self, named: Sequence[str], schema: Schema, *, is_final: bool = False) -> list[str]:
        """Picks the columns that the query may read. Unless the schema `is_final`, other names may be fields too."""
        self._own = schema.own - {"status"}
        visit = [VISIT] * ("visits" in schema.measures or VISIT in schema.own)
        every = [*["time"] * schema.has_time, *schema.dimensions, *schema.amounts, *visit]
        if self._syntax.takes_every_column:
            usual = (
                name for name in every if name in named or not (name == VISIT or self._options.needs_visits([name]))
            )
            named = [*usual, *named]
        known = {name.lower(): name for name in named if name in every or schema.has(name)}
        unknown = (name for name in named if name not in (*FIELDS, *self._syntax.aliases) and not is_final)
        return list((known | {name.lower(): name for name in unknown if name.lower() not in known}).values()) or [
            "file"
        ]

    def _lock_in(self, files: Sequence[str]) -> None:
        """Keeps the query from all other files and from the network."""
        zone = re.sub("^UTC(?=.)", "GMT", str(self._options.transforms.zone or "UTC"))  # it would round UTC+05:30
        settings = {"TimeZone": zone, "memory_limit": _MEMORY, "temp_directory": self._folder, "allowed_paths": files}
        for name, value in settings.items():
            self._database.execute(f"SET {name} = ?", [value])
        self._database.execute("SET enable_progress_bar = false; SET enable_external_access = false")

    def _register(self, first: pl.DataFrame, frames: Iterator[pl.DataFrame]) -> None:
        as_text = pl.Schema(dict.fromkeys(first.select(pl.col(pl.Null)).columns, pl.String))

        def source(*pushed_down: object) -> Iterator[pl.DataFrame]:
            try:
                yield from (frame.cast(as_text) for frame in frames)
            except Exception as error:
                self._failures.append(error)
                raise

        schema = first.cast(as_text).schema
        stream = _Stream(partial(register_io_source(source, schema=schema).collect_batches, lazy=True))
        self._database.register("_rows" if self._syntax.reads_once else "_stream", stream)
        if not self._syntax.reads_once:  # a stream cannot be read twice
            self._database.execute("CREATE TABLE _rows AS FROM _stream")
        # A column with no value may be summed as well as compared with text, which only a plain NULL can.
        empty = ", ".join(f'NULL AS "{name}"' for name in as_text if '"' not in name)
        self._database.execute(f"CREATE VIEW {TABLE} AS SELECT * {empty and f'REPLACE ({empty})'} FROM _rows")

    def _answer(self) -> pl.DataFrame:
        result = self._database.sql(self._text)
        columns = (
            f"#{place}" if _PLAIN.fullmatch(kind) else f"#{place}::{_plain_type(kind)}"
            for place, kind in enumerate(map(str, result.types), 1)
        )
        frame = pl.DataFrame(
            _Stream(lambda: result.project(", ".join(f"{each} AS c{n}" for n, each in enumerate(columns))))
        )
        names = result.columns
        frame.columns = [
            f"{name}_{n}" if (n := names[:place].count(name)) else name for place, name in enumerate(names)
        ]
        return frame


class _Stream:
    """Gives only Arrow's stream of something, so that neither side looks for PyArrow."""

    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin = begin

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._begin().__arrow_c_stream__(requested_schema)


def _plain_type(kind: str) -> str:
    return "BIGINT" if kind.endswith("HUGEINT") else "DOUBLE" if re.fullmatch(r"DECIMAL\(.*\)", kind) else "VARCHAR"


def _may_be_a_field(name: str) -> bool:
    is_a_name = bool(re.fullmatch(r"[^\W\d_][\w.-]*", name)) and field_named(base_of(name)).kind is not Kind.NUMBER
    return name == "time" or (is_a_name and (field_named(name).is_dimension or name in AMOUNTS))


def _typed(frame: pl.DataFrame, own: Collection[str]) -> pl.DataFrame:
    def typed(column: pl.Series) -> pl.Series:
        if (name := base_of(column.name)) in own:
            return column
        if field_named(name).kind is Kind.FLAG or name == "returning":
            return column == "true"
        if name == "day":
            return column.str.to_date("%Y-%m-%d", strict=False)
        return column.cast(pl.Int32, strict=False) if name in _NUMBERS else column

    return pl.DataFrame(list(map(typed, frame)))


def _files_as_they_are(store: StoreSnapshot, columns: Sequence[str], options: Options) -> list[str]:
    """Gives the store's files if they have these columns just as logtop would give them, or else none."""
    names, transforms = set(columns), options.transforms
    is_plain = names <= FIELDS.keys() and not any(
        FIELDS[name].kind is Kind.FLAG or FIELDS[name].is_time for name in names
    )
    # Each of these columns makes something else of another.
    changing = {"forwarded"} if "ip" in names and transforms.trusted_proxies != () else set()
    changing |= {"is_local_time"} if transforms.zone or transforms.logged_zone else set()
    are_plain = (
        each.is_normalized and names <= {*each.columns} and changing.isdisjoint(each.columns) for each in store.parts
    )
    if str(options.selection) or options.is_anonymous or not is_plain or not all(are_plain):
        return []
    store.check()
    return [os.path.abspath(part.path_in(store.folder)) for part in store.parts] if store.is_on_disk else []


def _as_stored(name: str) -> str:
    return "status::INTEGER AS status" if name == "status" else f'"{name}"'


def _explained(message: str) -> str:
    """Shortens DuckDB's message to its cause."""
    cause = " ".join(message.partition("\nLINE ")[0].split())
    if "Referenced column" in cause or "Referenced table" in cause:
        cause = cause.partition(" Candidate")[0].rstrip("!.")
        return f'{cause}. `describe {TABLE}` lists the columns. A name with a dot needs quotes, as in "entry.channel".'
    return cause
