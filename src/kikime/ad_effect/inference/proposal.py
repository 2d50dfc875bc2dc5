"""A proposal distribution for one block of parameters, and how it learns the posterior's shape."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

_DEGREES = 12
_SCORES = np.linspace(-2, 2, 9)
_FAR = 1e3
_WIDE = 0.08
_EXACT = 300.0


@dataclass(frozen=True)
class Nearby:
    """Draws around each chain's `centre`, which was itself drawn around its state, in the same way.

    By that symmetry any number of them can be considered in turn, on the posterior alone.
    """

    centre: np.ndarray
    cholesky: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Shaped (draw, parameter), chain after chain."""
        centres = np.repeat(self.centre, count // len(self.centre), axis=0)
        return centres + rng.standard_normal(centres.shape) @ self.cholesky.T

    def log_weight(self, normal: np.ndarray) -> np.ndarray:
        """The log prior."""
        return -np.sum(normal**2, axis=1) / 2


@dataclass(frozen=True)
class Proposal:
    """A t distribution with this `correlation`, bent so that each parameter has these `quantiles` (score, parameter).

    Bending follows skew, and the flat part and the second mode that an after-effect has. Unless the posterior is known
    to be Gaussian, some draws are far more spread out, so that a chain finds and leaves what the fit has missed.
    `worth` is about how many independent draws the fit rests on.
    """

    quantiles: np.ndarray
    correlation: np.ndarray
    worth: float = 0.0

    @classmethod
    def gaussian(cls, mean: np.ndarray, cov: np.ndarray, worth: float = 0.0) -> "Proposal":
        """One that is not bent."""
        sd = np.sqrt(np.diag(cov))
        return cls(mean + np.outer(_SCORES, sd), cov / np.outer(sd, sd), worth)

    @property
    def is_exact(self) -> bool:
        """Whether the posterior was found to be Gaussian."""
        return self.worth >= _EXACT

    @cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        """Scores and quantiles, run on in straight lines far into both tails."""
        ends, slopes = self.quantiles[[0, -1]], np.diff(self.quantiles, axis=0) / np.diff(_SCORES)[0]
        beyond = ends + [[-_FAR], [_FAR]] * np.maximum(slopes[[0, -1]], self._sd)
        scores = np.concatenate([[_SCORES[0] - _FAR], _SCORES, [_SCORES[-1] + _FAR]])
        return scores, np.vstack([beyond[0], self.quantiles, beyond[1]])

    @property
    def _sd(self) -> np.ndarray:
        return (self.quantiles[-1] - self.quantiles[0]) / np.ptp(_SCORES)

    @property
    def _wide(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The share of spread-out draws, and their mean and sd."""
        share = 0.02 if self.is_exact else _WIDE
        return share, self.quantiles[len(_SCORES) // 2], np.minimum(4 * self._sd, np.maximum(self._sd, 1))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, shaped (draw, parameter)."""
        (scores, knots), (share, mean, sd) = self._knots, self._wide
        normal, stretch = rng.standard_normal((count, len(mean))), np.sqrt(_DEGREES / rng.chisquare(_DEGREES, count))
        straight = stretch * (np.linalg.cholesky(self.correlation) @ normal.T)
        bent = np.column_stack([np.interp(each, scores, own) for each, own in zip(straight, knots.T, strict=True)])
        return np.where(rng.random((count, 1)) < share, mean + sd * normal, bent)

    def log_weight(self, normal: np.ndarray) -> np.ndarray:
        """The log of prior over proposal density. `scipy.stats` would take longer over it than the sweeps do."""
        (scores, knots), (share, mean, sd), size = self._knots, self._wide, normal.shape[1]
        piece = (normal[:, None] > knots[1:-1]).sum(axis=1)
        slope = (np.diff(knots, axis=0) / np.diff(scores)[:, None])[piece, np.arange(size)]
        straight = scores[piece] + (normal - knots[piece, np.arange(size)]) / slope
        whitening = np.linalg.inv(np.linalg.cholesky(self.correlation))
        distance = np.sum((straight @ whitening.T) ** 2, axis=1)
        # Every density here leaves out the normal's constant.
        constant = math.lgamma((_DEGREES + size) / 2) - math.lgamma(_DEGREES / 2) - size / 2 * math.log(_DEGREES / 2)
        log_bent = constant - (_DEGREES + size) / 2 * np.log1p(distance / _DEGREES)
        log_bent += np.log(np.diag(whitening) / slope).sum(axis=1)
        log_wide = -np.sum(((normal - mean) / sd) ** 2 / 2 + np.log(sd), axis=1)
        return -np.sum(normal**2, axis=1) / 2 - np.logaddexp(log_bent + math.log1p(-share), log_wide + math.log(share))

    def near(self, states: np.ndarray, rng: np.random.Generator) -> Nearby:
        """Proposals up to one posterior sd from each state. A chain that is stuck in a narrow mode needs short ones."""
        cholesky = rng.uniform(0.25, 0.8) * self._sd[:, None] * np.linalg.cholesky(self.correlation)
        return Nearby(Nearby(states, cholesky).draw(len(states), rng), cholesky)

    def refitted(self, normal: np.ndarray, acceptance: float) -> "Proposal":
        """Pool it with the draws of chains that moved in this share of their sweeps."""
        own, theirs = self.worth if acceptance > 0.7 else 10.0, len(np.unique(normal[:, 0])) / 2
        share = min(theirs / (theirs + max(own, 10.0)), 0.9)
        quantiles = np.quantile(normal, special.ndtr(_SCORES), axis=0)
        # Few draws show a mean and a spread, but no shape.
        straight = normal.mean(axis=0) + np.outer(_SCORES, normal.std(axis=0))
        quantiles += (straight - quantiles) * 50 / (50 + theirs)
        correlation = np.corrcoef(normal.T) if theirs > 2 else self.correlation
        return Proposal(
            self.quantiles + share * (quantiles - self.quantiles),
            self.correlation + share * (correlation - self.correlation),
            own,
        )

    def searched(self, normal: np.ndarray, log_ratios: np.ndarray) -> tuple["Proposal", np.ndarray]:
        """Move towards the posterior, given the log of posterior over proposal density at some draws from this one.

        Also returns those draws' weights. The result has a `worth` once it is near.
        """
        weights, is_near = _tempered(log_ratios, least=len(normal) / 5)
        log_density = log_ratios - self.log_weight(normal) - np.sum(normal**2, axis=1) / 2
        if (gaussian := _gaussian(normal, log_density)) is not None:
            return Proposal.gaussian(*gaussian, _EXACT), weights
        cov = 0.1 * self.correlation * np.outer(self._sd, self._sd) + 0.9 * np.cov(normal.T, aweights=weights, ddof=0)
        return Proposal.gaussian(weights @ normal, cov, 10.0 * is_near), weights


def _gaussian(normal: np.ndarray, log_density: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean and covariance of a log density that is quadratic at the best of these points, and near them."""
    best = np.argsort(-np.nan_to_num(log_density, nan=-np.inf))[: len(normal) * 3 // 5]
    centre, spread = normal[best].mean(axis=0), normal[best].std(axis=0)
    x, (i, j) = (normal[best] - centre) / spread, np.triu_indices(normal.shape[1])
    design = np.column_stack([np.ones(len(x)), x, x[:, i] * x[:, j]])
    if not np.isfinite(log_density[best]).all():
        return None
    fit = np.linalg.lstsq(design, log_density[best])[0]
    precision = np.zeros((len(centre), len(centre)))
    precision[i, j] = -fit[1 + len(centre) :]
    precision += precision.T
    misfit = np.std(log_density[best] - design @ fit)
    if misfit > 0.06 or np.linalg.eigvalsh(precision).min() < 0.05:
        return None
    cov = np.linalg.inv(precision)
    mode = cov @ fit[1 : 1 + len(centre)]
    return None if np.abs(mode).max() > 2 else (centre + spread * mode, cov * np.outer(spread, spread))


def _tempered(log_weights: np.ndarray, least: float) -> tuple[np.ndarray, bool]:
    """Importance weights, flattened until they are worth `least` equal ones, and whether they already were."""
    log_weights = np.nan_to_num(log_weights, nan=-1e300).clip(-1e300)
    log_weights = (log_weights - log_weights.max()).clip(-1e9)

    def surplus(log_power: float) -> float:
        weights = np.exp(np.exp(log_power) * log_weights)
        return weights.sum() ** 2 / (weights @ weights) - least

    is_enough = surplus(0) >= 0
    weights = np.exp(log_weights * (1 if is_enough else np.exp(optimize.brentq(surplus, -30, 0, xtol=0.1))))
    return weights / weights.sum(), is_enough
