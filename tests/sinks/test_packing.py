"""Packing lines into Firehose records, and records into calls, within Firehose's limits."""

import random

from hypothesis import given
from hypothesis import strategies as st

from sluice.sinks.packing import calls, pack

RUNS = st.tuples(st.integers(1, 600), st.integers(1, 1200)) | st.tuples(
    st.integers(500_000, 1_023_999) | st.just(1_023_999), st.integers(1, 3)
)


@given(st.lists(RUNS, max_size=5))
def test_every_line_is_sent_once_in_order_and_within_every_limit(runs):
    lines = [bytes([65 + number % 26]) * size for size, count in runs for number in range(count)]
    sent = list(calls(pack(lines)))
    assert [line for call in sent for record in call for line in record.splitlines()] == lines
    for call in sent:
        assert sum(map(len, call)) <= 4_000_000
        assert all(len(record) <= 1_024_000 and record.count(b"\n") <= 500 for record in call)


def test_a_call_holds_at_most_500_records():
    assert list(map(len, calls([b"x"] * 1001))) == [500, 500, 1]


def test_packed_records_waste_almost_nothing_of_firehoses_5_kb_billing_steps():
    rng = random.Random(0)
    records = list(pack([b"x" * rng.randrange(100, 900) for _ in range(20_000)]))
    assert sum(-len(record) % 5120 for record in records) < 0.002 * sum(map(len, records))
