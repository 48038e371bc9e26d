"""Running calls in other threads."""

import threading

import pytest

from sluice.core.concurrency import map_concurrently, read_ahead


def test_read_ahead_keeps_the_order_bounds_its_buffer_and_passes_errors_on():
    made = []

    def items():
        for number in range(30):
            made.append(number)
            yield number
        raise OSError("cut")

    ahead = read_ahead(items(), lambda item: 1, 3)
    for number in range(30):
        assert next(ahead) == number
        assert len(made) <= number + 6
    with pytest.raises(OSError, match="cut"):
        next(ahead)


@pytest.mark.parametrize(
    "start",
    [
        lambda call: map_concurrently(call, range(2)),
        lambda call: read_ahead(map(call, range(2)), lambda _: 1, 1),
    ],
    ids=["map_concurrently", "read_ahead"],
)
def test_closing_an_abandoned_generator_waits_for_no_thread(start):
    running, released, ended = threading.Event(), threading.Event(), threading.Event()

    def call(number):
        if number:
            running.set()
            released.wait(10)
            ended.set()

    next(results := start(call))
    running.wait()
    results.close()  # As the garbage collector would, in a thread that must not block.
    assert not ended.is_set()
    released.set()
