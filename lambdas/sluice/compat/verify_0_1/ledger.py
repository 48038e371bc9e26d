"""A scratch database of sources and delivered lines, so that memory does not grow with either."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from sluice.engine.discovery import SourceWithReceipt


class FoundLine(NamedTuple):
    """One delivered line."""

    position: int
    digest: bytes
    own_pair: str | None  # The pair that the line's own fields name, if it has those fields.
    strays: bool  # Whether the line's fields name another folder than it is in.
    key: str


class Ledger:
    """The database. Each call has its own connection, so that threads can read at the same time."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "ledger.sqlite"
        with self._connection() as db:
            db.executescript("""
                PRAGMA journal_mode = WAL;
                CREATE TABLE cases (source PRIMARY KEY, json);
                CREATE TABLE objects (id INTEGER PRIMARY KEY, key);
                CREATE TABLE copies (source, position, digest, own_pair, strays, object);
                CREATE INDEX copies_by_id ON copies (source, position);
            """)

    def add_cases(self, cases: Iterable[SourceWithReceipt]) -> None:
        with self._connection() as db:
            rows = ((case.source.id, msgspec.json.encode(case)) for case in cases)
            db.executemany("INSERT INTO cases VALUES (?, ?)", rows)

    def add_copies(self, objects: Iterable[tuple[str, Iterable[tuple[str, FoundLine]]]]) -> None:
        """Takes each object's key, and its lines with their source ids."""
        with self._connection() as db:
            for key, copies in objects:
                number = db.execute("INSERT INTO objects (key) VALUES (?)", (key,)).lastrowid
                rows = ((source_id, *copy[:-1], number) for source_id, copy in copies)
                db.executemany("INSERT INTO copies VALUES (?, ?, ?, ?, ?, ?)", rows)

    def cases(self) -> Iterator[SourceWithReceipt]:
        with self._connection() as db:
            for (json,) in db.execute("SELECT json FROM cases ORDER BY rowid"):
                yield msgspec.json.decode(json, type=SourceWithReceipt)

    def copies(self, source_id: str) -> Iterator[FoundLine]:
        """In order of position."""
        query = """
            SELECT position, digest, own_pair, strays, key FROM copies JOIN objects ON objects.id = object
            WHERE source = ? ORDER BY position
        """
        with self._connection() as db:
            yield from map(FoundLine._make, db.execute(query, (source_id,)))

    def other_sources(self) -> Iterator[str]:
        """The sources that have lines here but are not among the cases."""
        with self._connection() as db:
            for (source_id,) in db.execute("SELECT source FROM copies EXCEPT SELECT source FROM cases"):
                yield source_id

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, check_same_thread=False)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            yield db
