"""Input files: finding several at once, and keeping any that has been read from being replaced by an output."""

import glob
from os import PathLike
from pathlib import Path

_READ: set[Path] = set()


def protect(path: Path) -> None:
    """Record that a file is an input."""
    _READ.add(path.resolve())


def is_protected(path: Path) -> bool:
    """Whether a file has been an input."""
    return path.resolve() in _READ


def several(data: object) -> list[Path] | None:
    """The files of a list, a folder or a glob, in order. None for anything else."""
    if isinstance(data, list | tuple) and all(isinstance(each, str | PathLike) for each in data):
        return list(dict.fromkeys(file for each in data for file in several(each) or [Path(each).expanduser()]))
    if not isinstance(data, str | PathLike) or (path := Path(data).expanduser()).is_file():
        return None
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return sorted(file for file in found if file.is_file() and not file.name.startswith((".", "_"))) or None
