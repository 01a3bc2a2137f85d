"""What is known beside the requests: the messages of error logs, the user's marks, and silenced rules.

They are in an SQLite file of their own, so that any process can add to it while another is the store's writer.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from threading import RLock
from typing import Any
from urllib.parse import quote

from aggregators.columns.moments import Moment
from aggregators.query.findings import Mark, Message
from logtop.errors import InputError

_FILE, _PATIENCE_SECONDS = "annotations.sqlite", 10
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, text TEXT, level TEXT, UNIQUE (text, level));
CREATE TABLE IF NOT EXISTS counts (
    time INTEGER, message INTEGER, lines BLOB, PRIMARY KEY (time, message)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS blocks (hash BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (time INTEGER, text TEXT, PRIMARY KEY (time, text));
CREATE TABLE IF NOT EXISTS silences (rule TEXT PRIMARY KEY, until INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
#: The name that silences every rule.
ALL_RULES = "all"
#: The lines that one message had in one second: the local time, the text, the level, and a hash of each line. A line
#: that is read again has the same hash, and so is not counted twice.
MessageLines = tuple[int, str, str, bytes]
HASH_SIZE = 8


def rule_name(text: str) -> str:
    """Spells a rule in one way, however it was spaced."""
    return "".join(text.split())


def _united(some: bytes, others: bytes) -> bytes:
    both = some + others
    return b"".join(dict.fromkeys(both[place : place + HASH_SIZE] for place in range(0, len(both), HASH_SIZE)))


class Annotations:
    """Reads and changes the annotations of a store, or with no `folder` keeps some in memory.

    Any thread may call its methods, which raise InputError.
    """

    def __init__(self, folder: str | None = None) -> None:
        self._path, self._lock = folder and os.path.join(folder, _FILE), RLock()
        self._database: sqlite3.Connection | None = None

    @property
    def is_writable(self) -> bool:
        """Whether what is added will be kept in a store. If not, it lasts only as long as this object."""
        path = self._path
        return bool(
            path and all(os.access(each, os.W_OK) for each in filter(os.path.exists, [path, os.path.dirname(path)]))
        )

    def add_lines(self, counts: list[MessageLines]) -> None:
        """Records the lines of messages, apart from those that are recorded already or were pruned."""
        with self._changing() as database:
            horizon = self.fact("pruned", 0)
            counts = [each for each in counts if each[0] >= horizon]
            messages = {each[1:3] for each in counts}
            database.executemany("INSERT OR IGNORE INTO messages (text, level) VALUES (?, ?)", messages)
            database.executemany(
                "INSERT INTO counts SELECT ?1, id, ?4 FROM messages WHERE text = ?2 AND level = ?3"
                " ON CONFLICT DO UPDATE SET lines = united(lines, excluded.lines) WHERE lines != excluded.lines",
                counts,
            )

    def add_all_of(self, other: "Annotations") -> None:
        """Records the messages and the marks of another store, each once."""
        if not other._is_there:
            return
        self.add_lines(other._rows("SELECT time, text, level, lines FROM counts JOIN messages ON message = id"))
        with self._changing() as database:
            database.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", other._rows("SELECT * FROM marks"))

    def has_block(self, digest: bytes) -> bool:
        """Whether `note_block` has been given this hash."""
        return bool(self._rows("SELECT 1 FROM blocks WHERE hash = ?", (digest,)))

    def note_block(self, digest: bytes) -> None:
        """Records the hash of some text whose lines are all recorded, so that it need not be parsed again."""
        with self._changing() as database:
            database.execute("INSERT OR IGNORE INTO blocks VALUES (?)", (digest,))

    @property
    def has_messages(self) -> bool:
        """Whether any message is recorded."""
        return bool(self._rows("SELECT 1 FROM counts LIMIT 1"))

    def messages(self, since: int, until: int, utc_offset: int) -> list[Message]:
        """Lists the messages between two Unix times, the most frequent first. The server's clock has this offset."""
        rows = self._rows(
            "SELECT text, level, total, first - ?3, last - ?3 FROM messages JOIN ("
            " SELECT message AS id, sum(length(lines)) / ?4 AS total, min(time) AS first, max(time) AS last FROM counts"
            " WHERE time >= ?1 + ?3 AND time < ?2 + ?3 GROUP BY message"
            ") USING (id) ORDER BY total DESC, text, level",
            (since, until, utc_offset, HASH_SIZE),
        )
        return [Message(*row) for row in rows]

    def add_mark(self, mark: Mark) -> None:
        """Records a mark."""
        with self._changing() as database:
            database.execute("INSERT OR IGNORE INTO marks VALUES (?, ?)", (mark.time, mark.text))

    def marks(self) -> tuple[Mark, ...]:
        """Lists the marks, the oldest first."""
        return tuple(Mark(*row) for row in self._rows("SELECT time, text FROM marks ORDER BY time, text"))

    def note_rules(self, rules: Iterable[str]) -> None:
        """Records that these rules are in use, so that a mistyped one can be told from them."""
        self.set_fact("rules", sorted({*self.rules, *rules}))

    @property
    def rules(self) -> list[str]:
        """Every rule that has been in use."""
        return list(self.fact("rules", []))

    def silence(self, rule: str, seconds: int) -> None:
        """Silences a rule from now on, or with 0 seconds lifts its silence. The latest word on a rule holds."""
        with self._changing() as database:
            database.execute("DELETE FROM silences WHERE ?", (rule == ALL_RULES,))
            database.execute("REPLACE INTO silences VALUES (?, ?)", (rule_name(rule), int(time.time()) + seconds))

    def silences(self, rules: Iterable[str], now: float) -> dict[str, int]:
        """Picks the rules that are silenced, each with the Unix time until which it is."""
        ends = dict(self._rows("SELECT rule, until FROM silences"))
        return {rule: end for rule in rules if (end := ends.get(rule_name(rule), ends.get(ALL_RULES, 0))) > now}

    def fact(self, name: str, default: Any) -> Any:
        """Gives a value that `set_fact` has recorded."""
        rows = self._rows("SELECT value FROM facts WHERE name = ?", (name,))
        return json.loads(rows[0][0]) if rows else default

    def set_fact(self, name: str, value: object) -> None:
        """Records a value that JSON can hold."""
        with self._changing() as database:
            database.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def prune(self, until: Moment, utc_offset: int) -> None:
        """Removes the messages and marks from before a moment. Such messages are not recorded again."""
        if not self._is_there:
            return
        with self._changing() as database:
            horizon = int(until.utc(utc_offset))
            database.execute("DELETE FROM marks WHERE time < ?", (horizon,))
            if database.execute("DELETE FROM counts WHERE time < ?", (horizon + utc_offset,)).rowcount:
                database.execute("DELETE FROM messages WHERE id NOT IN (SELECT message FROM counts)")
            self.set_fact("pruned", max(horizon + utc_offset, self.fact("pruned", 0)))

    def close(self) -> None:
        """Closes the file."""
        with self._lock:
            if self._database:
                self._database.close()
                self._database = None

    @property
    def _is_there(self) -> bool:
        return bool(self._database or (self._path and os.path.exists(self._path)))

    def _rows(self, query: str, values: Iterable[object] = ()) -> list[Any]:
        if not self._is_there:
            return []
        with self._opened() as database:
            return database.execute(query, tuple(values)).fetchall()

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._opened() as database, database:
            yield database

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._database = self._database or self._connect()
                yield self._database
        except (sqlite3.Error, OSError) as error:
            reason = error.strerror.lower() if isinstance(error, OSError) and error.strerror else error
            way_out = "Make room on its disk, or check its permissions. If it is damaged, delete it"
            raise InputError(f"{self._path}: {reason}. {way_out}.") from None

    def _connect(self) -> sqlite3.Connection:
        path = self._path if self.is_writable else None
        if path:
            os.close(os.open(path, os.O_CREAT, 0o600))
        database = sqlite3.connect(
            path or ":memory:", timeout=_PATIENCE_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
        )
        if self._path and not path and os.path.exists(self._path):
            with closing(sqlite3.connect(f"file:{quote(os.fsencode(self._path))}?mode=ro", uri=True)) as stored:
                stored.backup(database)
        database.executescript(_SCHEMA)
        database.create_function("united", 2, _united, deterministic=True)
        return database
