"""Reading ahead in a second thread."""

import pytest

from sluice.core.concurrency import read_ahead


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
