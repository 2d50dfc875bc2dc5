"""Posterior draws of every effect, in one form for both methods."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kikime.bounce_rate.inference import scales
from kikime.bounce_rate.inference.variational import Approximation
from kikime.bounce_rate.model.design import Model
from kikime.bounce_rate.model.gaussian import condition, deviations_given
from kikime.core.frozen import Frozen

_DEVIATION_VALUES = 4_000_000
_SCALE_POINTS = 32


@dataclass(frozen=True)
class Draws(Frozen):
    """`coefficients` (draw, 1 + column) are in the user's units, and `scales` is (draw, group).

    There can be a million deviations, so they are kept for every `thin`-th draw only, as (level, draw).
    """

    coefficients: np.ndarray
    scales: np.ndarray
    deviations: dict[str, np.ndarray]
    thin: int


def thinning(model: Model, draws: int) -> int:
    """Keep about 1,000 draws of the deviations, or as few as 100 where there are very many levels."""
    return max(1, draws // int(np.clip(_DEVIATION_VALUES // max(sum(model.sizes), 1), 100, 1000)))


def collect(model: Model, dense: np.ndarray, sds: np.ndarray, main: np.ndarray, nested: np.ndarray, thin: int) -> Draws:
    """Name the pieces. `dense` has every draw, and the two blocks have the thinned ones."""
    found = {group: dense[part, ::thin] for group, part in model.dense_slices.items()}
    if model.main_group is not None:
        found[model.main_group] = main
    if model.nested_group is not None:
        found[model.nested_group] = nested[model.nested_position]
    deviations = {name: np.ascontiguousarray(found[at], dtype=np.float32) for at, name in enumerate(model.groups)}
    return Draws(model.in_user_units(dense[: model.design.fixed.shape[1]].T), sds, deviations, thin)


def from_approximation(model: Model, fit: Approximation, count: int, rng: np.random.Generator) -> Draws:
    """Draw the sds, then the effects from the Gaussian at the nearest of a few representative sds."""
    groups, thin = len(model.groups), thinning(model, count)
    normal = latin_hypercube((count, groups), rng)
    # Sds that are known to within a few per cent hardly change the Gaussian.
    points = latin_hypercube(
        (_SCALE_POINTS if fit.laplace.sd.max(initial=0) > 0.1 else _SCALE_POINTS // 4, groups), rng
    )
    nearest = ((normal[:, None] - points) ** 2).sum(axis=2).argmin(axis=1)
    sds = scales.draw(scales.log_density(model, fit.sums), fit.laplace, normal, fit.inflation)
    dense, kept = np.empty((model.dense_size, count)), np.arange(0, count, thin)
    main, nested = (np.empty((len(block.starts) - 1, len(kept)), np.float32) for block in (model.main, model.nested))
    for point in np.unique(nearest):
        mine, mine_kept = nearest == point, nearest[kept] == point
        gaussian = condition(model, fit.sums, np.sqrt(np.mean(sds[mine] ** 2, axis=0)))
        dense[:, mine] = gaussian.draw_dense(rng.standard_normal((model.dense_size, mine.sum())))
        main_noise, nested_noise = (
            0 if group is None else rng.standard_normal((model.sizes[group], mine_kept.sum()), np.float32)
            for group in (model.main_group, model.nested_group)
        )
        variances = gaussian.main_variance[:, None], gaussian.nested_variance[:, None]
        blocks = deviations_given(gaussian, dense[:, kept[mine_kept]], variances, (main_noise, nested_noise))
        main[:, mine_kept] = blocks[0]
        if model.nested_group is not None:
            nested[:, mine_kept] = blocks[1]
    return collect(model, dense, sds, main, nested, thin)


def latin_hypercube(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube of standard normals, at the strata's midpoints.

    `scipy.stats.qmc` has the same, but importing `scipy.stats` takes several times as long as a usual fit.
    """
    quantiles = special.ndtri((np.arange(shape[0]) + 0.5) / shape[0])
    return rng.permuted(np.tile(quantiles[:, None], shape[1]), axis=0)
