"""Filter a long campaign-free history once, and not at each of thousands of draws.

Before the first campaign, the filter depends on the scales only through the ratio of the level's variance to the
noise's, and a common factor. So its tally is tabulated over that ratio, and interpolated.
"""

from typing import NamedTuple

import numpy as np

from kikime.ad_effect.model import kalman
from kikime.ad_effect.model.kalman import LOG_PRECISION, MEAN, SD_LEVEL, SD_NOISE, VARIANCE, System
from kikime.core.compiled import kernel

_SHORTEST = 150
_NODES, _STEP = 64, 0.125  # In the log of the ratio. The log-likelihood is then good to about 0.001.


class Likelihood(NamedTuple):
    """The whole series; its recent part; and the tallies of the rest at unit noise, from the log ratio `lowest` up."""

    whole: System
    columns: np.ndarray
    recent: System
    tallies: np.ndarray
    lowest: float
    seen_before: int


def tabulate(system: System, columns: np.ndarray, near: np.ndarray) -> Likelihood:
    """Tabulate around the scales `near`. A short history gets no table."""
    seen = np.flatnonzero(system.observed[: np.argmax(system.live_count > 1)])
    width = columns.shape[1]
    if len(seen) < _SHORTEST:
        return Likelihood(system, columns, system, np.zeros((0, width + 3, width)), 0.0, 0)
    split = seen[-1] + 1
    earlier = System._make([*(part[:split] for part in system[:-1]), 0.0])
    recent = System._make([*(part[split:] for part in system[:-1]), system.noise_floor])
    lowest = _log_ratio(system, near) - _STEP * _NODES / 2
    scales = np.ones((_NODES, len(near)))
    scales[:, SD_LEVEL] = np.exp((lowest + _STEP * np.arange(_NODES)) / 2)
    tallies = np.array([kalman.sift(earlier, node, columns[:split], np.zeros((width + 3, width))) for node in scales])
    return Likelihood(system, columns, recent, tallies, lowest, len(seen))


@kernel
def _log_ratio(system: System, scales: np.ndarray) -> float:
    return np.log(scales[SD_LEVEL] ** 2 / (scales[SD_NOISE] ** 2 + system.noise_floor**2))


@kernel
def collapse(likelihood: Likelihood, scales: np.ndarray) -> tuple[float, np.ndarray]:
    """`kalman.collapse`, by cubic interpolation where the table reaches, and in full where it does not."""
    whole, columns, recent, tallies, lowest, seen_before = likelihood
    place = (_log_ratio(whole, scales) - lowest) / _STEP
    if not 1 <= place < len(tallies) - 2:
        return kalman.collapse(whole, scales, columns)
    node, x = int(place), place % 1
    tally = (x + 1) * x / 6 * ((x - 1) * tallies[node + 2] - 3 * (x - 2) * tallies[node + 1])
    tally += (x - 1) * (x - 2) / 6 * (3 * (x + 1) * tallies[node] - x * tallies[node - 1])
    noise = scales[SD_NOISE] ** 2 + whole.noise_floor**2
    tally[:MEAN] /= noise
    tally[VARIANCE, 0] *= noise
    tally[LOG_PRECISION, 0] -= seen_before * np.log(noise)
    return kalman.conclude(kalman.sift(recent, scales, columns[len(columns) - len(recent.observed) :], tally))
