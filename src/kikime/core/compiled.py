"""How numerical kernels are compiled and run."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # Loads the BLAS that Numba calls, so that the controller finds it.
from numba import njit
from threadpoolctl import ThreadpoolController

# Sums may be reordered, which lets them be vectorised. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp"},
}
kernel = njit(**_OPTIONS)
parallel_kernel = njit(**_OPTIONS, parallel=True)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS runs on one thread. On our small matrices its threads only spin, and change rounding."""
    return _controller().limit(limits=1, user_api="blas")
