"""The baseline, which is the model's only state-space part: a wandering level, seen through AR(1) noise.

    y[t] = level[t] + noise[t]
    level[t] = level[t-1] + normal(0, sd_level)
    noise[t] = ar * noise[t-1] + a normal shock that keeps its sd at sd_noise

Once y[t] is seen, the two states add up to it, so the Kalman filter carries one mean and one variance. The first level
is diffuse. The filter whitens any column, and knows nothing else. stan/ad_effect.stan holds the same filter.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from kikime.core.compiled import kernel

PARAMETERS = 3
_NEGLIGIBLE = 1e-6  # Of a column whose values are about 1.


def change_size(normal: np.ndarray) -> np.ndarray:
    """The sd of the changes in y over the square root of 2, which the first parameter sets."""
    return 0.01 + np.exp(normal[..., 0])


def scales(normal: np.ndarray) -> np.ndarray:
    """The prior, as a map from standard normals (..., 3) to sd_level, sd_noise and ar.

    The data pins the size of the changes in y far better than it splits them between the level and the noise. So one
    parameter is that size, in units of a rough estimate of it, and one is the split, as an angle.
    """
    size = change_size(normal)
    angle = 1e-5 + 1.57 * special.ndtr(normal[..., 1]) ** 1.5
    ar = 0.97 * np.tanh(0.15 + 0.45 * normal[..., 2])
    return np.stack([np.sqrt(2) * size * np.sin(angle), size * np.cos(angle) / np.sqrt(1 - ar), ar], axis=-1)


def guess(ratio: float) -> np.ndarray:
    """The parameters at which `scales` gives this ratio of sd_level to sd_noise, with no autocorrelation."""
    return np.array([0, special.ndtri((np.arctan(ratio / np.sqrt(2)) / 1.57) ** (1 / 1.5)), -1 / 3])


class Observations(NamedTuple):
    """When y is seen, and how its variances change over time. Each array is (period,)."""

    gap: np.ndarray  # Periods since the last observation: 0 where there is none, and -1 at the first.
    level_spread: np.ndarray  # The variance of the level's move over that gap, for an sd_level of 1.
    noise_spread: np.ndarray  # The noise's variance, for an sd_noise of 1.


def observations(observed: np.ndarray, spread: np.ndarray) -> Observations:
    """`spread` multiplies both variances in each period."""
    seen, gap, level_spread = np.flatnonzero(observed), np.zeros(len(observed), np.int64), np.zeros(len(observed))
    gap[seen], level_spread[seen] = np.append(-1, np.diff(seen)), np.append(0, np.diff(spread.cumsum()[seen]))
    return Observations(gap, level_spread, spread)


class Filter(NamedTuple):
    """The half of the filter that needs no data. Each array is (period,), and `gain` is 0 where y is not seen."""

    decay: np.ndarray  # ar ** gap
    gain: np.ndarray
    weight: np.ndarray  # 1 / the sd of the one-step forecast error
    variance: np.ndarray  # of the level, given y up to then
    log_determinant: float  # The sum of log(weight).


@kernel
def kalman_filter(seen: Observations, scales: np.ndarray) -> Filter:
    """The gains at sd_level, sd_noise and ar."""
    gap, level_spread, noise_spread = seen
    level_variance, noise_variance, ar = scales[0] ** 2, scales[1] ** 2, scales[2]
    decay, gain, weight, variances = np.zeros(len(gap)), np.zeros(len(gap)), np.zeros(len(gap)), np.zeros(len(gap))
    variance, product, log_product = 0.0, 1.0, 0.0
    for t in range(len(gap)):
        if gap[t] < 0:
            gain[t], variance = 1.0, noise_variance * noise_spread[t]
        elif gap[t] > 0:
            rho = ar if gap[t] == 1 else ar ** gap[t]
            step, shock = level_variance * level_spread[t], noise_variance * (1 - rho * rho) * noise_spread[t]
            precision = 1 / ((1 - rho) ** 2 * variance + step + shock)
            decay[t], gain[t], weight[t] = rho, ((1 - rho) * variance + step) * precision, precision
            variance = ((rho * rho * step + shock) * variance + step * shock) * precision
            product *= precision  # One log for many periods, as it would otherwise be the dearest step.
            if not 1e-200 < product < 1e200:
                product, log_product = 1.0, log_product + np.log(product)
        variances[t] = variance
    return Filter(decay, gain, np.sqrt(weight), variances, (log_product + np.log(product)) / 2)


@kernel
def whiten(gains: Filter, columns: np.ndarray, start: int) -> np.ndarray:
    """The standardised one-step forecast errors of columns that are zero outside the periods from `start` on.

    Both are (period, column). The errors run on past the columns' end, until the filter has forgotten them.
    """
    decay, gain, weight = gains.decay, gains.gain, gains.weight
    rows, width = columns.shape
    errors, level, last = np.empty((len(gain) - start, width)), np.zeros(width), np.zeros(width)
    for row in range(len(errors)):
        rho, k, w = decay[start + row], gain[start + row], weight[start + row]
        if k == 0:
            errors[row] = 0
        elif row < rows:
            for j in range(width):
                error = columns[row, j] - level[j] - rho * (last[j] - level[j])
                errors[row, j], level[j], last[j] = w * error, level[j] + k * error, columns[row, j]
        else:
            remembered = 0.0
            for j in range(width):
                remembered += abs(level[j]) + abs(last[j])
                error = -level[j] - rho * (last[j] - level[j])
                errors[row, j], level[j], last[j] = w * error, level[j] + k * error, 0.0
            if remembered < _NEGLIGIBLE:
                return errors[:row]
    return errors


@kernel
def draw_level(seen: Observations, scales: np.ndarray, y: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The level given y, by forward filtering and backward sampling. With `normal` all zero, it is the mean."""
    gap, level_spread, noise_spread = seen
    decay, gain, _, variance, _ = kalman_filter(seen, scales)
    times, level = np.flatnonzero(gap), np.empty(len(y))
    mean = last = 0.0
    for t in times:
        mean += gain[t] * (y[t] - mean - decay[t] * (last - mean))
        level[t], last = mean, y[t]
    level[times[-1]] += np.sqrt(variance[times[-1]]) * normal[times[-1]]
    for i in range(len(times) - 1, 0, -1):
        t, s, rho = times[i], times[i - 1], decay[times[i]]
        by_step = 1 / (scales[0] ** 2 * level_spread[t])
        by_noise = rho / (scales[1] ** 2 * (1 - rho * rho) * noise_spread[t])
        precision = 1 / variance[s] + by_step + rho * by_noise
        total = level[s] / variance[s] + by_step * level[t] + by_noise * (rho * y[s] - y[t] + level[t])
        level[s] = total / precision + normal[s] / np.sqrt(precision)
        for u in range(t - 1, s, -1):  # Across a gap the level is a Brownian bridge.
            share = (u - s) / (u + 1 - s)
            sd = scales[0] * np.sqrt(share * noise_spread[u])
            level[u] = level[s] + share * (level[u + 1] - level[s]) + sd * normal[u]
    for u in range(times[0] - 1, -1, -1):
        level[u] = level[u + 1] + scales[0] * np.sqrt(noise_spread[u]) * normal[u]
    for u in range(times[-1] + 1, len(y)):
        level[u] = level[u - 1] + scales[0] * np.sqrt(noise_spread[u]) * normal[u]
    return level
