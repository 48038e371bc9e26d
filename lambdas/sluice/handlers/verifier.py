"""The scheduled function: it verifies the closed hours that have not yet passed."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from sluice.config import Settings
from sluice.core import layout
from sluice.core.clock import Deadline, OutOfTime
from sluice.engine.discovery import Selection
from sluice.engine.runner import Runner
from sluice.evidence.hourly import HOUR, Reports, Verdict, closed_hours, due_hours, result_of
from sluice.evidence.shortfall import VerifyOptions
from sluice.evidence.verify import verify
from sluice.formats.protobuf.schema import Schema
from sluice.handlers.telemetry import Telemetry
from sluice.tenants.whitelist import Whitelist

_MARGIN_SECONDS = 30
_FILES_AT_ONCE = 4


@dataclass(frozen=True)
class Verifier:
    """The handler that the hourly schedule calls."""

    settings: Settings
    schema: Schema
    runner: Runner
    telemetry: Telemetry

    def __call__(self, event: object, context: LambdaContext) -> dict[str, Any]:
        """If this raises, HoursUnverified is not emitted, and its alarm counts that as a missed run."""
        deadline = Deadline(lambda: context.get_remaining_time_in_millis() / 1000 - _MARGIN_SECONDS)
        runner = self.runner.with_deadline(deadline)
        hours = closed_hours(runner.clock.now(), self.settings.start_time)
        verdicts = Reports(runner.job.root).latest(hours)
        whitelist = Whitelist.read(runner.storage, self.settings.whitelist_url)
        for hour in list(due_hours(hours, verdicts)):
            try:
                deadline.check()
                verdicts[hour] = self._verify(runner, whitelist, hour, verdicts.get(hour))
            except Exception as error:
                self.telemetry.failed("Failures", error, self._name(hour))
                if isinstance(error, OutOfTime):
                    break
        results = [verdict.result for verdict in verdicts.values()]
        counts = {"HoursFailed": results.count("failed"), "HoursUnverified": len(hours) - len(results)}
        for metric, count in counts.items():
            self.telemetry.count(metric, count)
        self.telemetry.flush()
        return counts

    def _verify(self, runner: Runner, whitelist: Whitelist, hour: datetime, last: Verdict | None) -> Verdict:
        settings = self.settings
        sources = (settings.central_url + layout.SOURCES,)
        selection = Selection(
            sources,
            hour,
            hour + HOUR,
            settings.verify_all_folders,
            may_be_empty=True,
            history_ends=settings.start_time,
        )
        options = VerifyOptions(whitelist, settings.retention)
        report = verify(runner, self.schema, selection, options, _FILES_AT_ONCE)
        if not (last and last.result == result_of(report)):
            last = Reports(runner.job.root).add(selection, runner.clock.now(), report, whitelist.version)
        log = self.telemetry.logger.error if last.result == "failed" else self.telemetry.logger.info
        log(last.result, extra={"source": self._name(hour), "report": last.url})
        return last

    @staticmethod
    def _name(hour: datetime) -> str:
        return f"{hour:%Y-%m-%dT%H:00Z}"
