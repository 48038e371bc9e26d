"""Limits that the runner applies to every job."""

import gzip

import pytest

from sluice.engine import runner
from tests.support.workspace import sluice


@pytest.mark.parametrize("job", ["route", "sort"])
def test_a_source_is_given_up_at_the_limit_of_quarantined_records(work, monkeypatch, job):
    monkeypatch.setattr(runner, "MAX_QUARANTINED", 2000)  # The real limit takes too long to reach.
    work.add(gzip.compress(b"7\n" * 5000), "a.json.gz")
    words = {
        "route": ["route", work.sources, "--out", work.root / "routed", "--key-prefix={{ .a }}"],
        "sort": ["sort", f"{work.sources}?date-field=d&dest-template={work.root}/sorted"],
    }[job]
    result = sluice(*words, "--quarantine", work.out / "quarantine", expect=1)
    assert "the limit of 2,000 quarantined records was reached" in result.stderr
    assert len(work.quarantine()) <= 2001
