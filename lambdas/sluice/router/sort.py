"""Sorting records into files by their own time, as sort2file does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from sluice.core.counts import Tally
from sluice.core.errors import SluiceError, quoted
from sluice.core.fingerprint import Fingerprint, digest
from sluice.core.records import BadRecord, Lines, PlacedBatch, Record
from sluice.engine.runner import Pipeline
from sluice.formats import readers
from sluice.router.golang.time_parser import TimeParser
from sluice.router.routing import KeyRouting, check_key, clean_folder
from sluice.router.sort_task import KeyPattern, SortTask
from sluice.sinks.files import FileSink, Written
from sluice.sinks.quarantine import Quarantine
from sluice.state.outputs import take_output
from sluice.state.receipts import Receipt
from sluice.storage import NotFound, Source, Storage
from sluice.tenants.whitelist import NO_WHITELIST


@dataclass
class Sorted:
    files: list[Written] = field(default_factory=list)
    bad: int = 0
    bad_word: str | None = None  # What became of bad records, if they did not fail the task.
    skipped: int = 0

    @property
    def message(self) -> str:
        wrote = f"wrote {sum(file.lines for file in self.files)} lines over {len(self.files)} files"
        return f"{wrote} ({self.bad} {self.bad_word})" if self.bad_word else wrote


@dataclass
class _Shared:
    """Lets several sources fill one sink, which is flushed only after the last."""

    sink: FileSink
    source: Source
    makers: defaultdict[str, set[str]]  # For each output, the sources that it has lines of.

    def add(self, folder: str, lines: Lines) -> None:
        self.makers[folder].add(self.source.url)
        self.sink.add(folder, lines)

    def is_due(self, *, ends_chunk: bool) -> bool:
        return False

    def flush(self) -> None:
        pass


class Sorter:
    def __init__(
        self, storage: Storage, task: SortTask, start: datetime, quarantine: str | None, state: str | None
    ):
        self._storage, self._task, self._start, self._has_state = storage, task, start, bool(state)
        self._dest, self._parse_time = storage.folder(task.dest), TimeParser(task.date_format)
        self._sources: set[str] = set()
        self._being_read: set[str] = set()
        self._makers: defaultdict[str, set[str]] = defaultdict(set)
        self._result = Sorted(bad_word="quarantined" if quarantine else "discarded" if task.discard else None)
        self._sink = FileSink(
            self._dest, self._key, self._result.files.append, gzip=task.template.endswith(".gz")
        )
        kept = storage.folder(quarantine) if quarantine else None
        self._pipeline = Pipeline(
            storage,
            storage.folder(state or task.dest),
            self._routing(),
            outlets=lambda source: (_Shared(self._sink, source, self._makers), Quarantine(source, kept)),
        )

    def run(self) -> Sorted:
        sources = [
            source.unversioned() for source in self._storage.sources(self._task.source, recursive=False)
        ]
        if not sources and not Path(self._task.source).is_dir():
            raise NotFound(f"path '{self._task.source}' not found")
        self._sources = {source.url for source in sources}
        for group in self._groups(sources):
            self._being_read = {source.url for source in group}
            tallies = {source: self._read(source, len(sources) > 1) for source in group}
            self._sink.flush()
            for source, tally in tallies.items() if self._has_state else ():
                self._write_receipt(source, tally)
        return self._result

    def _groups(self, sources: list[Source]) -> list[list[Source]]:
        """The sources to read, in groups whose outputs are written together."""
        sharing: defaultdict[KeyPattern, list[Source]] = defaultdict(list)
        for source in sources:
            sharing[self._task.pattern(source.url, self._start)].append(source)
        if not self._has_state:
            return [sources]
        groups = []
        for group in sharing.values():
            # Outputs are replaced whole, so one new source means reading all that share them, unless
            # each run has names of its own.
            new = [source for source in group if not self._is_done(source)]
            groups.append(group if new and not self._task.names_the_run else new)
        self._result.skipped = len(sources) - sum(map(len, groups))
        return groups

    def _read(self, source: Source, name_it: bool) -> Tally:
        routed = self._pipeline.route(source, frozenset())
        tally = self._pipeline.store_all(source, self._checked(routed, f" of {source.url}" * name_it))
        self._result.bad += tally.quarantined
        return tally

    def _checked(self, stream: Iterable[PlacedBatch], of_source: str) -> Iterator[PlacedBatch]:
        for routed in stream:
            for position, reject in sorted(routed.rejects.items()):
                if reject.kind == "rest" or not self._result.bad_word:
                    may_be_header = position == 0 and self._task.column_index is not None
                    hint = "; if this is a header, give its column's name as date-field" * may_be_header
                    raise SluiceError(f"issue at line {position + 1}{of_source}: '{reject.reason}'{hint}")
            yield routed

    def _routing(self) -> KeyRouting:
        task = self._task
        name = task.date_field if task.column_index is None else str(task.column_index)
        reader = readers.json_reader([name])
        if task.csv:
            reader = readers.csv_reader([name] if task.column_index is None else None, task.csv)

        @lru_cache(4096)
        def checked(key: str) -> str:
            check_key(self._dest, key := clean_folder(key).removesuffix("/"))
            return key

        def place(source: Source, records: list[Record]) -> list[str | BadRecord]:
            pattern = task.pattern(source.url, self._start)

            def key_of(record: Record) -> str | BadRecord:
                if not isinstance(date := record.get(name), str):
                    return BadRecord(f"the record has no date in field {quoted(name)}")
                try:
                    return checked(pattern.fill(self._parse_time(date.strip())))
                except BadRecord as bad:
                    return bad

            return list(map(key_of, records))

        lines = digest([name, task.date_format, task.csv, self._dest.url(task.template)])
        return KeyRouting(reader, place, Fingerprint("csv" if task.csv else "json", "", lines))

    def _key(self, key: str, batch_number: int) -> str:
        if self._dest.url(key) in self._sources:
            raise SluiceError(
                f"the output {self._dest.url(key)} would replace a source; choose another dest-template"
            )
        if self._has_state:
            take_output(self._pipeline.dest, self._dest.url(key), self._makers.pop(key), self._being_read)
        return key

    def _is_done(self, source: Source) -> bool:
        stored = self._pipeline.receipts.get(source.id)
        return bool(stored and stored.receipt.settings == self._pipeline.routing.settings)

    def _write_receipt(self, source: Source, tally: Tally) -> None:
        receipts, settings = self._pipeline.receipts, self._pipeline.routing.settings
        receipt = Receipt(source=source, settings=settings, whitelist=NO_WHITELIST.version)
        receipt.add(tally)
        earlier = receipts.get(source.id)
        receipts.put(replace(receipt, finished=self._pipeline.clock.now()), earlier and earlier.tag)
