"""How numerical kernels are compiled and run."""

import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any

import scipy.linalg  # noqa: F401  # Loads the BLAS that Numba calls, so that the controller finds it.
from numba import config, njit
from numba.core import event
from threadpoolctl import ThreadpoolController

# Sums may be reordered, which lets them be vectorised. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,  # None is passed as a value, and each wrapper takes time to compile.
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp"},
}
_THREADS: int = vars(config)["NUMBA_NUM_THREADS"]
_IS_SHARING = ContextVar("is_sharing", default=False)  # A task that waited for a busy pool would wait for ever.


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code if there is a folder that may be written to."""
    try:
        return njit(function, cache=True, **_OPTIONS)
    except RuntimeError:
        return njit(function, **_OPTIONS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(max(_THREADS - 1, 1))


def in_threads(work: Callable[[int, int], object], tasks: int) -> None:
    """Share tasks out by calling `work(first, last)` on each core. Numba's own threads survive no fork."""
    threads = 1 if _IS_SHARING.get() else max(min(_THREADS, tasks), 1)
    edges = [tasks * thread // threads for thread in range(threads + 1)]

    def share(first: int, last: int) -> None:
        before = _IS_SHARING.set(threads > 1 or _IS_SHARING.get())
        try:
            work(first, last)
        finally:
            _IS_SHARING.reset(before)

    others = [_pool(os.getpid()).submit(share, first, last) for first, last in pairwise(edges[1:])]
    share(0, edges[1])
    for other in others:
        other.result()


def mapped[Given, Found](function: Callable[[Given], Found], given: Sequence[Given]) -> list[Found]:
    """`map` on all cores. Each takes the next item when it is free, and none does after an error or an interrupt."""
    waiting, found = deque(enumerate(given)), {}

    def work(*_: int) -> None:
        try:
            while waiting:
                try:
                    at, each = waiting.popleft()
                except IndexError:  # Another core took the last.
                    return
                found[at] = function(each)
        finally:
            waiting.clear()

    in_threads(work, len(given))
    return [found[at] for at in range(len(given))]


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS runs on one thread. On our small matrices its threads only spin, and change rounding."""
    return _controller().limit(limits=1, user_api="blas")


class _FirstCompile(event.Listener):
    _has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self._has_spoken:
            self._has_spoken = True
            print("Compiling. Later runs start at once.", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass


def announce_compiling() -> None:
    """Say so, once, when a kernel is not in the cache."""
    event.register("numba:compile", _FirstCompile())
