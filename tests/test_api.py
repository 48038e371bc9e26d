"""The Python API, and the options that come from onyx-amazon-s3."""

import json
import threading
from pathlib import Path

import boto3
import pytest

from sluice.api import RouteFailed, RouteOptions, route
from tests.support.readme import examples
from tests.support.workspace import sluice

RECORDS = [{"k": "ab"[n % 2], "n": n} for n in range(5)]


@pytest.fixture
def run(work):
    work.add("\n".join(map(json.dumps, RECORDS)).encode(), "in.json")

    def run(**options):
        route(work.sources, work.out, RouteOptions(gzip=False, keep_original_name=True, **options))
        return work.objects()

    return run


def number(record):
    return b"%d" % record["n"]


def test_records_are_grouped_batched_serialized_and_separated(run):
    assert run(group_by="k", batch_size=2, serializer=number, separator="|") == {
        "a/in-000000.json": b"0|2|",
        "a/in-000001.json": b"4|",
        "b/in-000000.json": b"1|3|",
    }


def test_a_batch_can_be_serialized_whole_and_named(run):
    objects = run(
        key_prefix="p",
        batch_size=3,
        batch_serializer=lambda records: json.dumps(records).encode(),
        key_naming=lambda batch: f"part/{batch.number}.json",
    )
    assert {key: json.loads(body) for key, body in objects.items()} == {
        "p/part/0.json": RECORDS[:3],
        "p/part/1.json": RECORDS[3:],
    }


def test_many_batches_lose_nothing(work):
    work.add(b"".join(b'{"n": %d}\n' % n for n in range(2500)), "in.json")
    route(work.sources, work.out, RouteOptions(gzip=False, batch_size=7, serializer=number))
    assert b"".join(work.objects().values()).split() == [b"%d" % n for n in range(2500)]


def test_a_callback_that_fails_quarantines_only_that_record(work):
    work.add(b"k=a\nbroken\nk=b\nother=1\nk=fails", "in.txt")
    options = RouteOptions(
        group_by="k",
        deserializer=lambda line: dict([line.decode().split("=")]),
        serializer=lambda record: None if record["k"] == "fails" else record["k"].encode(),
    )
    summary = route(work.sources / "in.txt", work.out, options)
    assert (summary.tally.total_forwarded, summary.objects) == (2, 2)
    assert [entry["position"] for entry in work.quarantine()] == [1, 3, 4]


@pytest.mark.parametrize(("name", "message"), [("../out", "unfit name"), ("same", "same key")])
def test_key_naming_can_neither_leave_its_folder_nor_repeat_a_key(run, name, message):
    with pytest.raises(RouteFailed, match=message):
        run(batch_size=2, key_naming=lambda batch: name)


def test_a_batch_serializer_that_gives_no_bytes_fails_its_source(run):
    with pytest.raises(RouteFailed, match="gave no bytes"):
        run(batch_serializer=json.dumps)


def test_the_command_line_names_functions_and_sets_s3_options(moto):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="data")
    s3.put_object(Bucket="data", Key="in/a b.json", Body=b'{"k": "x"}')
    sluice(
        *(
            "route",
            "s3://data/in/",
            "--out=s3://data/out",
            "--group-by=k",
            "--source-key=from",
            "-gzip=false",
        ),
        *("--deserializer=json:loads", "--serializer=msgspec.json:encode", r"--separator=\r\n"),
        *(
            "--content-type=application/json",
            "--encryption=kms",
            "--kms-key-id=key",
            "--state=s3://data/state",
        ),
    )
    out, receipt = (
        s3.get_object(
            Bucket="data", Key=s3.list_objects_v2(Bucket="data", Prefix=prefix)["Contents"][0]["Key"]
        )
        for prefix in ("out/x/", "state/")
    )
    assert (out["Body"].read(), out["ContentType"]) == (
        b'{"k":"x","from":"in/a b.json"}\r\n',
        "application/json",
    )
    assert (out["ServerSideEncryption"], out["SSEKMSKeyId"], receipt["SSEKMSKeyId"]) == (
        "aws:kms",
        "key",
        "key",
    )


def test_uploads_run_concurrently_up_to_max_uploads(work):
    together, threads = threading.Barrier(3, timeout=60), set()

    def serialize(records):  # The serializer runs in each upload's thread.
        together.wait()
        threads.add(threading.get_ident())
        return b""

    route(
        work.add(b"{}\n" * 12, "in.json"),
        work.out,
        RouteOptions(batch_size=1, batch_serializer=serialize, max_uploads=3),
    )
    assert len(threads) == 3


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("orders").mkdir()
    Path("orders/a.log").write_text("shop=kyoto total=12\n")
    (example,) = examples("router.md", "python")
    exec(example, {})
    (written,) = Path("by-shop/kyoto").iterdir()
    assert json.loads(written.read_text())[0]["total"] == "12"
