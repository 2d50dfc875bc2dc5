"""Choose between Stan and a study's fast method."""

import importlib.metadata
import os
import shlex
import shutil
import sysconfig
from collections.abc import Callable

from kikime.core.checks import Judged, all_sound
from kikime.core.errors import InputError, Option, require_choice, require_seed, require_whole
from kikime.core.stan.runner import StanFailed

METHODS = ("auto", "stan", "fast")


def require_sampling(method: str, draws: int | None, seed: int) -> None:
    """Refuse bad values of the options that every Bayesian study has, before any data is read."""
    require_choice("method", method, METHODS)
    if draws is not None:
        require_whole("draws", draws, 40, 200_000)
    require_seed(seed)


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
    obstacle = None if method == "fast" else why_no_stan()
    if method == "stan":
        if obstacle:
            raise InputError(f"Stan cannot run, because {obstacle}. Use ", Option("method", "fast"), ".")
        return run("stan"), "stan", "Fitted by Stan."
    fit = run("fast")
    if method == "fast" or all_sound(fit.checks):
        return fit, "fast", "Fitted by the fast method."
    if not obstacle and small_enough:
        try:
            return run("stan"), "stan", "Fitted by Stan, because the fast method failed its checks."
        except StanFailed:
            obstacle = "Stan could not compile or run here"
    return fit, "fast", f"Fitted by the fast method alone, because {obstacle or 'the job is large for Stan'}."
