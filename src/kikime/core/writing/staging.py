"""Write files whole or not at all, and never over one that kikime did not write."""

import contextlib
import getpass
import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from filelock import FileLock

from kikime.core import inputs
from kikime.core.errors import InputError
from kikime.core.writing import ownership


@contextlib.contextmanager
def whole_result(path: str | PathLike[str]) -> Iterator[Path]:
    """A scratch path that replaces a saved result at `path` only if the block succeeds."""
    target = Path(path).expanduser()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        if target.is_file() and target.stat().st_size and not ownership.saved_header(target):
            raise InputError(
                f"{str(target)!r} is not a saved kikime result, so it is not replaced. Choose another name."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(target)!r}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def whole_folder(path: str | PathLike[str], coming: Iterable[str] = (), *, keeping: bool = False) -> Iterator[Path]:
    """A scratch folder whose files replace the last run's in `path`, if the block succeeds. Other files are kept.

    `coming` names files that will be written, so that one in their way is refused before the work is done. With
    `keeping`, the last run's files stay unless they are written again.
    """
    target = Path(path).expanduser().resolve()
    is_new = not target.exists()
    try:
        target.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".kikime-", dir=target))
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(path)!r}: {error.strerror}.") from error
    try:
        _last_run(target, set(coming))
        yield scratch
        # The lock keeps two runs from leaving half of each other's files.
        name = hashlib.sha256(f"{getpass.getuser()} {target}".encode(errors="replace")).hexdigest()[:16]
        with FileLock(Path(tempfile.gettempdir(), f"kikime-{name}.lock")):
            _swap(scratch, target, keeping)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):
                target.rmdir()


def _last_run(target: Path, coming: set[str]) -> set[str]:
    """The files to take away. A notebook stays unless another comes, as it may be the one that is running."""
    own = {name for name in ownership.own_files(target) if not inputs.is_protected(target / name)}
    for name in sorted(coming - own):
        if (target / name).exists():
            whose = "your input" if inputs.is_protected(target / name) else "a file that kikime did not write as it is"
            raise InputError(
                f"An output would replace {whose}: {str(target / name)!r}. Move it, or choose another folder."
            )
    return (
        own
        if any(name.endswith(".ipynb") for name in coming)
        else {name for name in own if not name.endswith(".ipynb")}
    )


def _swap(scratch: Path, target: Path, keeping: bool) -> None:
    """Move the old files out and the new ones in. If one will not move, as when it is open, all go back."""
    new = {file.name for file in scratch.iterdir()} - {ownership.LIST}
    old, aside = _last_run(target, new), scratch / uuid.uuid4().hex
    old = old & new if keeping else old
    staying = [target / name for name in ownership.own_files(target) - old]
    ownership.write_list(scratch, [*(scratch / name for name in new), *staying])
    aside.mkdir()
    moves = [(target / name, aside / name) for name in sorted({*old, ownership.LIST}) if (target / name).exists()]
    moves += [(scratch / name, target / name) for name in sorted({*new, ownership.LIST})]
    try:
        for source, destination in moves:
            source.replace(destination)
    except BaseException as error:
        for origin, moved in reversed(moves[: moves.index((source, destination)) + 1]):
            if moved.exists() and not origin.exists():
                moved.replace(origin)
        if isinstance(error, OSError):
            raise InputError(f"Cannot replace {source.name} in {str(target)!r}: {error.strerror}. Close it.") from error
        raise
