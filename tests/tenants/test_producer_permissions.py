"""A producer's account may be restricted to sending records for certain tenants."""

import pytest

from tests.support.records import activities, ids_of

KI4G, SHIMZ, TRIAL = activities(2), activities(3, "Shimz/production"), activities(1, "trial/production")


@pytest.fixture
def config(work):
    def write(*tenants):
        listed = f"tenants = {list(tenants)}" if tenants else ""
        path = work.root / "dev.toml"
        path.write_text(f'[[producers]]\nrole = "arn:aws:iam::111122223333:role/a"\n{listed}')
        return "--config", path

    work.add([*KI4G, *SHIMZ, *TRIAL], "111122223333-a.gz")
    return write


def test_redrive_delivers_a_tenants_records_once_the_producer_is_permitted(work, config):
    work.allow("ki4g/production", "shimz/production")
    work.run("filter", *config("ki4g"), expect=3)
    work.run("redrive", *config("shimz"), expect=3)
    assert (work.ids(), len(work.quarantine())) == (ids_of(KI4G, SHIMZ), 1)
    assert work.json("verify", *config("shimz"))["delivered"] == 5


def test_repair_and_backfill_withhold_forbidden_records_even_after_the_restriction_is_lifted(work, config):
    work.run("filter", *config("ki4g"), expect=3)
    work.allow("ki4g/production", "shimz/production")
    work.paths("quarantine/")[0].unlink()
    work.run("verify", "--repair", *config())
    work.run("backfill", "--tenant", "shimz", *config())
    assert (work.ids(), len(work.quarantine())) == (ids_of(KI4G), 4)


def test_a_later_restriction_applies_to_backfill_but_not_to_earlier_deliveries(work, config):
    work.run("filter", *config())
    work.allow("ki4g/production", "shimz/production")
    assert (
        work.json("verify", *config("trial")).items() >= {"delivered": 2, "backfill_candidates": {}}.items()
    )
    assert "may not speak" in work.run("backfill", "--tenant", "shimz", *config("trial")).stderr
    assert work.ids() == ids_of(KI4G)
