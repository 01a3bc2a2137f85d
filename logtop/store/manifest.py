"""The SQLite file that says which Parquet files make up a store, and how far each log has been read."""

import json
import os
import re
import secrets
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from aggregators.columns.keys import KEYS_EDITION
from logtop.duplicates.tombstones import Tombstones
from logtop.errors import InputError, TemporaryError
from logtop.files import replacing, write_private
from logtop.parse.batches import StoredFormat
from logtop.sources.checkpoints import Checkpoint
from logtop.store.parts import Part

FORMAT_VERSION = 2
#: "ltop" in ASCII. SQLite takes even an empty file for a database.
_APPLICATION = 0x6C746F70
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE parts (
    name TEXT PRIMARY KEY, day TEXT, requests INTEGER NOT NULL, first INTEGER, last INTEGER, clock INTEGER NOT NULL,
    bytes INTEGER NOT NULL, checksum INTEGER NOT NULL, about TEXT NOT NULL
);
CREATE TABLE checkpoints (id TEXT PRIMARY KEY, checkpoint TEXT NOT NULL);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
#: It is made by the first erasure.
_TOMBSTONES = "CREATE TABLE IF NOT EXISTS tombstones (first, last, fields, hashes, UNIQUE (fields, hashes))"
_PATIENCE_SECONDS = 30
_TEMPORARY = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_BUSY}


@dataclass(frozen=True)
class Gap:
    """A record of lines that a run knew to be missing."""

    file: str
    reason: str
    #: The Unix time of those lines, or else that at which they were missed. Pruning past it removes the gap.
    noticed: int
    #: For a damaged file of the store: how many of its requests are still missing, and their day if they have one.
    lost_requests: int = 0
    day: str | None = None


@dataclass(frozen=True)
class Facts:
    """What a store knows besides its rows and its checkpoints."""

    #: How many lines could not be read. Their text is not kept.
    rejected: int = 0
    #: The saved value of `CheckpointTracker.began`.
    began: Mapping[str, int] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    #: The saved value of `DuplicateFilter.copies`.
    copies: tuple[tuple[str, str], ...] = ()
    #: The Unix times of the first and the last request that was pruned.
    pruned: tuple[int, int] | None = None
    #: Format 1 did not record `pruned`. In a store from then, anything before this time may have been pruned.
    maybe_pruned_before: int = 0
    #: Tells it from other stores, wherever it is moved. It gets one when it is first written to.
    id: int = 0


@dataclass(frozen=True)
class Contents:
    """All that a manifest said at one moment."""

    parts: Sequence[Part] = ()
    checkpoints: Sequence[Checkpoint] = ()
    facts: Facts = field(default_factory=Facts)
    version: int = FORMAT_VERSION
    tombstones: Sequence[Tombstones] = ()


def new_id() -> int:
    """Makes an id for a store."""
    return secrets.randbits(62) + 1


def create(path: str) -> None:
    """Creates an empty manifest, which appears whole or not at all."""
    with replacing(path, is_locked=True) as draft:
        write_private(draft, b"", is_durable=False)
        with _opened(draft) as database:
            database.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")


def read(path: str, *, is_brief: bool = False) -> Contents:
    """Reads a manifest of any format so far. Raises InputError if it is damaged, or is from a later logtop.

    If it `is_brief`, only the checkpoints that record a loss are read, and the file is not checked throughout.
    """
    if os.path.exists(f"{path}-journal") and not os.access(path, os.W_OK):
        # A crash left a change half made, which SQLite can undo only where it may write.
        with tempfile.TemporaryDirectory() as folder:
            for ending in ("-journal", ""):
                shutil.copyfile(path + ending, f"{folder}/manifest{ending}")
            return read(f"{folder}/manifest")
    with _opened(path) as database:
        database.execute("BEGIN")
        application, version = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if application == _APPLICATION and version > FORMAT_VERSION:
            raise InputError(
                f"{os.path.dirname(path)}: this store has format {version}, and this logtop reads up to"
                f" {FORMAT_VERSION}. Upgrade logtop. Nothing was changed."
            )
        if application != _APPLICATION or not (
            is_brief or database.execute("PRAGMA quick_check").fetchone()[0] == "ok"
        ):
            raise sqlite3.DatabaseError("it is not a whole manifest")
        try:
            table = "bookmarks" if version == 1 else "checkpoints"
            parts = [_part(*row) for row in database.execute("SELECT * FROM parts ORDER BY day, first, rowid")]
            texts = (text for _, text in database.execute(f"SELECT * FROM {table} ORDER BY rowid"))
            checkpoints = [_checkpoint(text) for text in texts if not (is_brief and '"loss": ""' in text)]
            saved = _with_tuples({name: json.loads(value) for name, value in database.execute("SELECT * FROM facts")})
            saved["gaps"] = tuple(map(_gap, saved.get("gaps", ())))
            facts = Facts(**saved)
            if version == 1 and checkpoints:
                first = min((part.first for part in parts if part.first), default=int(time.time()))
                facts = replace(facts, maybe_pruned_before=first)
            return Contents(parts, checkpoints, facts, version, () if is_brief else _tombstones(database))
        except (ValueError, TypeError, KeyError):
            raise sqlite3.DatabaseError("an entry cannot be read") from None


def upgrade(path: str, contents: Contents) -> Contents:
    """Converts a manifest of an earlier format in one transaction. No Parquet file changes."""
    if contents.version < FORMAT_VERSION:
        with _transaction(path) as database:
            database.execute("ALTER TABLE bookmarks RENAME TO checkpoints")
            database.execute("ALTER TABLE checkpoints RENAME COLUMN bookmark TO checkpoint")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            _save(database, contents.checkpoints, contents.facts)
    return replace(contents, version=FORMAT_VERSION)


def update(
    path: str,
    added: Iterable[Part],
    removed: Iterable[Part],
    checkpoints: Iterable[Checkpoint],
    facts: Facts | None,
    tombstones: Sequence[Tombstones] = (),
) -> None:
    """Adds and removes parts, and saves checkpoints, facts and tombstones, all in one transaction."""
    with _transaction(path) as database:
        database.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row, added))
        database.executemany("DELETE FROM parts WHERE name = ?", ([part.name] for part in removed))
        _save(database, checkpoints, facts)
        if tombstones:
            rows = ((each.first, each.last, json.dumps(each.fields), each.hashes) for each in tombstones)
            database.execute(_TOMBSTONES)
            database.executemany("INSERT OR IGNORE INTO tombstones VALUES (?, ?, ?, ?)", rows)


def _save(database: sqlite3.Connection, checkpoints: Iterable[Checkpoint], facts: Facts | None) -> None:
    rows = ((each.id, json.dumps(vars(each))) for each in checkpoints)
    database.executemany("REPLACE INTO checkpoints VALUES (?, ?)", rows)
    values = asdict(facts).items() if facts else ()
    database.executemany("REPLACE INTO facts VALUES (?, ?)", ((name, json.dumps(value)) for name, value in values))


@contextmanager
def _transaction(path: str) -> Iterator[sqlite3.Connection]:
    with _opened(path) as database:
        # With less, a power loss could undo the commit after the files that it replaced have been deleted.
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("BEGIN IMMEDIATE")
        yield database
        database.execute("COMMIT")


@contextmanager
def _opened(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)) as database:
            yield database
    except sqlite3.OperationalError as error:
        way_out = "Make room on its disk, or check its permissions; nothing that was stored is lost"
        failure = TemporaryError if error.sqlite_errorcode & 0xFF in _TEMPORARY else InputError
        raise failure(f"{path}: {error}. {way_out}.") from None
    except sqlite3.DatabaseError as error:
        way_out = "Restore the store from a backup. Its requests can still be read, with `logtop batch DIR/requests`"
        raise InputError(f"{path}: damaged ({error}). {way_out}.") from None


def _row(part: Part) -> tuple[object, ...]:
    about = {
        "columns": part.columns,
        "fields": sorted(part.fields),
        "formats": list(map(asdict, part.formats)),
        "unpacked_size": part.unpacked_size,
        "keys_edition": KEYS_EDITION * part.is_normalized,
    }
    return (
        part.name,
        part.day,
        part.height,
        part.first,
        part.last,
        part.utc_offset,
        part.size,
        part.checksum,
        json.dumps(about),
    )


def _part(*row: Any) -> Part:
    about = json.loads(row[-1])
    formats = tuple(StoredFormat(**_with_tuples(each)) for each in about["formats"])
    columns, fields = tuple(about["columns"]), frozenset(about["fields"])
    more = about.get("unpacked_size", 0), about.get("keys_edition") == KEYS_EDITION
    return Part(*row[:-1], columns, fields, formats, *more)  # type: ignore[call-arg]


def _tombstones(database: sqlite3.Connection) -> list[Tombstones]:
    has_some = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'tombstones'").fetchone()
    rows = database.execute("SELECT * FROM tombstones") if has_some else ()
    return [Tombstones(first, last, tuple(json.loads(fields)), hashes) for first, last, fields, hashes in rows]


def _gap(saved: dict[str, Any]) -> Gap:
    """Format 1 had the count and the day of a damaged file only in the gap's sentence."""
    if "day" not in saved and (match := re.match(r"([\d,]+) stored requests of (?:no day|(\S+))", saved["reason"])):
        return Gap(**saved, lost_requests=int(match[1].replace(",", "")), day=match[2])
    return Gap(**saved)


def _checkpoint(text: str) -> Checkpoint:
    saved = _with_tuples(json.loads(text))
    return Checkpoint(**{each.name: saved[each.name] for each in fields(Checkpoint) if each.name in saved})


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in values.items()}
