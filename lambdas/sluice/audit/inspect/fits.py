"""Finding the framing and message type that decode the start of a file."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, get_args

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from sluice.config import Framing
from sluice.core.errors import SluiceError
from sluice.core.records import Reject
from sluice.formats.framing import frames
from sluice.formats.inflate import Content, extend
from sluice.formats.protobuf.fields import all_messages, find_message

SAMPLE_RECORDS = 200

_SAMPLE_BYTES = 2**20
_MIN_DECODED_SHARE = 0.5  # Under a wrong framing, far less of the sample than this decodes.


class Fit(NamedTuple):
    """How well one framing and message type decode a sample of records."""

    framing: Framing
    descriptor: Descriptor
    sampled: int
    messages: list[Any]  # The sampled records that decode and set at least one known field.
    unknown: int  # How many of `messages` also hold unknown fields.
    known_bytes: float  # The mean share of a message's bytes that is in known fields.

    @property
    def decoded(self) -> float:
        return len(self.messages) / self.sampled

    @property
    def clean(self) -> float:
        return (len(self.messages) - self.unknown) / self.sampled

    @property
    def rank(self) -> tuple[float, float]:
        """Higher is better. Of two types that decode equally well, the one with fewer unused fields wins."""
        used = {field.name for message in self.messages for field, _ in message.ListFields()}
        return self.decoded * self.known_bytes, len(used) / len(self.descriptor.fields)


def fits(content: Content, descriptors: bytes, framing: str | None, message: str | None) -> list[Fit]:
    """Returns the framings and message types that fit, best first. Raises, with the reason, if none does."""
    files = FileDescriptorSet.FromString(descriptors)
    candidates = [find_message(files, message)] if message else list(all_messages(files).values())
    samples = {each: list(_sample(content, each)) for each in get_args(Framing) if framing in (None, each)}
    tried = (_try_decoding(each, samples[each], candidate) for each in samples for candidate in candidates)
    if not (found := [fit for fit in tried if fit.messages and fit.decoded >= _MIN_DECODED_SHARE]):
        raise SluiceError(_why_nothing_fits(content, samples, message))
    return sorted(found, key=lambda fit: fit.rank, reverse=True)


def _sample(content: Content, framing: Framing) -> Iterator[bytes]:
    """Yields the first records. A framing error gives an empty record, which counts as not decoded."""
    size = 0
    for frame in islice(frames(content, framing), SAMPLE_RECORDS):
        yield b"" if isinstance(frame, Reject) else frame
        if (size := size + len(frame)) > _SAMPLE_BYTES:
            return


def _try_decoding(framing: Framing, sample: list[bytes], descriptor: Descriptor) -> Fit:
    messages, sizes = [], []
    for raw in sample:
        with suppress(DecodeError):
            if (message := GetMessageClass(descriptor).FromString(raw)).ListFields():
                whole = len(message.SerializePartialToString())
                message.DiscardUnknownFields()
                messages.append(message)
                sizes.append((len(message.SerializePartialToString()), whole))
    known_bytes = sum(known / whole for known, whole in sizes) / max(len(sizes), 1)
    unknown = sum(known < whole for known, whole in sizes)
    return Fit(framing, descriptor, len(sample), messages, unknown, known_bytes)


def _why_nothing_fits(content: Content, samples: dict[Framing, list[bytes]], message: str | None) -> str:
    start = extend(b"", _SAMPLE_BYTES, content.blocks())
    if not start:
        return content.damage or "the file is empty"
    for framing, sample in samples.items():
        if sum(map(_is_protobuf, sample)) > _MIN_DECODED_SHARE * len(sample):
            tried = f"not {message}" if message else "no message of this schema"
            return f"the file holds protobuf in {framing} framing, but {tried}; give its producer's --proto"
    if start.removeprefix(b"\xef\xbb\xbf").lstrip()[:2] in (b'{"', b"{\n", b"[{", b"[\n", b"{ "):
        return "the file holds JSON, not protobuf; sluice route reads that"
    if _is_protobuf(start):
        return (
            "the file is protobuf without framing, in which records merge; have its producer put a length "
            "before each record, as writeDelimitedTo does"
        )
    return f"the file does not hold protobuf records in {' or '.join(samples)} framing"


def _is_protobuf(raw: bytes) -> bool:
    with suppress(DecodeError):
        return Empty.FromString(raw).ByteSize() > 0
    return False
