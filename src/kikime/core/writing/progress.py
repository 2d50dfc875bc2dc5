"""A line on standard error that shows a long computation moving. A quick one prints nothing."""

import sys
import time

_QUIET_SECONDS, _EVERY_SECONDS = 3.0, 0.5


class Progress:
    """A context that counts `things`, and ends its line on the way out."""

    def __init__(self, task: str, things: str) -> None:
        self._task, self._things, self._done, self._shown = task, things, 0, False
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print(file=sys.stderr, flush=True)

    def advance(self, count: int) -> None:
        """Count this many more."""
        self._done += count
        if (now := time.monotonic()) >= self._due:
            self._due, self._shown = now + _EVERY_SECONDS, True
            line = f"{self._task}: {self._done:,} {self._things} in {now - self._started:.0f} s"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
