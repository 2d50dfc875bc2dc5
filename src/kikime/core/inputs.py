"""The files that this process has read, which no output may replace, even if kikime once wrote them."""

from pathlib import Path

_READ: set[Path] = set()


def protect(path: Path) -> None:
    """Record that a file is an input."""
    _READ.add(path.resolve())


def is_protected(path: Path) -> bool:
    """Whether a file has been an input."""
    return path.resolve() in _READ
