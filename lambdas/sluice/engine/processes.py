"""Running a job over many sources on this machine, in one process or in several."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sluice.core.concurrency import map_concurrently
from sluice.core.errors import SluiceError
from sluice.engine.job import Outcome, build_job
from sluice.engine.runner import Runner
from sluice.engine.summary import result_or_error
from sluice.state.leases import Busy
from sluice.storage import Source, Storage
from sluice.tenants.whitelist import Whitelist

T = TypeVar("T")
R = TypeVar("R")

_function_of_this_child: Callable[[Any], Any]


def run_all(
    runner: Runner, sources: Sequence[Source], whitelist: Whitelist | None = None, processes: int = 1
) -> Iterator[tuple[Source, Outcome | SluiceError]]:
    """Each source with its outcome, or with the error that stopped that source alone."""
    run_here = partial(_run, runner, whitelist)
    if (processes := min(processes, len(sources))) <= 1 or runner.job.spec is None:
        yield from zip(sources, map(run_here, sources), strict=True)
        return
    busy, in_child = [], partial(_runner_in_child, runner.job.spec, runner.storage, whitelist)
    for source, result in zip(sources, map_in_processes(in_child, sources, processes), strict=True):
        if isinstance(result, Busy):
            busy.append(source)  # Most likely a copy of a file that another of our processes is reading.
        else:
            yield source, result
    yield from run_all(runner, busy, whitelist)


def _run(runner: Runner, whitelist: Whitelist | None, source: Source) -> Outcome | SluiceError:
    return result_or_error(partial(runner.run, source, whitelist), source.url)


def _runner_in_child(
    spec: object, storage: Storage, whitelist: Whitelist | None
) -> Callable[[Source], Outcome | SluiceError]:
    return partial(_run, Runner(build_job(spec, storage), storage), whitelist)


def map_in_processes(
    make_function: Callable[[], Callable[[T], R]], items: Iterable[T], processes: int
) -> Iterator[R]:
    """Like `map`, in order. Each process calls `make_function` once, so only that has to be pickled."""
    context = multiprocessing.get_context("spawn")
    children = partial(
        ProcessPoolExecutor, mp_context=context, initializer=_start_child, initargs=(make_function,)
    )
    return map_concurrently(_in_child, items, processes, children)


def _start_child(make_function: Callable[[], Callable[[Any], Any]]) -> None:
    global _function_of_this_child
    _function_of_this_child = make_function()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A child that outlived a killed command would keep its lease, and so block the rerun."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _in_child(item: Any) -> Any:
    return _function_of_this_child(item)
