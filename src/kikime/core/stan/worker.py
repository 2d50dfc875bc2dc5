"""The child process of `runner`, and the only module that imports PyStan.

It reads job.json from its working directory and leaves draws.npz there.
"""

import json
import os
import select
import shutil
import signal
import tempfile
import threading
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpstan.cache
import httpstan.models
import httpstan.services_stub
import numpy as np
from filelock import FileLock
from stan.model import build

_TRIES = 4


def _end_process_group() -> None:
    os.killpg(0, signal.SIGKILL)


def _end_with_parent() -> None:
    """The parent holds our standard input open, so its end means that the parent was killed."""
    os.read(0, 1)
    shutil.rmtree(Path.cwd(), ignore_errors=True)  # It holds the user's data.
    _end_process_group()


def _build(code: str, data: dict[str, Any], seed: int) -> Any:
    """Compile once, under a lock, and never trust what an interrupted compile left behind."""
    name = httpstan.models.calculate_model_name(code)
    folder = httpstan.cache.model_directory(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    finished = folder / "finished"
    if not finished.exists():
        print("kikime: compiling the model, once only (about a minute)", flush=True)
    with FileLock(folder.with_suffix(".lock")):
        if not finished.exists():
            httpstan.cache.delete_model_directory(name)
        for tries_left in reversed(range(_TRIES)):
            try:
                model = build(code, data=data, random_seed=seed)
                break
            except Exception as error:
                # stanc is given one second, which a busy machine can miss.
                if not tries_left or not any(word in repr(error) for word in ("Timeout", "timed out", "JSONDecode")):
                    raise
        finished.touch()
    return model


def _share_turns() -> None:
    """httpstan reads one chain for as long as it has output, which stalls the other chains and the progress line.

    It moves on when `select` finds nothing to read, so have that happen every few milliseconds.
    """
    turn_ends = 0.0

    def timed_select(readers: list[Any], *_: Any) -> tuple[list[Any], list[Any], list[Any]]:
        nonlocal turn_ends
        is_streaming = len(readers) > 1
        if is_streaming and time.monotonic() > turn_ends:
            turn_ends = time.monotonic() + 0.02
            return [], [], []
        return select.select(readers, [], [], 0.01 if is_streaming else 0.002)

    httpstan.services_stub.select = SimpleNamespace(select=timed_select)


def _nearby_file(**naming: str) -> tuple[int, str]:
    """A relative name for httpstan's socket, whose full path could pass the limit of about 100 bytes."""
    descriptor, path = tempfile.mkstemp(dir=".", prefix=naming["prefix"])
    return descriptor, Path(path).name


def _work() -> None:
    job = json.loads(Path("job.json").read_text())
    # httpstan would keep the user's draws in its cache for ever, and replay them.
    httpstan.cache.fit_path = lambda name: Path(name.rsplit("/", 1)[1]).resolve()
    httpstan.services_stub.tempfile = SimpleNamespace(mkstemp=_nearby_file)
    _share_turns()
    fit = _build(job["code"], job["data"], job["seed"]).sample(**job["settings"])

    shapes = {name: shape for name, shape in zip(fit.param_names, fit.dims, strict=True) if 0 not in shape}
    # PyStan puts the draws last, with the chains interleaved.
    draws: dict[str, Any] = {
        name: np.moveaxis(fit[name].reshape(*shape, -1, fit.num_chains), (-1, -2), (0, 1))
        for name, shape in (shapes | {"divergent__": (), "lp__": ()}).items()
    }
    np.savez("part.npz", **draws)
    Path("part.npz").rename("draws.npz")


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        _work()
    except BaseException:
        traceback.print_exc()
        _end_process_group()
