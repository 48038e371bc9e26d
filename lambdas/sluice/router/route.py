"""Routing sources by a key template, as s3-object-router and onyx-amazon-s3 do."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from sluice.core import layout
from sluice.core.concurrency import map_concurrently
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.engine.runner import Pipeline, up_to_quarantine_limit
from sluice.engine.summary import Summary, result_or_error
from sluice.formats.protobuf.messages import Messages
from sluice.router.options import RouteOptions
from sluice.router.outputs import ROUTED_FROM, RouteOutputs, original_name
from sluice.router.plan import RoutePlan
from sluice.sinks.files import Written
from sluice.state.outputs import take_output
from sluice.storage import NotFound, Source, Storage, is_s3, url_of
from sluice.tenants.whitelist import NO_WHITELIST


class Router:
    """One run. It remembers what it has written, so that no source's output replaces another's."""

    def __init__(
        self,
        storage: Storage,
        dest: str,
        options: RouteOptions,
        messages: Messages | None = None,
        on_written: Callable[[Written], None] = lambda written: None,
    ) -> None:
        self.summary = Summary()
        self._storage, self._options, self._plan = storage, options, RoutePlan(options, messages)
        self._on_written = on_written
        self._dest = storage.folder(dest)
        self._quarantine = storage.folder(options.quarantine or self._dest.url(layout.QUARANTINE))
        self._state = storage.folder(options.state) if options.state and not options.no_put else None
        self._sources: set[str] = set()
        self._written: set[str] = set()

    def route_all(self, locations: Iterable[str]) -> Summary:
        """Lists every location first, so that the run never reads what it writes."""
        found: dict[Source, str] = {}
        for location in locations:
            listing = result_or_error(partial(self._find, location), location)
            if isinstance(listing, SluiceError):
                self.summary.failures.append(str(listing))
            else:
                found |= listing
        self._sources = {source.url for source in found}
        for source, spelled in found.items():
            if failure := result_or_error(partial(self.route, source, spelled), source.url):
                self.summary.failures.append(str(failure))
        return self.summary

    def named(self, url: str) -> Source:
        """An S3 object that was named outright."""
        if self._was_routed(source := self._storage.identify(url).unversioned()):
            raise SluiceError(f"{url} was written by a router, and routing it again could loop")
        return source

    def route(self, source: Source, spelled: str) -> None:
        """`spelled` is the form of the source's URL that its objects are named after."""
        options, name = self._options, original_name(spelled, keep=self._options.keep_original_name)
        kept = None if options.discard or options.no_put else self._quarantine
        outlets = RouteOutputs(options, self._dest, kept, lambda _: name, self._reserve, self._count)
        sink, quarantine = outlets(source)
        routing = self._plan.routing(self._dest, outlets.longest_name)
        pipeline = Pipeline(
            self._storage, self._state or self._dest, routing, outlets=lambda _: (sink, quarantine)
        )
        if (tally := self._deliver(pipeline, source)) is None:
            self.summary.skipped += 1
            return
        self.summary.count(source.size, tally)
        if tally.stopped_at is not None:
            raise SluiceError(f"{source.url}, record {tally.stopped_at + 1}: {quarantine.last_reason}")
        if quarantine.first_reason:
            # What stands in brackets comes from a library or a user's function, and may quote the record.
            reason = quarantine.first_reason.partition(" (")[0]
            self.summary.warnings.append(
                f"{source.url}: {tally.quarantined:,} bad record(s); the first: {reason}"
            )

    def _deliver(self, pipeline: Pipeline, source: Source) -> Tally | None:
        if not self._state:
            return pipeline.store_all(source, up_to_quarantine_limit(pipeline.route(source, frozenset())))
        receipt, skipped = pipeline.process(source, NO_WHITELIST)
        if not skipped:
            return receipt
        if receipt.settings != pipeline.routing.settings:
            raise SluiceError("it was routed under other options; give these a state folder of their own")
        if receipt.stopped_at is not None:
            raise SluiceError(f"an earlier run could read it only up to record {receipt.stopped_at + 1}")
        return None

    def _find(self, location: str) -> dict[Source, str]:
        """Each source, with its URL as it was spelled."""
        url, listed = url_of(location), list(self._storage.sources(location))
        if [source.url for source in listed] == [url]:
            return {self.named(url) if is_s3(url) else listed[0]: url}
        if not listed and is_s3(url) and unquote(url) != url:
            return {self.named(unquote(url)): url}  # s3-object-router reads its arguments as URLs.
        if not listed and not (url.endswith("/") or Path(url).is_dir()):
            raise NotFound(f"there is nothing at {location}")
        own = self._own_folders(url)
        others = [source for source in listed if not source.url.startswith(own)]
        routed = map_concurrently(self._was_routed, others)
        sources = [source for source, was_routed in zip(others, routed, strict=True) if not was_routed]
        self.summary.skipped += len(listed) - len(sources)
        return {source: source.url for source in sources}

    def _own_folders(self, url: str) -> tuple[str, ...]:
        """Those to pass over. In S3, metadata marks our output; on disk, only its folder can."""
        own = [self._state.url(folder) for folder in (layout.RECEIPTS, layout.OUTPUTS)] if self._state else []
        if not is_s3(url):
            if f"{url}/" == (output := self._dest.url(self._plan.reach)):
                raise SluiceError("it is also where the output goes, so a rerun would route that too")
            own += [output, self._quarantine.url()]
        return tuple(folder for folder in own if not f"{url}/".startswith(folder))

    def _was_routed(self, source: Source) -> bool:
        return ROUTED_FROM in map(str.lower, self._storage.metadata(source))

    def _reserve(self, source: Source, url: str) -> None:
        if url == source.url or url in self._sources:
            raise SluiceError("an output would replace a source; choose another destination")
        if self._options.keep_original_name or self._options.key_naming:  # Other names cannot repeat.
            if url in self._written:
                raise SluiceError(
                    "two outputs would have the same key, and one would be lost; name them apart"
                )
            if self._state:
                take_output(self._state, url, {source.url}, {source.url})
            self._written.add(url)

    def _count(self, written: Written) -> None:
        self.summary.objects += 1
        self._on_written(written)
