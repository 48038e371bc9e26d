"""Measuring a process's CPU, wall time and peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]

# A child inherits its parent's peak memory, so the measured process is started by this small launcher.
_LAUNCHER = """
import json, os, sys, time
start = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([used.ru_utime + used.ru_stime, time.monotonic() - start, peak / 1e6]))
sys.exit(os.waitstatus_to_exitcode(status))
"""

_OFFLINE = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
}


class Invalid(Exception):
    """A run failed, or outputs disagree, so its figure would mean nothing."""


class Usage(NamedTuple):
    """What one process used, and what it printed."""

    cpu: float  # User and system seconds, of all threads and children.
    wall: float
    peak_mb: float
    printed: str = ""
    longest: float = 0  # The wall time of a function's slowest invocation.


def python(*arguments: object, **variables: str) -> Usage:
    """Runs Python and measures it. None of the caller's AWS or proxy settings reach the process."""
    command = [sys.executable, *map(str, arguments)]
    kept = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
    result = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _LAUNCHER, *command],
        env=kept | _OFFLINE | variables,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise Invalid(f"{' '.join(command)} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    printed, _, used = result.stdout.rstrip().rpartition("\n")
    cpu, wall, peak_mb = json.loads(used)
    return Usage(cpu, wall, peak_mb, printed)


def in_turn(contenders: Mapping[str, Callable[[], Usage]], rounds: int) -> dict[str, Usage]:
    """Returns each contender's median times and highest peak. They alternate, to share any slow spell."""
    runs: dict[str, list[Usage]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            runs[name].append(run())
    return {
        name: Usage(
            median(run.cpu for run in each),
            median(run.wall for run in each),
            max(run.peak_mb for run in each),
            each[-1].printed,
        )
        for name, each in runs.items()
    }


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)
