"""The SQLite file that says which Parquet files make up a store, and how far each log has been read."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from logtop.errors import InputError
from logtop.ingest.commits import StoredFormat
from logtop.ingest.sources.bookmarks import Bookmark
from logtop.store.parts import Part

FORMAT_VERSION = 1
#: "ltop" in ASCII. SQLite takes even an empty file for a database.
_APPLICATION = 0x6C746F70
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE parts (
    name TEXT PRIMARY KEY, day TEXT, requests INTEGER NOT NULL, first INTEGER, last INTEGER, clock INTEGER NOT NULL,
    bytes INTEGER NOT NULL, checksum INTEGER NOT NULL, about TEXT NOT NULL
);
CREATE TABLE bookmarks (id TEXT PRIMARY KEY, bookmark TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Gap:
    """Lines that a run knew to be missing."""

    file: str
    reason: str
    #: The Unix time of those lines, or else that at which they were missed. Pruning past it removes the gap.
    noticed: int


@dataclass(frozen=True)
class Facts:
    """What a store knows besides its rows and its bookmarks."""

    #: How many lines could not be read. Their text is not kept.
    rejected: int = 0
    #: As in `Journal`.
    began: Mapping[str, int] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class Contents:
    """All that a manifest said at one moment."""

    parts: Sequence[Part] = ()
    bookmarks: Sequence[Bookmark] = ()
    facts: Facts = field(default_factory=Facts)


def create(path: str) -> None:
    """It appears whole or not at all."""
    os.close(os.open(draft := f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    with _opened(draft) as database:
        database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
    os.rename(draft, path)


def read(path: str) -> Contents:
    """Raises InputError if it is damaged, or is from a later logtop."""
    if os.path.exists(f"{path}-journal") and not os.access(path, os.W_OK):
        # A crash left a change half made, which SQLite can undo only where it may write.
        with tempfile.TemporaryDirectory() as folder:
            for ending in ("-journal", ""):
                shutil.copyfile(path + ending, f"{folder}/manifest{ending}")
            return read(f"{folder}/manifest")
    with _opened(path) as database:
        database.execute("BEGIN")
        application, version, check = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "quick_check")
        )
        if application == _APPLICATION and version > FORMAT_VERSION:
            raise InputError(
                f"{os.path.dirname(path)}: this store has format {version}, and this logtop reads up to"
                f" {FORMAT_VERSION}. Upgrade logtop. Nothing was changed."
            )
        if application != _APPLICATION or check != "ok":
            raise sqlite3.DatabaseError("it is not a whole manifest")
        try:
            facts = {name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")}
            return Contents(
                [_part(*row) for row in database.execute("SELECT * FROM parts ORDER BY day, first, rowid")],
                [_bookmark(text) for (text,) in database.execute("SELECT bookmark FROM bookmarks ORDER BY rowid")],
                Facts(
                    facts.get("rejected", 0), facts.get("began", {}), tuple(Gap(**gap) for gap in facts.get("gaps", ()))
                ),
            )
        except (ValueError, TypeError, KeyError):
            raise sqlite3.DatabaseError("an entry cannot be read") from None


def update(
    path: str, added: Iterable[Part], removed: Iterable[Part], bookmarks: Iterable[Bookmark], facts: Facts | None
) -> None:
    """In one transaction."""
    with _opened(path) as database:
        database.execute("BEGIN IMMEDIATE")
        database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row, added))
        database.executemany("DELETE FROM parts WHERE name = ?", ([part.name] for part in removed))
        database.executemany(
            "REPLACE INTO bookmarks VALUES (?, ?)", ((each.id, json.dumps(vars(each))) for each in bookmarks)
        )
        values = asdict(facts).items() if facts else ()
        database.executemany("REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(value)) for name, value in values))
        database.execute("COMMIT")


@contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)) as database:
            yield database
    except sqlite3.OperationalError as error:
        way_out = "Make room on its disk, or check its permissions; nothing that was stored is lost"
        raise InputError(f"{path}: {error}. {way_out}.") from None
    except sqlite3.DatabaseError as error:
        way_out = "Restore the store from a backup. Its requests can still be read, with `logtop batch DIR/requests`"
        raise InputError(f"{path}: damaged ({error}). {way_out}.") from None


def _row(part: Part) -> tuple[object, ...]:
    about = {"columns": part.columns, "fields": sorted(part.fields), "formats": list(map(asdict, part.formats))}
    return (
        part.name,
        part.day,
        part.height,
        part.first,
        part.last,
        part.clock,
        part.size,
        part.checksum,
        json.dumps(about),
    )


def _part(*row: Any) -> Part:
    about = json.loads(row[-1])
    formats = tuple(StoredFormat(**_with_tuples(each)) for each in about["formats"])
    return Part(*row[:-1], tuple(about["columns"]), frozenset(about["fields"]), formats)  # type: ignore[call-arg]


def _bookmark(text: str) -> Bookmark:
    return Bookmark(**_with_tuples(json.loads(text)))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in values.items()}
