"""A rough first look at the series, by least squares on its changes. It sizes the priors and the noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, stats

_FREAK_SDS = 5.0


@dataclass(frozen=True)
class Pilot:
    """`residuals` are sales less the regressors and constant campaign effects, for the observed periods."""

    residuals: np.ndarray
    effects: np.ndarray
    sd: float


def first_look(target: np.ndarray, regressors: np.ndarray, exposure: np.ndarray, observed: np.ndarray) -> Pilot:
    """Regress changes on changes, which a wandering level does not disturb."""
    design, seen = np.column_stack([exposure, regressors])[observed], target[observed]
    changes = np.diff(design, axis=0)
    coefficients, _, rank, _ = np.linalg.lstsq(changes.T @ changes, changes.T @ np.diff(seen), rcond=1e-10)
    residuals = seen - design @ coefficients
    sd = np.sqrt(np.sum(np.diff(residuals) ** 2) / max(len(changes) - rank, 1) / 2)
    return Pilot(residuals, coefficients[: exposure.shape[1]], max(float(sd), 1e-3 * float(seen.std())))


def freak_periods(pilot: Pilot, exposure: np.ndarray, opens: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Periods far from their neighbours, such as a store-wide sale, that no jump in a campaign accounts for.

    Left in, one such day inside a campaign is counted as lift, and one outside it widens every interval.
    """
    jump = np.abs(pilot.residuals - ndimage.median_filter(pilot.residuals, 7, mode="mirror"))
    # A high quantile, since most jumps are zero in counts of 0 or 1; and a local one, since spread can grow.
    local = ndimage.percentile_filter(jump, 85, size=min(91, len(jump)), mode="mirror")
    sd = np.maximum(local, np.quantile(jump, 0.85)) / 1.44
    freak = np.zeros(len(observed), bool)
    freak[observed] = (jump > _FREAK_SDS * sd) & (sd > 0.02 * jump.mean())
    spike = (exposure - ndimage.median_filter(exposure, (7, 1)) > 0.5).any(axis=1)
    launch = opens.any(axis=1) | spike | np.append(False, spike[:-1])
    runs = ndimage.label(freak)[0]
    return freak & ~np.isin(runs, runs[launch])


def changing_spread(pilot: Pilot, observed: np.ndarray) -> np.ndarray:
    """Each period's variance over the usual one: 1 throughout, unless the changes plainly grow or shrink."""
    size = np.abs(np.diff(pilot.residuals))
    if levene(size)[0] > 1e-4 or not size.any():
        return np.ones(len(observed))
    local = ndimage.gaussian_filter1d(size, max(12, len(size) / 30), mode="reflect") / size.mean()
    return np.interp(np.arange(len(observed)), np.flatnonzero(observed)[1:], local.clip(0.2) ** 2)


def levene(size: np.ndarray) -> tuple[float, float]:
    """Levene's test on errors' sizes in four stretches: its p-value, and the largest mean over the smallest."""
    parts = np.array_split(size, 4)
    means = np.array([part.mean() for part in parts])
    p = stats.f_oneway(*parts).pvalue if np.ptp(size) > 0 else 1.0
    return p, means.max() / max(means.min(), 1e-300)
