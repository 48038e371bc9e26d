"""Rules turn a record into rows of tables. A record's rows are all taken, or the record is quarantined."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from sluice.core.counts import ANY_PAIR, TableLoad, Tally
from sluice.core.errors import SluiceError, quoted
from sluice.core.fingerprint import Fingerprint
from sluice.core.records import BadRecord, Batch, Lines, PlacedBatch, Reject
from sluice.core.times import rfc3339
from sluice.formats.framing import Frames
from sluice.formats.inflate import Content
from sluice.formats.readers import json_reader
from sluice.ingest.rego.engine import Rules
from sluice.ingest.tables.catalog import MAX_TABLES, Catalog
from sluice.ingest.tables.rows import Table, TableRow
from sluice.state.receipts import Receipt
from sluice.storage import Conflict, Source

_ATTEMPTS = 50  # Each lost race means that another worker's change went in.
_JSON = json_reader(exact=False)


@dataclass(frozen=True)
class RuleRouting:
    """Evaluates the rules for each record, and grows the tables' schemas to hold the rows."""

    rules: Rules
    catalog: Catalog
    place_of: Callable[[Source], tuple[str, str]]  # A source's bucket and name, for event rules.
    already_loaded: Set[str] = frozenset()  # Tables whose rows are left out.
    missed_them: Mapping[int, str] = field(default_factory=dict)  # Records that were quarantined then.

    @property
    def settings(self) -> Fingerprint:
        return Fingerprint("json", "", self.rules.digest)

    def frames(self, content: Content) -> Frames:
        self.catalog.forget()  # Between two sources, a table may have been deleted.
        return _JSON.frames(content)

    def tables_loaded_by(self, receipt: Receipt) -> set[str]:
        """The tables that still hold the rows which the receipt counts."""
        tables = {name: self.catalog.table(name) for name in receipt.tables}
        return {name for name, table in tables.items() if table and table.id == receipt.tables[name].table_id}

    def schemas_for(self, source: Source) -> list[str]:
        """The schemas that the event rules choose. `compress` is ignored: gzip is known by its bytes."""
        place = dict(zip(("bucket", "name"), self.place_of(source), strict=True))
        event = {
            "cs": place,
            "data": place,
            "size": source.size,
            "created_at": int(source.arrived.timestamp()),
        }
        try:
            chosen = msgspec.convert(self.rules.evaluate(None, event), list[_Choice])
        except (BadRecord, msgspec.ValidationError) as error:
            raise SluiceError(f"the event rule, for {source.url}: {error}") from None
        for choice in chosen:
            if choice.parser != "json":
                raise SluiceError(f"the event rule gives the parser {quoted(choice.parser)}; it must be json")
            if choice.schema not in self.rules.schemas:
                known = ", ".join(self.rules.schemas)
                raise SluiceError(
                    f"the event rule gives the schema {quoted(choice.schema)}; there are: {known}"
                )
        return sorted({choice.schema for choice in chosen})

    def __call__(self, batch: Batch, source: Source, pairs: Set[str]) -> PlacedBatch:
        schemas, rows, rejects = self.schemas_for(source), {}, dict(batch.rejects)
        for position, raw in batch.records.items():
            try:
                record = _JSON.decode(raw)
                made = [
                    TableRow.of(result)
                    for schema in schemas
                    for result in self.rules.evaluate(schema, record)
                ]
                if position in self.missed_them and any(row.table in self.already_loaded for row in made):
                    raise BadRecord(self.missed_them[position])
                rows[position] = made
            except BadRecord as bad:
                rejects[position] = Reject(str(bad), raw, "record")
        for _ in range(_ATTEMPTS):
            # The schemas are stored before any row that needs them.
            with suppress(Conflict):
                return _Fitting(self.catalog, source, batch, dict(rejects)).run(rows, self.already_loaded)
        raise SluiceError(f"the schemas for {source.url} keep changing; run this again")


class _Choice(msgspec.Struct):
    schema: str
    parser: str = "json"


@dataclass
class _Fitting:
    """One attempt to fit a batch's rows to the tables as they are now."""

    catalog: Catalog
    source: Source
    batch: Batch
    rejects: dict[int, Reject]
    tables: dict[str, Table] = field(default_factory=dict)

    def run(self, rows: dict[int, list[TableRow]], left_out: Set[str]) -> PlacedBatch:
        folders: defaultdict[str, Lines] = defaultdict(dict)
        outcomes, loaded = Counter[bool](), Counter[str]()
        for position, made in rows.items():
            own_rows = [row for row in made if row.table not in left_out]
            try:
                placed = self._place(own_rows)
            except BadRecord as bad:
                self.rejects[position] = Reject(str(bad), self.batch.records[position], "record")
                continue
            for folder, lines in placed.items():
                folders[folder][position] = b"\n".join(lines)
            outcomes[bool(made)] += 1
            loaded.update(row.table for row in own_rows)
        for name, table in self.tables.items():
            if table is not self.catalog.table(name):
                self.catalog.commit(name, table)
        tally = Tally(
            read=outcomes.total(),
            forwarded=+Counter({ANY_PAIR: outcomes[True]}),
            dropped=+Counter({ANY_PAIR: outcomes[False]}),
            tables={name: TableLoad(self.tables[name].id, count) for name, count in loaded.items()},
        )
        return PlacedBatch(self.batch, folders, self.rejects, tally)

    def _place(self, rows: list[TableRow]) -> dict[str, list[bytes]]:
        grown, placed = dict(self.tables), defaultdict(list)
        for row in rows:
            table = (
                grown.get(row.table) or self.catalog.table(row.table) or self._new_table(row, grown.keys())
            )
            try:
                grown[row.table], data = table.holding(row)
            except BadRecord as bad:
                raise BadRecord(f"in {row.table}, {bad}") from None
            line = {"id": row.id, "timestamp": row.time, **self._origin, "data": data}
            placed[table.folder_of(row)].append(msgspec.json.encode(line))
        self.tables = grown
        return placed

    def _new_table(self, row: TableRow, in_batch: Set[str]) -> Table:
        if len({row.table, *in_batch, *self.catalog.names()}) > MAX_TABLES:
            raise BadRecord(f"the destination would have more than the limit of {MAX_TABLES} tables")
        return Table.for_row(row)

    @cached_property
    def _origin(self) -> dict[str, str]:
        """These columns depend only on the source, so that a repeat writes the same bytes."""
        return {"ingest_id": self.source.id, "ingested_at": rfc3339(int(self.source.arrived.timestamp()))}
