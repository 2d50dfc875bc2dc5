"""The fast method: Metropolis sampling of the few scales, with everything else integrated out.

The scales are sampled as the standard normals that `Priors.scales` maps onto them. There the posterior is near
normal, and its tails are no heavier than a normal's, so independent proposals from a fitted t distribution mix well.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from kikime.ad_effect.model import history, kalman
from kikime.ad_effect.model.design import Model, Priors
from kikime.core.checks import LEAST_ESS, MOST_RHAT, mixing
from kikime.core.compiled import kernel
from kikime.core.posterior import CHAINS

_DEGREES = 4
_WARM_UP = 80  # Draws for each chain in each round of fitting the proposal.
_MOST_EXTENSIONS = 6


@dataclass(frozen=True)
class Proposal:
    """A t distribution for each block of scales. `cov` is zero between blocks."""

    mean: np.ndarray
    cov: np.ndarray
    block: np.ndarray

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Independent draws, shaped (draw, scale)."""
        stretch = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (count, self.block.max() + 1)))[:, self.block]
        return self.mean + stretch * (rng.standard_normal((count, len(self.mean))) @ np.linalg.cholesky(self.cov).T)

    def log_weight(self, normal: np.ndarray) -> np.ndarray:
        """The log of prior over proposal, up to a constant, shaped (draw, block)."""
        member = self.block[:, None] == np.arange(self.block.max() + 1)
        distance = (np.linalg.solve(np.linalg.cholesky(self.cov), (normal - self.mean).T).T ** 2) @ member
        return (_DEGREES + member.sum(axis=0)) / 2 * np.log1p(distance / _DEGREES) - normal**2 @ member / 2

    def refitted(self, normal: np.ndarray) -> "Proposal":
        """Move most of the way to these draws' mean and covariance."""
        cov = np.cov(normal.T) * (self.block[:, None] == self.block)
        return Proposal(0.2 * self.mean + 0.8 * normal.mean(axis=0), 0.2 * self.cov + 0.8 * cov, self.block)


def laplace(model: Model) -> Proposal:
    """A first proposal, from the posterior's mode and curvature. Each campaign after the first is its own block.

    The Hessian takes one evaluation for each entry inside a block, where `scipy.differentiate` takes hundreds.
    """
    columns, priors = model.columns, model.priors
    size = int(priors.free.sum())
    step = np.eye(size)

    def cost(points: np.ndarray) -> np.ndarray:
        likelihood = [kalman.collapse(model.system, scales, columns)[0] for scales in priors.scales(points)]
        return np.minimum((points**2).sum(axis=1) / 2 - likelihood, 1e12)

    # With T periods the noise is pinned to about 1 / sqrt(T), and the search is far quicker for knowing it.
    guess = np.ones(size)
    guess[:2] = np.minimum(1, np.array([0.7, 3]) / np.sqrt(len(columns)))

    def cost_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        costs = cost(guess * np.vstack([point, point + 1e-3 * step]))
        return costs[0], (costs[1:] - costs[0]) / 1e-3

    start = np.concatenate([[-0.4, -0.8], np.full(size - 2, -0.5)]) / guess
    bounds = np.column_stack([-5 / guess, 5 / guess])
    found = optimize.minimize(cost_and_slope, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 0.1})
    mode, step = guess * found.x, 0.3 * guess * step

    block = np.maximum(np.flatnonzero(priors.free) - 2, 0) // 3
    block = np.unique(block, return_inverse=True)[1]
    up, down = cost(mode + step) - found.fun, cost(mode - step) - found.fun
    curvature = np.diag(up + down)
    i, j = np.nonzero(np.tril(block[:, None] == block, -1))
    curvature[i, j] = curvature[j, i] = cost(mode + step[i] + step[j]) - found.fun - up[i] - up[j]
    curvature /= np.outer(np.diag(step), np.diag(step))
    # The prior alone has a curvature of 1, so anything much flatter is an artefact.
    sharpness, axes = np.linalg.eigh(curvature)
    return Proposal(mode, (axes / np.maximum(sharpness, 0.7)) @ axes.T * (block[:, None] == block), block)


def sample(model: Model, *, draws: int, harder: bool, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the scales and of the coefficients, each shaped (chain, draw, ...).

    The chains run on until `draws` evenly spaced ones have mixed, since each draw that is kept needs its states too.
    """
    proposal, priors = laplace(model), model.priors
    likelihood = history.tabulate(model.system, model.columns, priors.scales(proposal.mean[None])[0])
    normal, length = np.tile(proposal.mean, (CHAINS, 1, 1)), draws // CHAINS

    def run(steps: int) -> tuple[np.ndarray, np.ndarray]:
        chains = [_chain(priors, likelihood, proposal, start, steps, rng) for start in normal[:, -1]]
        return np.stack([chain[0] for chain in chains]), np.stack([chain[1] for chain in chains])

    for steps in [_WARM_UP] + [3 * _WARM_UP] * (3 * harder):
        normal, _ = run(steps)
        proposal = proposal.refitted(np.concatenate(normal))
    normal, coefficients = run(length)
    for extensions_left in reversed(range(_MOST_EXTENSIONS)):
        kept = np.linspace(0, normal.shape[1] - 1, length).round().astype(int)
        scales = np.stack([priors.scales(chain) for chain in normal[:, kept]])
        rhat, *ess = mixing(np.moveaxis(scales[..., priors.free], -1, 0))
        if (rhat < MOST_RHAT and min(ess) > LEAST_ESS) or not extensions_left:
            break
        proposal = proposal.refitted(np.concatenate(normal))
        more = run(normal.shape[1] // 2)
        normal, coefficients = np.hstack([normal, more[0]]), np.hstack([coefficients, more[1]])
    return scales, coefficients[:, kept]


def _chain(
    priors: Priors,
    likelihood: history.Likelihood,
    proposal: Proposal,
    start: np.ndarray,
    length: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    offers = np.vstack([start, proposal.draw(length, rng)])
    block = np.zeros(len(priors.free), np.int64)
    block[priors.free] = proposal.block
    weight = proposal.log_weight(offers)
    taken, coefficients = _metropolis(likelihood, priors.scales(offers), weight, block, rng)
    return np.take_along_axis(offers, taken[:, proposal.block], axis=0), coefficients


@kernel
def _metropolis(
    likelihood: history.Likelihood,
    offers: np.ndarray,
    log_weight: np.ndarray,
    block: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Start at the first offer and consider the rest in turn. Returns which offer each block holds after each."""
    length, blocks, width = len(offers) - 1, log_weight.shape[1], likelihood.columns.shape[1] - 1
    held, scales = np.zeros(blocks, np.int64), offers[0].copy()
    fit, factor = history.collapse(likelihood, scales)
    taken, coefficients = np.empty((length, blocks), np.int64), np.empty((length, width))
    for d in range(length):
        for b in range(blocks):
            offer = np.where(block == b, offers[d + 1], scales)
            new_fit, new_factor = history.collapse(likelihood, offer)
            if np.log(rng.random()) < new_fit - fit + log_weight[d + 1, b] - log_weight[held[b], b]:
                held[b], scales, fit, factor = d + 1, offer, new_fit, new_factor
            taken[d, b] = held[b]
        for i in range(width - 1, -1, -1):
            value = factor[width, i] + rng.standard_normal()
            for j in range(i + 1, width):
                value -= factor[j, i] * coefficients[d, j]
            coefficients[d, i] = value / factor[i, i]
    return taken, coefficients
