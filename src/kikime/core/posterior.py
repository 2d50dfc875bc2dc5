"""Posterior draws: their summary table, how well they mixed, and the form that ArviZ reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from kikime.core.errors import require_level

CHAINS = 4
POWER_SDS = 1.96 + 0.84  # An effect this many sds from zero clears the 95% interval four times in five.


def interval(draws: np.ndarray, level: float = 0.95) -> np.ndarray:
    """The lower and upper ends of the central interval, over the first axis."""
    require_level(level)
    # Sorting is vectorised in NumPy, and several times as fast as the selection in `np.quantile`.
    ordered = np.sort(np.ascontiguousarray(np.moveaxis(draws, 0, -1)), axis=-1)
    place = np.array([1 - level, 1 + level]) / 2 * (len(draws) - 1)
    below = place.astype(int)
    lower, upper = ordered[..., below], ordered[..., np.minimum(below + 1, len(draws) - 1)]
    return np.moveaxis(lower + (place - below) * (upper - lower), -1, 0)


def summarise(draws: Mapping[str, np.ndarray], level: float) -> pd.DataFrame:
    """One row for each name: mean, sd, lower and upper."""
    stacked = np.column_stack([values.ravel() for values in draws.values()])
    lower, upper = interval(stacked, level)
    columns = {"mean": stacked.mean(axis=0), "sd": stacked.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index=list(draws))


def for_arviz(draws: Mapping[str, np.ndarray]) -> Any:
    """An `xarray.DataTree` of draws that are stored chain after chain."""
    from arviz_base import from_dict  # Slow to import, and only this function needs it.

    # A DataTree reads "/" as a path.
    named = {name.replace("/", "|"): values.reshape(CHAINS, -1).copy() for name, values in draws.items()}
    return from_dict({"posterior": named})


def rhat(draws: np.ndarray) -> np.ndarray:
    """The rank-normalised split R-hat (Vehtari et al., 2021) of draws shaped (quantity, chain, draw).

    ArviZ has this and the sample sizes below, but its import takes longer than a fit, and loads JAX if it can.
    """
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    ratios = []
    for each in (_normal_scores(halves), _normal_scores(folded)):
        with np.errstate(all="ignore"):
            ratios.append(each.mean(axis=2).var(axis=1, ddof=1) / each.var(axis=2, ddof=1).mean(axis=1))
    return np.sqrt(np.fmax(*ratios) + 1 - 1 / halves.shape[2])


def bulk_ess(draws: np.ndarray) -> np.ndarray:
    """The effective sample size for the middle of each quantity's distribution."""
    return _ess(_normal_scores(_halves(draws)))


def tail_ess(draws: np.ndarray) -> np.ndarray:
    """The same for the worse of its 5% and 95% quantiles."""
    ends = np.quantile(draws, [0.05, 0.95], axis=(1, 2), keepdims=True)
    return np.minimum(*(_ess(_halves(draws <= end).astype(float)) for end in ends))


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(draws.reshape(len(draws), -1).T).rank().to_numpy().T
    return special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(draws.shape)


def _ess(draws: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed in pairs for as long as those stay positive, and are made to fall (Geyer, 1992)."""
    quantities, chains, length = draws.shape
    spectrum = np.abs(np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(spectrum.mean(axis=1))[:, :length] / length
    variance = covariance[:, :1] + draws.mean(axis=2).var(axis=1, ddof=1)[:, None]
    is_constant = variance[:, 0] == 0
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / (variance + is_constant[:, None])
    rho[:, 0] = 1
    pairs = rho[:, : 2 * ((length - 1) // 2)].reshape(quantities, -1, 2).sum(axis=2)
    kept = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    rows, count = np.arange(quantities), kept.sum(axis=1)
    last = rho[rows, 2 * count] * ((pairs[rows, count] >= 0) | (rho[rows, 2 * count] > 0))
    tau = 2 * np.sum(np.minimum.accumulate(pairs[:, :-1], axis=1) * kept, axis=1) - 1 + last
    return chains * length / np.where(is_constant, 1, tau.clip(1 / np.log10(chains * length)))
