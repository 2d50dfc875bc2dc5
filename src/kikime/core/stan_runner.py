"""Run a Stan program in a throw-away process.

PyStan starts its own event loop, which Jupyter forbids; its workers ignore Ctrl-C; and it compiles in the working
directory. A child with its own process group and its own temporary directory is free of all three.
"""

import contextlib
import importlib.metadata
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kikime.core.bundled import bundled
from kikime.core.checks import Judged, all_sound
from kikime.core.errors import InputError, require_choice
from kikime.core.posterior import CHAINS

METHODS = ("auto", "stan", "fast")


def why_no_stan() -> str | None:
    """What keeps Stan from running here, if anything does."""
    try:
        # `import stan` would find the stan/ folder of a checkout.
        version = importlib.metadata.version("pystan")
    except importlib.metadata.PackageNotFoundError:
        return "PyStan is not installed"
    if int(version.split(".")[0]) < 3:
        return f"PyStan {version} is too old"
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "c++")[0]
    return None if shutil.which(compiler) else f"there is no C++ compiler ({compiler})"


def by_method[Fit: Judged](method: str, run: Callable[[str], Fit], *, small_enough: bool) -> tuple[Fit, str, str]:
    """Call `run("stan")` or `run("fast")`. Returns the fit, the method, and a sentence on what ran and why."""
    require_choice("method", method, METHODS)
    if method == "fast":
        return run("fast"), "fast", "Fitted by the fast method."
    obstacle = why_no_stan()
    if method == "stan" and obstacle:
        raise InputError(f"method='stan' cannot run, because {obstacle}. Use method='fast'.")
    if method == "auto" and (obstacle or not small_enough):
        return run("fast"), "fast", f"Fitted by the fast method, because {obstacle or 'the job is large for Stan'}."
    fit = run("stan")
    if method == "auto" and not all_sound(fit.checks) and all_sound((other := run("fast")).checks):
        return other, "fast", "Fitted by the fast method, because Stan did not converge."
    return fit, "stan", "Fitted by Stan."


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
        [sys.executable, "-P", str(Path(__file__).with_name("stan_worker.py"))],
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
        raise RuntimeError("Stan failed; method='fast' does not need it. Its last words:\n" + "".join(log[-25:]))
