"""Which sources each of the router's outputs was made from, so that a later run cannot replace records."""

import hashlib
from collections.abc import Set
from typing import TypeVar

import msgspec

from sluice.core.errors import SluiceError
from sluice.core.layout import OUTPUTS
from sluice.storage import NotFound, Store

T = TypeVar("T")


def take_output(state: Store, url: str, made_from: Set[str], being_read: Set[str]) -> None:
    """Notes the sources of the output at `url`. Raises if it holds records of one that is not being read."""
    key = f"{OUTPUTS}{hashlib.sha256(url.encode()).hexdigest()}.json"
    earlier, tag = read_index(state, key, list[str])
    if lost := sorted(set(earlier or ()) - being_read):
        raise SluiceError(
            f"{url} holds records of {lost[0]} from an earlier run, which writing it again would lose; "
            f"give the outputs different names, or delete {state.url(key)} to allow it"
        )
    state.swap(key, msgspec.json.encode(sorted(made_from)), tag)


def read_index(store: Store, key: str, kind: type[T]) -> tuple[T | None, str | None]:
    """A small JSON file and its tag, or two Nones if it is absent."""
    try:
        data, tag = store.get(key)
        return msgspec.json.decode(data, type=kind), tag
    except NotFound:
        return None, None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SluiceError(f"{store.url(key)} is damaged ({error}); restore it") from None
