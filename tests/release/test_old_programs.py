"""Programs in the style of release 0.1.0, which named no module as internal, give the same results."""

import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.records import GARBAGE, activities

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_a_program_filters_backfills_redrives_and_verifies_through_a_pipeline(work):
    from sluice.ops.backfill import backfill
    from sluice.ops.filter import filter_sources
    from sluice.ops.redrive import redrive_quarantine
    from sluice.ops.survey import Selection, sources, survey
    from sluice.ops.verify import Standards, verify
    from sluice.pipeline import Pipeline
    from sluice.routing.healing import HealingRouting
    from sluice.routing.tenants import TenantRouting
    from sluice.speakers import ANYONE
    from sluice.whitelist import Whitelist

    from sluice import aws
    from sluice.config import SchemaSettings
    from sluice.formats.protobuf.compiler import load_schema
    from sluice.storage import Storage

    for name in "abc":
        work.add([*activities(2), *activities(1, "new/production"), GARBAGE], f"{name}.gz")
    storage, schema, selection = (
        Storage(aws.s3),
        load_schema(SchemaSettings()),
        Selection((str(work.sources),)),
    )
    pipeline = Pipeline(storage, storage.folder(str(work.out)), TenantRouting(schema), speakers=ANYONE)
    whitelist = Whitelist(frozenset({"ki4g/production"}))
    found = list(sources(storage, pipeline.dest, selection))

    receipt, skipped = replace(pipeline, stream=None).process(found[0], whitelist)
    assert (receipt.forwarded, skipped) == ({"ki4g/production": 2}, False)
    assert receipt.writing_of("ki4g/production").lines == pipeline.routing.settings.lines
    summary = filter_sources(pipeline=pipeline, whitelist=whitelist, sources=found, jobs=2)
    assert (summary.files, summary.skipped) == (2, 1)
    assert (
        backfill(pipeline, {"new/production"}, cases=survey(pipeline, selection), jobs=1, dry_run=False).files
        == 3
    )
    healing = HealingRouting(schema, pipeline.receipts)
    assert redrive_quarantine(pipeline, healing, whitelist, selection).tally.quarantined == 3
    report = verify(pipeline, schema, selection, standards=Standards(whitelist))
    assert (report.ok, report.totals.delivered) == (True, 9)


def python(code):
    command = [sys.executable, "-W", "always::DeprecationWarning", "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_an_old_path_warns_at_the_line_that_uses_it_and_names_the_new_path():
    warnings = python("pass\nfrom sluice.claims import Terms\nfrom sluice.aws import in_a_line")
    assert "<string>:2: DeprecationWarning: sluice.claims.Terms is deprecated" in warnings
    assert "use sluice.state.leases.LeasePolicy" in warnings
    assert "<string>:3: DeprecationWarning: sluice.aws.in_a_line is deprecated" in warnings


def test_todays_code_uses_no_old_path():
    assert (
        python("import sluice.api, sluice.cli.main, sluice.handlers.wiring, sluice.handlers.verifier") == ""
    )
