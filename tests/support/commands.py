"""The commands that call AWS, for tests of how each reports a failure."""

import pytest

from tests.support.deployment import CONFIG
from tests.support.workspace import sluice

ON_AWS = [
    [*words, "--config", CONFIG]
    for words in (
        ["filter"],
        ["verify"],
        ["backfill", "--tenant", "a"],
        ["redrive"],
        ["status"],
        ["whitelist", "show"],
    )
] + [
    ["inspect", "s3://wap-audit-central-dev/a"],
    ["route", "--out", "out", "--key-prefix", "a", "s3://wap-audit-central-dev/a/"],
]
on_aws = pytest.mark.parametrize("words", ON_AWS, ids=lambda words: words[0])


def error_line(words):
    """Runs a command that must fail, and gives its single error line."""
    (line,) = [line for line in sluice(*words, expect=1).stderr.splitlines() if line.startswith("Error")]
    return line
