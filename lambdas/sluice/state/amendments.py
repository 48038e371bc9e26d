"""Further work on a finished source. It needs no claim, since doing it twice writes the same objects."""

from collections.abc import Callable
from contextlib import suppress

from sluice.core.counts import Tally
from sluice.state.leases import Busy
from sluice.state.receipts import Receipt, Receipts
from sluice.storage import Conflict

_ATTEMPTS = 5

# Does the work that a receipt calls for, updates the receipt in place, and counts what it did.
Amendment = Callable[[Receipt], Tally]


def amend(receipts: Receipts, source_id: str, work: Amendment) -> Tally:
    """If someone else changes the receipt meanwhile, the work is done again from theirs."""
    for _ in range(_ATTEMPTS):
        stored = receipts.get(source_id)
        if not stored or not stored.receipt.finished:
            name = stored.receipt.source.url if stored else f"source {source_id}"
            raise Busy(f"{name} is not finished yet; run this again when it is", seconds=300)
        before = repr(stored.receipt)
        done = work(stored.receipt)
        with suppress(Conflict):
            if repr(stored.receipt) != before:
                receipts.put(stored.receipt, stored.tag)
            return done
    raise Busy(f"the receipt of source {source_id} keeps changing; run this again")
