"""The commands that the README shows."""

import re

from tests.support.paths import ROOT


def readme_commands(pattern):
    found = re.findall(rf"^{pattern}.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert found
    return found
