"""Each contender's run on one prepared input. Peers run in their own environment, so imports are local.

A function reads its input, warms up any compiler, and returns a job. The job is timed, and returns its estimates.
"""

import resource
from collections.abc import Callable
from typing import Any

type Job = Callable[[], dict[str, Any]]


def cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
