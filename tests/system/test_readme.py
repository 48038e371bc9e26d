"""The README's commands that need a deployed environment."""

import re

from tests.support.paths import DATA
from tests.support.readme import readme_commands
from tests.support.workspace import sluice


def test_the_readmes_commands_for_a_deployed_environment_work(deployed, monkeypatch):
    monkeypatch.chdir(DATA)
    with deployed.running():
        printed = "".join(
            sluice(*command.split()[1:]).stdout for command in readme_commands("sluice .*--env")
        )
    ((folder, line),) = deployed.placed()
    assert re.search(rf"Arrived .*{folder}.*ki4g/production +1 +0 .*Verified", printed, re.DOTALL)
    assert line["id"].startswith("sluice-probe")
