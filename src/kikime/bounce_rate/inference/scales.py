"""The posterior of the groups' sds, with all effects integrated out. It is handled on the log scale."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import interpolate, special

from kikime.bounce_rate.model.design import SCALE_PRIOR, Model
from kikime.bounce_rate.model.gaussian import CrossProducts, condition

type Density = Callable[[np.ndarray], float]

_STEP = 0.02


@dataclass(frozen=True)
class Laplace:
    """The mode of the log sds, and the covariance that the curvature there implies."""

    mode: np.ndarray
    cov: np.ndarray

    @property
    def sd(self) -> np.ndarray:
        """Each log sd's own uncertainty."""
        return np.sqrt(np.diag(self.cov))


def log_density(model: Model, sums: CrossProducts) -> Density:
    """The log sds' posterior, up to a constant."""

    def density(logs: np.ndarray) -> float:
        scales = np.exp(logs)
        return condition(model, sums, scales).log_evidence + np.sum(logs - (scales / SCALE_PRIOR) ** 2 / 2)

    return density


def newton_step(density: Density, start: np.ndarray) -> Laplace:
    """One Newton step towards the mode, by finite differences.

    The density changes after every step, as the sites are refitted, so running an optimiser to its end would be waste.
    This takes ten evaluations for three groups, and gives the covariance too.
    """
    if not len(start):
        return Laplace(start, np.zeros((0, 0)))
    steps, here = _STEP * np.eye(len(start)), density(start)
    up, down = (np.array([density(start + sign * step) - here for step in steps]) for sign in (1, -1))
    hessian = np.diag(-up - down)
    for i, j in combinations(range(len(start)), 2):
        hessian[i, j] = hessian[j, i] = up[i] + up[j] + here - density(start + steps[i] + steps[j])
    eigenvalues, eigenvectors = np.linalg.eigh(hessian / _STEP**2)
    cov = (eigenvectors / np.maximum(np.abs(eigenvalues), 1)) @ eigenvectors.T
    move = cov @ (up - down) / (2 * _STEP)
    return Laplace(start + move / max(1, np.abs(move).max() / 0.6), cov)


def draw(density: Density, laplace: Laplace, normal: np.ndarray, inflation: np.ndarray) -> np.ndarray:
    """Map standard normals, shaped (draw, group), to sds.

    Each sd's marginal is traced along the ridge through the mode, which keeps the long tail of an sd near zero. The
    marginals are then tied together with the correlations at the mode.
    """
    if not len(laplace.mode):
        return normal
    tied = normal @ np.linalg.cholesky(laplace.cov / np.outer(laplace.sd, laplace.sd)).T
    knots, grid = np.array([-8, -5, -3, -1.5, 0, 1.2, 2.5, 4.5]), np.linspace(-8, 4.5, 500)
    for group, sd in enumerate(laplace.sd):
        if sd < 0.05:  # Known this well, a log sd is as good as normal.
            continue
        # The other sds follow only near the mode, since an sd that is already small has no more to hand over.
        ridge = np.outer(knots.clip(-2, 2), laplace.cov[group] / sd)
        ridge[:, group] = knots * sd
        heights = np.array([density((laplace.mode + move).clip(-20, 4)) for move in ridge])
        # The signed root of the drop is a straight line for a normal, and so is easy to interpolate.
        depth = interpolate.PchipInterpolator(knots, np.sign(knots) * np.sqrt((heights[4] - heights).clip(0)))(grid)
        mass = np.exp(-(depth**2))
        tied[:, group] = np.interp(special.ndtr(tied[:, group]), (mass.cumsum() - mass / 2) / mass.sum(), grid)
    return np.exp(laplace.mode + inflation * laplace.sd * tied)
