"""Write files whole or not at all."""

import contextlib
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

import platformdirs
from filelock import FileLock

from kikime.core.errors import InputError


@contextlib.contextmanager
def whole_file(path: str | PathLike[str]) -> Iterator[Path]:
    """A scratch path that replaces `path` only if the block succeeds."""
    target = Path(path).expanduser()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(target)!r}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def whole_folder(path: str | PathLike[str], protect: Iterable[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `path` only if the block succeeds. Other files there are kept.

    `protect` names input files, which an output of the same name must not replace.
    """
    target = Path(path).expanduser().resolve()
    is_new = not target.exists()
    try:
        target.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".kikime-", dir=target))
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(path)!r}: {error.strerror}.") from error
    try:
        yield scratch
        for kept in map(Path, protect):
            if kept.parent == target and (scratch / kept.name).exists():
                raise InputError(f"An output would replace your input {kept.name}. Choose another folder.")
        # The lock keeps two runs from leaving half of each other's files.
        with FileLock(platformdirs.user_cache_path("kikime", ensure_exists=True) / "outputs.lock"):
            for file in sorted(scratch.iterdir()):
                file.replace(target / file.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):
                target.rmdir()
