"""The commands that the README shows, and the examples in the manual."""

import re

from tests.support.paths import ROOT


def readme_commands(pattern):
    found = re.findall(rf"^{pattern}.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert found
    return found


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
