"""The rolling check, and the alarm that later tampering raises."""

import gzip
import json

import pytest

from tests.support.deployment import CENTRAL
from tests.support.hourly import delete, next_run, put, skip_ahead
from tests.support.records import HOUR, TEN_O_CLOCK, activities, folder_for


@pytest.mark.parametrize(
    "change", ["alter", "delete", "delete with its index", "add", "edit a seal", "cut the chain"]
)
def test_the_rolling_check_makes_later_tampering_fail_an_hour(live, change):
    next_run(live)
    skip_ahead(live, 100)
    ((key, body),), seal = live.objects("integrated/").items(), live.keys("seals/tenant=ki4g")[-1]
    if change == "alter":
        put(live, key, gzip.decompress(body).replace(b"production-1", b"production-X"))
    elif change == "add":
        put(live, folder_for("ki4g/production", TEN_O_CLOCK - 9000 * HOUR) + "forged.json.gz", b"{}")
        live.clock.sleep(4 * 3600)
    elif change == "edit a seal":
        first = live.objects(seal)[seal].splitlines()[0]
        other = live.objects("seals/tenant=shimz").popitem()[1].splitlines()[1]
        live.s3.put_object(Bucket=CENTRAL, Key=seal, Body=b"\n".join([first, other, b""]))
    elif change == "delete with its index":
        delete(live, key, *live.keys("proof/index/tenant=ki4g/landscape=production/year="))
    else:
        delete(live, key if change == "delete" else seal)
    next_run(live)
    next_run(live)
    assert live.run_verifier()["HoursFailed"] > 0


def test_the_rolling_check_keeps_to_its_budget_and_goes_on_where_it_stopped(live):
    for number in range(5):
        live.upload(activities(1), f"{number}.gz")
        live.settle()
    next_run(live)
    live.overrides["verify"], read = {"recheck_mb": 1}, []
    for _ in range(5):
        live.calls.clear()
        next_run(live)
        read.append({call.key for call in live.calls if call.key.startswith("integrated/")})
    assert (max(map(len, read)), set().union(*read)) == (2, set(live.keys("integrated/")))


def test_a_chain_that_outgrows_the_budget_does_not_keep_the_check_from_the_others(live):
    live.upload(activities(2, "shimz/production"), "shimz.gz")
    live.settle()
    live.overrides["verify"] = {"recheck_mb": 1}
    for hour in range(14):
        now = live.clock.now()
        for number in range(2):
            live.upload(activities(1, timestamp=int(now.timestamp() * 1000)), f"{now:%d%H}-{number}.gz")
            live.settle()
        if hour == 3:
            delete(live, *live.keys("integrated/tenant=shimz"))
        next_run(live)
        if any(key.endswith("failed.json") for key in live.keys("reports/")):
            break
    assert 3 < hour < 13


def test_an_expiry_is_sealed_once_and_its_object_is_not_asked_for_again(live):
    live.overrides["retention"] = {"integrated_days": 30}
    next_run(live)
    skip_ahead(live, 31 * 24)
    delete(live, *(keys := live.keys("integrated/")))
    for _ in range(3):
        live.calls.clear()
        next_run(live)
    assert keys[0] not in {call.key for call in live.calls}
    assert "Removed as expired: 3 record(s) of 2026-03-09T10, sealed" in live.run("seal", "check").stdout


def test_a_forged_unfinished_receipt_excuses_a_line_only_for_a_day(live):
    next_run(live)
    live.clock.sleep(60)
    ((key, body),) = live.objects("receipts/").items()
    live.s3.put_object(Bucket=CENTRAL, Key=key, Body=json.dumps(json.loads(body) | {"finished": None}))
    line = b'{"id":"forged","_id":"%b-99"}' % key.rpartition("/")[2].removesuffix(".json").encode()
    put(live, folder_for("ki4g/production") + "forged.json.gz", line)
    skip_ahead(live, 100)
    for _ in range(2):
        next_run(live)
    assert live.run_verifier()["HoursInconclusive"] > 0
