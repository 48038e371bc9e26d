"""Where lines are written: Firehose, objects named by their records, named files and the quarantine."""

from sluice.sinks.base import Sink

__all__ = ["Sink"]
