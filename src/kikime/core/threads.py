"""Keep BLAS to one thread: our matrices are small, and its threads would only spin and change the rounding."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  # Loads the BLAS that Numba calls, so that the controller finds it.
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS runs on one thread."""
    return _controller().limit(limits=1, user_api="blas")
