"""The Kalman filter and simulation smoother, in Numba. stan/ad_effect.stan holds the same filter.

The states are the level and, for each campaign, `added`, `walk` and `burst`. All start at zero. In each period:

    state = keep * state + shock
    added += (1 - carry) * exposure * (walk + burst)
    sales = level + sum(added) + regressors @ coefficients + noise

A campaign's states are live only from its first period until they stop mattering, so most periods cost no more than
a local level does.
"""

from typing import NamedTuple

import numpy as np

from kikime.core.compiled import kernel

LEVEL, ADDED, WALK, BURST = 0, 1, 2, 3  # Campaign c's states are at 3c + ADDED, 3c + WALK and 3c + BURST.
SD_NOISE, SD_LEVEL = 0, 1
SD_EFFECT, BURST_TIME, CARRY = 2, 3, 4  # Campaign c's scales are at 3c + each of these.
# A tally's last rows: the level's mean for each column, its variance if the last period was seen with no campaign
# live, and the sum of log(precision / 2 pi).
MEAN, VARIANCE, LOG_PRECISION = -3, -2, -1
_CHUNK = 256


class System(NamedTuple):
    """The model's fixed structure."""

    observed: np.ndarray  # (period,)
    spread: np.ndarray  # (period,) multiplies the variance of the noise and of the level's step
    exposure: np.ndarray  # (period, campaign)
    fresh_sd: np.ndarray  # (period, state): above zero where a state starts afresh, with this sd
    live: np.ndarray  # (period, state): the states in play, first in each row
    live_count: np.ndarray  # (period,)
    noise_floor: float  # keeps the likelihood finite for data with no noise at all


class Motion(NamedTuple):
    """The model's equations at given scales. The (period, state) arrays are filled for live states only."""

    keep: np.ndarray
    shock_variance: np.ndarray
    inflow: np.ndarray  # (1 - carry) * exposure for an `added` state, and zero for the others
    noise_variance: np.ndarray  # (period,)
    in_sales: np.ndarray  # (state,)


@kernel
def _motion(system: System, scales: np.ndarray) -> Motion:
    live, live_count, fresh_sd, exposure = system.live, system.live_count, system.fresh_sd, system.exposure
    periods, states = live.shape
    usual_keep, usual_variance, in_sales = np.ones(states), np.zeros(states), np.zeros(states, np.bool_)
    in_sales[LEVEL] = True
    for base in range(0, states - 1, 3):
        in_sales[base + ADDED] = True
        usual_keep[base + ADDED] = scales[base + CARRY]
        usual_variance[base + WALK] = scales[base + SD_EFFECT] ** 2
        usual_keep[base + BURST] = np.exp(-1 / max(scales[base + BURST_TIME], 1e-9))
    keep, shock, inflow = np.empty(live.shape), np.empty(live.shape), np.empty(live.shape)
    noise, spread, usual_noise = np.empty(periods), system.spread, scales[SD_NOISE] ** 2 + system.noise_floor**2
    for t in range(periods):
        noise[t] = usual_noise * spread[t]
        shock[t, LEVEL] = scales[SD_LEVEL] ** 2 * spread[t]
        for a in range(1, live_count[t]):
            i = live[t, a]
            keep[t, i], shock[t, i], inflow[t, i] = usual_keep[i], usual_variance[i], 0.0
            if fresh_sd[t, i] > 0:
                keep[t, i], shock[t, i] = 0.0, fresh_sd[t, i] ** 2
            if in_sales[i]:
                inflow[t, i] = (1 - usual_keep[i]) * exposure[t, i // 3]
    # The first level's vague prior scales with the two variances, which `history` relies on.
    shock[0, LEVEL] += fresh_sd[0, LEVEL] ** 2 * (usual_noise + scales[SD_LEVEL] ** 2)
    return Motion(keep, shock, inflow, noise, in_sales)


@kernel
def _gains(system: System, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """The half of the filter that needs no sales: each period's gain and forecast precision (zero in a gap)."""
    live, live_count, observed = system.live, system.live_count, system.observed
    keep, shock, inflow, noise, in_sales = motion
    periods, states = live.shape
    gain, precision = np.empty(live.shape), np.empty(periods)
    cov, link, kept = np.zeros((states, states)), np.zeros(states), np.ones(states)
    settled, settled_precision = -1.0, 0.0
    for t in range(periods):
        n = live_count[t]
        if n == 1 and observed[t]:
            ahead = cov[LEVEL, LEVEL] + shock[t, LEVEL]
            # The level's variance soon settles, and then there is no need to wait for a division.
            if abs(ahead - settled) > 1e-13 * ahead or noise[t] != noise[t - 1]:
                settled, settled_precision = ahead, 1 / (ahead + noise[t])
            precision[t], gain[t, LEVEL] = settled_precision, settled * settled_precision
            cov[LEVEL, LEVEL] = settled * settled_precision * noise[t]
            continue
        settled = -1.0
        cov[LEVEL, LEVEL] += shock[t, LEVEL]
        # Inner loops run over all states, to be vectorised. An idle state's entries are zero or never read again.
        for a in range(1, n):
            kept[live[t, a]] = keep[t, live[t, a]]
        for a in range(n):
            i = live[t, a]
            own = kept[i]
            for j in range(states):
                cov[i, j] *= own * kept[j]
        for a in range(1, n):
            cov[live[t, a], live[t, a]] += shock[t, live[t, a]]
        for a in range(1, n):
            i = live[t, a]
            if inflow[t, i] > 0:  # Then i is an `added` state, and its walk and burst come next.
                for j in range(states):
                    cov[i, j] += inflow[t, i] * (cov[i + 1, j] + cov[i + 2, j])
                for b in range(n):
                    j = live[t, b]
                    cov[j, i] += inflow[t, i] * (cov[j, i + 1] + cov[j, i + 2])
        for j in range(states):
            link[j] = cov[LEVEL, j]  # Each state's covariance with sales.
        for a in range(1, n):
            if in_sales[live[t, a]]:
                for j in range(states):
                    link[j] += cov[live[t, a], j]
        variance = noise[t]
        for a in range(n):
            variance += link[live[t, a]] * in_sales[live[t, a]]
        precision[t] = observed[t] / variance
        for a in range(n):
            i = live[t, a]
            own = gain[t, i] = link[i] * precision[t]
            for j in range(states):
                cov[i, j] -= own * link[j]
    return gain, precision


@kernel
def _whiten(
    system: System,
    motion: Motion,
    gains: tuple[np.ndarray, np.ndarray],
    columns: np.ndarray,
    start: int,
    mean: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` with each column's standardised forecast errors from period `start` on, moving the states' `mean`."""
    live, live_count, width = system.live, system.live_count, columns.shape[1]
    keep, _, inflow, _, in_sales = motion
    gain, precision = gains
    for row in range(len(out)):
        t = start + row
        n, weight, level_gain = live_count[t], np.sqrt(precision[t]), gain[t, LEVEL]
        if n == 1:
            for k in range(width):
                error = columns[t, k] - mean[LEVEL, k]
                out[row, k] = error * weight
                mean[LEVEL, k] += level_gain * error
            continue
        for k in range(width):
            out[row, k] = columns[t, k] - mean[LEVEL, k]
        for a in range(n - 1, 0, -1):  # Backwards, so that a walk and a burst move before they flow in.
            i = live[t, a]
            for k in range(width):
                mean[i, k] *= keep[t, i]
            if in_sales[i]:
                for k in range(width):
                    mean[i, k] += inflow[t, i] * (mean[i + 1, k] + mean[i + 2, k])
                    out[row, k] -= mean[i, k]
        for a in range(n):
            i = live[t, a]
            for k in range(width):
                mean[i, k] += gain[t, i] * out[row, k]
        for k in range(width):
            out[row, k] *= weight


@kernel
def _errors(system: System, motion: Motion, gains: tuple[np.ndarray, np.ndarray], series: np.ndarray) -> np.ndarray:
    errors = np.empty((len(series), 1))
    _whiten(system, motion, gains, series.reshape(-1, 1), 0, np.zeros((len(motion.in_sales), 1)), errors)
    return errors.ravel()


@kernel
def forecast_errors(system: System, scales: np.ndarray, series: np.ndarray) -> np.ndarray:
    """A series' one-step forecast errors, each over its sd. They are zero in a gap."""
    motion = _motion(system, scales)
    return _errors(system, motion, _gains(system, motion), series)


@kernel
def sift(system: System, scales: np.ndarray, columns: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Filter all the columns at once, going on from the tally of any earlier periods, and return the new tally.

    A tally's rows are the Gram matrix of the standardised forecast errors, and then MEAN, VARIANCE and LOG_PRECISION.
    """
    periods, width = columns.shape
    motion, tally = _motion(system, scales), before.copy()
    motion.shock_variance[0, LEVEL] += before[VARIANCE, 0]
    gains = _gains(system, motion)
    mean, chunk = np.zeros((len(motion.in_sales), width)), np.empty((min(_CHUNK, periods), width))
    mean[LEVEL] = before[MEAN]
    for start in range(0, periods, _CHUNK):
        errors = chunk[: min(_CHUNK, periods - start)]
        _whiten(system, motion, gains, columns, start, mean, errors)
        _add_products(errors, tally)
    tally[MEAN], tally[VARIANCE, 0] = mean[LEVEL], gains[0][-1, LEVEL] * motion.noise_variance[-1]
    product = 1.0  # One log for many periods, as it would otherwise be the dearest step.
    for precision in gains[1]:
        if precision != 0:
            product *= precision / (2 * np.pi)
        if not 1e-200 < product < 1e200:
            tally[LOG_PRECISION, 0] += np.log(product)
            product = 1.0
    tally[LOG_PRECISION, 0] += np.log(product)
    return tally


@kernel
def conclude(tally: np.ndarray) -> tuple[float, np.ndarray]:
    """What the filter leaves is a ridge regression. Returns its log-likelihood and its Cholesky factor."""
    factor = _cholesky(tally[:MEAN] + np.eye(tally.shape[1]))
    log_likelihood = (tally[LOG_PRECISION, 0] - (factor[-1, -1] ** 2 - 1)) / 2
    for k in range(len(factor) - 1):
        log_likelihood -= np.log(factor[k, k])
    return (log_likelihood if np.isfinite(log_likelihood) else -np.inf), factor


@kernel
def collapse(system: System, scales: np.ndarray, columns: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood with the states and the coefficients integrated out, and a Cholesky factor.

    `columns` holds the regressors, scaled so that their coefficients have standard normal priors, and then the sales.
    With L the factor's block for the regressors and b its last row, the coefficients are normal with mean
    solve(L', b) and precision L L'.
    """
    width = columns.shape[1]
    return conclude(sift(system, scales, columns, np.zeros((width + 3, width))))


@kernel
def _add_products(errors: np.ndarray, gram: np.ndarray) -> None:
    """Add errors' errors to the lower triangle of `gram`, two rows by two. It halves the time of a BLAS product."""
    rows, width = errors.shape
    flipped = np.empty((width, rows))
    for k in range(width):
        for row in range(rows):
            flipped[k, row] = errors[row, k]
    for i in range(width - 1, -1, -2):
        h = max(i - 1, 0)
        for j in range(i, -1, -2):
            g = max(j - 1, 0)
            ij = ig = hj = hg = 0.0
            for row in range(rows):
                ij += flipped[i, row] * flipped[j, row]
                ig += flipped[i, row] * flipped[g, row]
                hj += flipped[h, row] * flipped[j, row]
                hg += flipped[h, row] * flipped[g, row]
            # An odd width leaves a last tile whose corners coincide, so assign rather than add.
            sums = gram[i, j] + ij, gram[i, g] + ig, gram[h, j] + hj, gram[h, g] + hg
            gram[i, j], gram[i, g], gram[h, j], gram[h, g] = sums


@kernel
def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Gives NaN at absurd scales, which the sampler can reject, where LAPACK would raise."""
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        for i in range(j, len(matrix)):
            value = matrix[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(value) if i == j else value / factor[j, j]
    return factor


@kernel
def _run_forward(system: System, motion: Motion, shocks: np.ndarray, path: np.ndarray, sales: np.ndarray) -> None:
    """Fill `path` (state, period) with the states that these shocks give, and `sales` with their sum."""
    live, live_count = system.live, system.live_count
    keep, _, inflow, _, in_sales = motion
    level, state = 0.0, np.zeros(len(path))
    for t in range(len(sales)):
        level += shocks[t, LEVEL]
        path[LEVEL, t] = sales[t] = level
        for a in range(live_count[t] - 1, 0, -1):
            i = live[t, a]
            state[i] = keep[t, i] * state[i] + shocks[t, i]
            if in_sales[i]:
                state[i] += inflow[t, i] * (state[i + 1] + state[i + 2])
                sales[t] += state[i]
            path[i, t] = state[i]


@kernel
def _smooth_shocks(system: System, motion: Motion, series: np.ndarray, shocks: np.ndarray) -> None:
    """Add to `shocks` their expected values, given a series."""
    live, live_count = system.live, system.live_count
    keep, variance, inflow, _, in_sales = motion
    gain, precision = _gains(system, motion)
    errors = _errors(system, motion, (gain, precision), series)
    pull = np.zeros(len(in_sales))  # The gradient of later periods' log-likelihood in each state.
    for t in range(len(series) - 1, -1, -1):
        news = errors[t] * np.sqrt(precision[t])
        for a in range(live_count[t]):
            news -= gain[t, live[t, a]] * pull[live[t, a]]
        pull[LEVEL] += news
        shocks[t, LEVEL] += variance[t, LEVEL] * pull[LEVEL]
        for a in range(1, live_count[t]):
            i = live[t, a]
            if in_sales[i]:
                pull[i] += news
                pull[i + 1] += inflow[t, i] * pull[i]
                pull[i + 2] += inflow[t, i] * pull[i]
            shocks[t, i] += variance[t, i] * pull[i]
            pull[i] *= keep[t, i]


@kernel
def draw_states(system: System, scales: np.ndarray, residuals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One path of the states for each row of scales, shaped (draw, state, period).

    Durbin and Koopman's (2002) simulation smoother: simulate shocks from the model, then move them by the smoothed
    shocks of the gap between the real `residuals` (sales less regressors) and the simulated ones.
    """
    live, live_count = system.live, system.live_count
    periods, states = live.shape
    paths = np.zeros((len(scales), states, periods))
    shocks, gap = np.zeros(live.shape), np.empty(periods)
    for d in range(len(scales)):
        motion = _motion(system, scales[d])
        _, variance, _, noise_variance, _ = motion
        for t in range(periods):
            for a in range(live_count[t]):
                i = live[t, a]
                shocks[t, i] = 0.0
                if variance[t, i] > 0:
                    shocks[t, i] = np.sqrt(variance[t, i]) * rng.standard_normal()
        _run_forward(system, motion, shocks, paths[d], gap)
        for t in range(periods):
            gap[t] = residuals[d, t] - gap[t] - np.sqrt(noise_variance[t]) * rng.standard_normal()
        _smooth_shocks(system, motion, gap, shocks)
        _run_forward(system, motion, shocks, paths[d], gap)
    return paths
