"""Run a Stan program in a throw-away process.

PyStan starts its own event loop, which Jupyter forbids; its workers ignore Ctrl-C; and it compiles in the working
directory. A child with its own process group and its own temporary directory is free of all three.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kikime.core.bundled import bundled
from kikime.core.posterior import CHAINS


class StanFailed(RuntimeError):
    """Stan did not compile or did not run."""


def sample(
    program: str, data: Mapping[str, Any], *, seed: int, init: Sequence[Mapping[str, Any]], **settings: float
) -> tuple[dict[str, np.ndarray], int]:
    """Run NUTS on `stan/<program>.stan`. Returns each parameter as (chain, draw, ...), and the divergences."""
    job = {
        "code": bundled("stan", f"{program}.stan").read_text(encoding="utf-8"),
        "data": dict(data),
        "seed": int(seed),
        "settings": {"num_chains": CHAINS, "init": list(init), **settings},
    }
    with tempfile.TemporaryDirectory(prefix="kikime-") as folder:
        Path(folder, "job.json").write_text(json.dumps(job, default=lambda array: array.tolist(), allow_nan=False))
        _run_worker(folder)
        with np.load(Path(folder, "draws.npz")) as saved:
            draws = dict(saved)
    return draws, int(draws.pop("divergent__").sum())


def _run_worker(folder: str) -> None:
    log = []
    with subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))],
        cwd=folder,
        env=os.environ | {"TMPDIR": folder, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as worker:
        try:
            for line in worker.stdout or ():
                log.append(line)
                if found := re.match(r"kikime: (.*)|(Sampling: +\d+%)", line):
                    print(f"\rStan: {found[1] or found[2].lower():<60}", end="", file=sys.stderr, flush=True)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGKILL)
            ending = "done" if Path(folder, "draws.npz").exists() else "stopped"
            print(f"\rStan: {ending:<60}", file=sys.stderr, flush=True)
    if not Path(folder, "draws.npz").exists():
        raise StanFailed("Stan failed; the fast method does not need it. Its last words:\n" + "".join(log[-25:]))
