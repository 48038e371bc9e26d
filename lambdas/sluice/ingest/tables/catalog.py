"""The tables of one destination. Each has a schema file, which only conditional writes change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from sluice.core.errors import SluiceError
from sluice.core.layout import TABLES
from sluice.ingest.tables.rows import FORMAT, Table
from sluice.storage import Conflict, NotFound, Store

MAX_TABLES = 100

T = TypeVar("T")

_LIST = f"{TABLES}_tables.json"  # Athena passes over names that start with _.


@dataclass
class Catalog:
    store: Store
    publish: Callable[[str, Table], None] = lambda name, table: None  # To Glue.
    on_change: Callable[[str, Table | None, Table], None] = lambda name, old, new: None
    dry_run: bool = False
    _tables: dict[str, tuple[Table, str | None] | None] = field(default_factory=dict)
    _names: tuple[list[str], str | None] | None = None

    def table(self, name: str) -> Table | None:
        """It may be out of date, but whatever fits it fits every later revision too."""
        if name not in self._tables:
            self._tables[name] = found = self._read(_schema_key(name), Table)
            if found and found[0].format != FORMAT:
                raise SluiceError(
                    f"{self.store.url(_schema_key(name))} has format {found[0].format}; upgrade Sluice"
                )
            if found and not self.dry_run:
                self.publish(name, found[0])  # Whoever wrote the file may have died before doing so.
        known = self._tables[name]
        return known and known[0]

    def names(self) -> list[str]:
        self._names = self._names or self._read(_LIST, list[str]) or ([], None)
        return self._names[0]

    def commit(self, name: str, table: Table) -> None:
        """Raises Conflict if another worker got there first. What was cached is then forgotten."""
        old, tag = self._tables.get(name) or (None, None)
        table = replace(table, revision=table.revision + 1)
        try:
            if not old and name not in self.names():
                assert self._names
                names = sorted([*self.names(), name])
                self._names = names, self._write(_LIST, names, self._names[1])
            self._tables[name] = table, self._write(_schema_key(name), table, tag)
        except Conflict:
            self.forget()
            raise
        if not self.dry_run:
            self.publish(name, table)
        self.on_change(name, old, table)

    def forget(self) -> None:
        if not self.dry_run:  # A dry run's changes are nowhere else.
            self._tables, self._names = {}, None

    def _read(self, key: str, kind: type[T]) -> tuple[T, str | None] | None:
        with suppress(NotFound):
            data, tag = self.store.get(key)
            try:
                return msgspec.json.decode(data, type=kind), tag
            except msgspec.DecodeError as error:
                raise SluiceError(f"{self.store.url(key)} is damaged ({error}); restore it") from None
        return None

    def _write(self, key: str, value: object, tag: str | None) -> str | None:
        text = msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"
        return tag if self.dry_run else self.store.swap(key, text, tag)


def _schema_key(name: str) -> str:
    return f"{TABLES}{name}/_schema.json"
