"""The function works while it waits. Calls meet at barriers here, and bench/ does the timing."""

import threading
from contextlib import suppress
from itertools import groupby

from sluice.audit.routing import TenantRouting
from sluice.handlers import function
from tests.support.records import activities, activity, ids_of

PATIENCE = 20  # Seconds. Only a test that fails waits this long.


def upload_five(deployed):
    files = [[activity(id=f"file{number}")] for number in range(5)]
    for number, records in enumerate(files):
        deployed.upload(records, f"{number}.gz")
    return files


def is_download(call):
    return call.operation == "get_object" and call.key.startswith("protobuf/")


def threads_that_download(deployed):
    threads = []

    def note(call, proceed):
        threads.extend([threading.current_thread()] * is_download(call))
        return proceed()

    deployed.intercept = note
    return threads


def test_small_files_of_one_invocation_are_read_at_once(deployed):
    files, all_five = upload_five(deployed), threading.Barrier(5, timeout=PATIENCE)

    def meet(call, proceed):
        if is_download(call):
            all_five.wait()
        return proceed()

    deployed.intercept = meet
    assert deployed.live.poll() == []
    deployed.settle()
    assert deployed.ids() == ids_of(*files)


def test_one_that_fails_comes_back_without_the_others(deployed):
    files = upload_five(deployed)

    def fail_one(call, proceed):
        if is_download(call) and call.key.endswith("2.gz"):
            raise OSError("no space left")
        return proceed()

    deployed.intercept = fail_one
    (failed,) = deployed.live.poll()
    assert "2.gz" in failed.body
    deployed.intercept = lambda call, proceed: proceed()
    deployed.settle()
    assert deployed.ids() == ids_of(*files)


def test_a_file_that_kills_the_function_takes_no_other_to_the_dead_letters(deployed):
    files = upload_five(deployed)
    deployed.intercept = lambda call, proceed: (
        call.kill() if is_download(call) and call.key.endswith("2.gz") else proceed()
    )
    deployed.settle()
    (dead,) = deployed.live.dead_letters()
    assert "2.gz" in dead
    assert deployed.ids() == ids_of(*files[:2], *files[3:])


def test_large_files_are_read_in_turn(deployed, monkeypatch):
    monkeypatch.setattr(function, "SMALL_BYTES", 10)
    upload_five(deployed)
    threads = threads_that_download(deployed)
    assert deployed.live.poll() == []
    assert threads == [threading.main_thread()] * 5


def test_files_that_inflate_to_much_are_downloaded_together_but_delivered_in_turn(deployed):
    files = [[activity(id=f"{name}{n}", resource="x" * 900_000) for n in range(6)] for name in "abc"]
    all_three, two_senders, senders = threading.Barrier(3, timeout=PATIENCE), threading.Barrier(2), []

    def watch(call, proceed):
        if is_download(call):
            all_three.wait()
        if call.service == "firehose":
            senders.append(threading.get_ident())
            with suppress(threading.BrokenBarrierError):
                two_senders.wait(1)  # The first leaves room for another to cut in.
        return proceed()

    for number, records in enumerate(files):
        deployed.upload(records, f"{number}.gz")
    deployed.intercept = watch
    assert deployed.live.poll() == []
    assert len(senders) > len(list(groupby(senders))) == 3
    deployed.settle()
    assert deployed.ids() == ids_of(*files)


def test_a_file_is_converted_while_its_first_lines_are_sent(deployed, monkeypatch):
    records, route = activities(60, resource="x" * 100_000), TenantRouting.__call__
    sending, converted = threading.Event(), threading.Event()

    def route_last_batch_during_a_call(self, batch, *rest):
        if len(records) - 1 in batch.records:
            assert sending.wait(PATIENCE)
            converted.set()
        return route(self, batch, *rest)

    def hold_the_call(call, proceed):
        if call.service == "firehose":
            sending.set()
            assert converted.wait(PATIENCE)
        return proceed()

    monkeypatch.setattr(TenantRouting, "__call__", route_last_batch_during_a_call)
    deployed.intercept = hold_the_call
    deployed.upload(records)
    assert deployed.live.poll() == []
    deployed.settle()
    assert deployed.ids() == ids_of(records)
