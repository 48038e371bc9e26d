"""The main job over many sources, on this machine."""

import multiprocessing
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from sluice.core.concurrency import map_concurrently
from sluice.core.errors import SluiceError
from sluice.engine.job import Routing
from sluice.engine.runner import Outcome, Pipeline
from sluice.engine.summary import Summary, result_or_error
from sluice.state.leases import Busy
from sluice.storage import Source, Storage
from sluice.tenants.producers import ProducerPermissions
from sluice.tenants.whitelist import Whitelist

_WORTH_MORE_PROCESSES = 16 * 2**20  # Below this many source bytes, starting them takes longer than the job.

_process_in_child: Callable[[Source], Outcome | SluiceError]


def filter_sources(
    pipeline: Pipeline,
    whitelist: Whitelist,
    sources: Sequence[Source],
    jobs: int | None = None,
    on_done: Callable[[Source], None] = lambda source: None,
) -> Summary:
    summary, outdated = Summary(), Counter[str]()
    for source, result in _results(pipeline, whitelist, sources, jobs):
        on_done(source)
        if isinstance(result, SluiceError):
            summary.failures.append(str(result))
        elif not result.skipped:
            summary.count(source.size, result.receipt)
        else:
            summary.skipped += 1
            summary.quarantined_before += result.receipt.quarantined
            outdated["settings"] += result.receipt.settings != pipeline.routing.settings
            outdated["whitelist"] += not whitelist.pairs.isdisjoint(result.receipt.dropped)
    if count := outdated["whitelist"]:
        summary.warnings.append(
            f"{count:,} skipped file(s) dropped pairs that are listed now; see sluice backfill"
        )
    if count := outdated["settings"]:
        summary.warnings.append(
            f"{count:,} skipped file(s) were read under other schema settings; sluice redrive retries what "
            "they quarantined, and another --out reads them anew"
        )
    return summary


def _results(
    pipeline: Pipeline, whitelist: Whitelist, sources: Sequence[Source], jobs: int | None
) -> Iterator[tuple[Source, Outcome | SluiceError]]:
    if jobs is None:
        jobs = (os.cpu_count() or 1) if sum(source.size for source in sources) > _WORTH_MORE_PROCESSES else 1
    here = partial(_process, pipeline, whitelist)
    if (jobs := min(jobs, len(sources))) > 1:
        children = partial(
            ProcessPoolExecutor,
            mp_context=multiprocessing.get_context("spawn"),
            initializer=_start_child,
            initargs=(
                pipeline.storage,
                pipeline.dest.url(),
                pipeline.routing,
                pipeline.producer_permissions,
                whitelist,
            ),
        )
        results = map_concurrently(_in_child, sources, jobs, children)
    else:
        results = map(here, sources)
    busy = []
    for source, result in zip(sources, results, strict=True):
        if isinstance(result, Busy):
            busy.append(source)  # Most likely a copy of a file that another of our processes has.
        else:
            yield source, result
    yield from zip(busy, map(here, busy), strict=True)


def _process(pipeline: Pipeline, whitelist: Whitelist, source: Source) -> Outcome | SluiceError:
    return result_or_error(partial(pipeline.process, source, whitelist), source.url)


def _start_child(
    storage: Storage,
    dest: str,
    routing: Routing,
    producer_permissions: ProducerPermissions,
    whitelist: Whitelist,
) -> None:
    global _process_in_child
    _process_in_child = partial(
        _process,
        Pipeline(storage, storage.folder(dest), routing, producer_permissions=producer_permissions),
        whitelist,
    )
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A child left behind by a killed command would hold its claim against the rerun."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _in_child(source: Source) -> Outcome | SluiceError:
    return _process_in_child(source)
