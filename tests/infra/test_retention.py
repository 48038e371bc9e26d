"""The central bucket's lifecycle rules."""

import pytest

from sluice.config import RetentionSettings, RouteSettings, Settings
from sluice_cdk.retention import Rule, lifecycle


@pytest.mark.parametrize(("days", "old_version_days"), [(None, 30), (180, 7)])
def test_a_routes_quarantine_has_one_rule_whether_or_not_it_expires(days, old_version_days):
    route = RouteSettings(name="app", source="raw/", destination="routed/")
    rules = lifecycle(Settings(routes=(route,), retention=RetentionSettings(quarantine_days=days)))
    prefix = "routes/app/quarantine/"
    assert [rule for rule in rules if prefix.startswith(rule.prefix)] == [
        Rule(prefix, days, old_version_days)
    ]
