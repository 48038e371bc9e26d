"""An index of a chain by folder, so that sealing an hour need not read the whole chain.

The index is no evidence. If it is deleted, it is built again from the chain.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from sluice.core import layout
from sluice.evidence.seals.chain import BrokenChain, Link, Removal, SealedObject, read_chain
from sluice.state.outputs import read_index
from sluice.storage import Conflict, Store

_FILE_NAME = "sealed.json"


class Head(Struct, frozen=True):
    """The last seal that is wholly in the index."""

    sequence: int
    digest: str
    previous: str | None
    format: int = 1


class _FolderFile(Struct):
    sequence: int  # The last seal that changed this folder.
    objects: list[SealedObject]
    format: int = 1


class SealIndex:
    """One pair's index. Every write is conditional, so any number of sealers may bring it up to date."""

    def __init__(self, root: Store, pair: str) -> None:
        self._root, self._pair, self._folder = root, pair, layout.pair_folder(pair, layout.SEAL_INDEX)
        self._head_key = f"{self._folder}head.json"
        self.head, self._head_tag = read_index(root, self._head_key, Head)

    def links_from_head(self) -> Iterator[Link]:
        """Yields the head's own seal and any later ones. Raises if the chain no longer holds the head."""
        if not (head := self.head):
            yield from read_chain(self._root, self._pair)
            return
        links = read_chain(self._root, self._pair, start=head.sequence, previous=head.previous)
        if not (first := next(links, None)) or first.digest != head.digest:
            url = self._root.url(layout.seal_key(self._pair, head.sequence))
            raise BrokenChain(f"{url} was written, but is now missing or changed")
        yield first
        yield from links

    def hour_folders(self, within: Sequence[str]) -> list[str]:
        """Those of the sorted `year=…/hour=…/` folders that the index knows."""
        keys = (each.key for each in self._root.listing(self._folder, within))
        return [key.removeprefix(self._folder).removesuffix(_FILE_NAME) for key in keys]

    def sealed_in(self, hour_folder: str) -> dict[str, SealedObject]:
        file, _ = read_index(self._root, self._folder + hour_folder + _FILE_NAME, _FolderFile)
        return {each.key: each for each in file.objects} if file else {}

    def add(self, link: Link) -> None:
        """Takes in the seal after the head. The head moves last, so an interrupted call can be repeated."""
        sequence = link.seal.sequence
        for hour_folder, changes in changes_by_folder(link).items():
            self._update(self._folder + hour_folder + _FILE_NAME, sequence, changes)
        while not (self.head and self.head.sequence >= sequence):
            head = Head(sequence, link.digest, link.seal.previous)
            try:
                self._head_tag = self._root.swap(self._head_key, msgspec.json.encode(head), self._head_tag)
                self.head = head
            except Conflict:
                self.head, self._head_tag = read_index(self._root, self._head_key, Head)

    def _update(self, key: str, sequence: int, changes: list[SealedObject | Removal]) -> None:
        while True:
            file, tag = read_index(self._root, key, _FolderFile)
            if file and file.sequence >= sequence:
                return
            objects = applied([*(file.objects if file else ()), *changes])
            with suppress(Conflict):  # Another sealer has moved it forward.
                self._root.swap(key, msgspec.json.encode(_FolderFile(sequence, [*objects.values()])), tag)
                return


def changes_by_folder(link: Link) -> dict[str, list[SealedObject | Removal]]:
    changes: defaultdict[str, list[SealedObject | Removal]] = defaultdict(list)
    each: SealedObject | Removal
    for each in (*link.seal.removed, *link.seal.added):  # type: ignore[assignment]
        changes[folder_of(each.key)].append(each)
    return changes


def applied(changes: Iterable[SealedObject | Removal]) -> dict[str, SealedObject]:
    """The objects that are still sealed after these changes. Sealing an object again does not replace it."""
    objects: dict[str, SealedObject] = {}
    for each in changes:
        if isinstance(each, SealedObject):
            objects.setdefault(each.key, each)
        elif each.key in objects and objects[each.key].sha256 == each.sha256:
            del objects[each.key]
    return objects


def folder_of(key: str) -> str:
    return key[: key.rfind("/") + 1]
