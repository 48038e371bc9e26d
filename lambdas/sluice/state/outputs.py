"""Which sources each of the router's outputs was made from, so that a later run cannot replace records."""

import hashlib
from collections.abc import Set

import msgspec

from sluice.core.errors import SluiceError
from sluice.core.layout import OUTPUTS
from sluice.storage import NotFound, Store


def take_output(state: Store, url: str, made_from: Set[str], being_read: Set[str]) -> None:
    """Notes the sources of the output at `url`. Raises if it holds records of one that is not being read."""
    key = f"{OUTPUTS}{hashlib.sha256(url.encode()).hexdigest()}.json"
    try:
        data, tag = state.get(key)
    except NotFound:
        data, tag = b"[]", None
    if lost := sorted(set(msgspec.json.decode(data, type=list[str])) - being_read):
        raise SluiceError(
            f"{url} holds records of {lost[0]} from an earlier run, which writing it again would lose; "
            f"give the outputs different names, or delete {state.url(key)} to allow it"
        )
    state.swap(key, msgspec.json.encode(sorted(made_from)), tag)
