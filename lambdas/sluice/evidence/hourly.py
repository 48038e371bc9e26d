"""The hourly runs of a deployed stack: which to start, and which to push on with."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

from sluice.config import Settings
from sluice.core import layout
from sluice.engine.discovery import Selection
from sluice.evidence.reports import HOUR, HOURS_WATCHED, Verdict, due_hours
from sluice.evidence.tasks import Scope
from sluice.storage import Store

_START_AFRESH_AFTER = timedelta(hours=6)  # In case a run cannot end, as when one of its files is damaged.
_RUN_NAME = re.compile(r"([0-9]{8}T[0-9]{6}Z)_([0-9]{8}T[0-9]{2})(_all)?")


class ProofItem(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A message to the check function or the seal function."""

    sluice_proof: int  # The format of the message.
    # A run without a task asks to push the run on, and to send again the tasks that are not done.
    run: str = ""
    task: str = ""
    recheck: bool = False  # Do one stretch of the rolling check.
    pairs: tuple[str, ...] = ()  # Give each of these a seal, unless it has had one today.


class RunName(NamedTuple):
    """Names one verification of one hour."""

    started: datetime
    hour: datetime
    all_folders: bool = False

    def __str__(self) -> str:
        return f"{self.started:%Y%m%dT%H%M%SZ}_{self.hour:%Y%m%dT%H}{'_all' * self.all_folders}"

    @classmethod
    def parse(cls, text: str) -> "RunName | None":
        if not (parts := _RUN_NAME.fullmatch(text)):
            return None
        return cls(
            datetime.fromisoformat(parts[1]),
            datetime.fromisoformat(parts[2]).replace(tzinfo=UTC),
            bool(parts[3]),
        )

    def scope(self, settings: Settings) -> Scope:
        selection = Selection(
            (settings.central_url + layout.SOURCES,),
            self.hour,
            self.hour + HOUR,
            self.all_folders,
            may_be_empty=True,
            history_ends=settings.start_time,
        )
        return Scope(selection, is_live=True, is_hourly=True, seals=settings.seals.enabled)


@dataclass(frozen=True)
class Runs:
    """The register of runs. No role may delete, so a run is closed by a second marker."""

    root: Store

    def start(self, name: RunName) -> None:
        self.root.put(f"{layout.RUNS}{name}.started", io.BytesIO())

    def close(self, name: RunName) -> None:
        self.root.put(f"{layout.RUNS}{name}.closed", io.BytesIO())

    def open(self, now: datetime) -> list[RunName]:
        """The recent runs that have not ended, oldest first."""
        since = f"{layout.RUNS}{now - HOURS_WATCHED * HOUR:%Y%m%dT%H%M%SZ}"
        names = [
            key.removeprefix(layout.RUNS).rpartition(".")
            for key, _, _ in self.root.listing(layout.RUNS, after=since)
        ]
        closed = {name for name, _, state in names if state == "closed"}
        return [run for name, _, _ in names if name not in closed and (run := RunName.parse(name))]

    def to_work_on(
        self, now: datetime, hours: list[datetime], verdicts: dict[datetime, Verdict], all_folders: bool
    ) -> Iterator[RunName]:
        """Starts a run for each hour that has not passed and has none open. Yields all open runs."""
        latest = {run.hour: run for run in self.open(now)}
        for hour in due_hours(hours, verdicts):
            if hour not in latest or now - latest[hour].started > _START_AFRESH_AFTER:
                if stuck := latest.pop(hour, None):
                    self.close(stuck)
                self.start(run := RunName(now.replace(microsecond=0), hour, all_folders))
                yield run
        yield from latest.values()
