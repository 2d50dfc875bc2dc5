"""Run either method, draw the states, and judge the result."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.inference import fast, nuts
from kikime.ad_effect.inference.effects import measure
from kikime.ad_effect.model.design import Model, Spec
from kikime.core.checks import Check, convergence, try_harder_once
from kikime.core.compiled import one_blas_thread
from kikime.core.posterior import CHAINS

_JUDGED = ("lift", "sd_", "burst_time[", "carryover[")
_MEND = "Try more draws, the constant shape, or fewer campaigns and controls."


@dataclass(frozen=True)
class Posterior:
    """`typical_scales` and `mean_coefficients` are in standard units, for the checks on the model."""

    draws: dict[str, np.ndarray]
    periods: pd.DataFrame
    typical_scales: np.ndarray
    mean_coefficients: np.ndarray
    checks: tuple[Check, ...]


def infer(series: Series, spec: Spec, model: Model, method: str, *, draws: int | None, seed: int) -> Posterior:
    """Sample the posterior, trying harder once if it does not converge."""
    rng = np.random.default_rng(seed)
    # Where each draw is dear, start with fewer. The samplers go on if these prove too few.
    wanted = draws or (3200 if model.work <= 6000 and len(model.target) <= 1500 else 1600)

    def attempt(harder: bool) -> Posterior:
        count, divergences = wanted * (3 if harder else 1), None
        if method == "stan":
            scales, coefficients, divergences = nuts.sample(model, draws=count, harder=harder, seed=seed, rng=rng)
        else:
            scales, coefficients = fast.sample(model, draws=count, harder=harder, rng=rng)
        scales, coefficients = np.concatenate(scales), np.concatenate(coefficients)
        named, periods = measure(series, spec, model, scales, coefficients, rng)
        judged = np.stack([values.reshape(CHAINS, -1) for name, values in named.items() if name.startswith(_JUDGED)])
        checks = convergence(judged, divergences, _MEND)
        return Posterior(named, periods, np.median(scales, axis=0), coefficients.mean(axis=0), checks)

    with one_blas_thread():
        return try_harder_once(attempt)
