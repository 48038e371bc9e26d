"""Which sources each output was made from, so that a run that resumes cannot replace others' records."""

import hashlib
from collections.abc import Set

import msgspec

from sluice.core.errors import SluiceError
from sluice.core.layout import OUTPUTS
from sluice.storage import NotFound, Store


def take_output(state: Store, url: str, made_from: Set[str], being_read: Set[str]) -> None:
    """Raises if the object at `url` holds records of a source that this write will not read again."""
    key = f"{OUTPUTS}{hashlib.sha256(url.encode()).hexdigest()}.json"
    try:
        data, tag = state.get(key)
    except NotFound:
        data, tag = b"[]", None
    if lost := sorted(set(msgspec.json.decode(data, type=list[str])) - being_read):
        raise SluiceError(
            f"{url} holds records of {lost[0]}, which writing it again would lose; name them apart"
        )
    state.swap(key, msgspec.json.encode(sorted(made_from)), tag)
