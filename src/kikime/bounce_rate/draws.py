"""Posterior draws of every effect, in one form for both methods."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kikime.bounce_rate import scales
from kikime.bounce_rate.gaussian import condition, layers_given
from kikime.bounce_rate.model import Model
from kikime.bounce_rate.variational import Approximation
from kikime.core.saving import saved

_DEVIATION_VALUES = 4_000_000
_SCALE_POINTS = 32


@saved
@dataclass(frozen=True)
class Draws:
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


def collect(model: Model, rest: np.ndarray, sds: np.ndarray, outer: np.ndarray, inner: np.ndarray, thin: int) -> Draws:
    """Name the pieces. `rest` has every draw, and the two layers have the thinned ones."""
    found = {group: rest[part, ::thin] for group, part in model.rest_slices.items()}
    if model.outer_group is not None:
        found[model.outer_group] = outer
    if model.inner_group is not None:
        found[model.inner_group] = inner[model.inner_position]
    deviations = {name: np.ascontiguousarray(found[at], dtype=np.float32) for at, name in enumerate(model.groups)}
    return Draws(model.in_user_units(rest[: model.design.fixed.shape[1]].T), sds, deviations, thin)


def from_approximation(model: Model, fit: Approximation, count: int, rng: np.random.Generator) -> Draws:
    """Draw the sds, then the effects from the Gaussian at the nearest of a few representative sds."""
    groups, thin = len(model.groups), thinning(model, count)
    normal = _stratified((count, groups), rng)
    # Sds that are known to within a few per cent hardly change the Gaussian.
    points = _stratified((_SCALE_POINTS if fit.peak.sd.max(initial=0) > 0.1 else _SCALE_POINTS // 4, groups), rng)
    nearest = ((normal[:, None] - points) ** 2).sum(axis=2).argmin(axis=1)
    sds = scales.draw(scales.log_density(model, fit.sums), fit.peak, normal, fit.widening)
    rest, kept = np.empty((model.rest_size, count)), np.arange(0, count, thin)
    outer, inner = (np.empty((len(layer.starts) - 1, len(kept)), np.float32) for layer in (model.outer, model.inner))
    for point in np.unique(nearest):
        mine, mine_kept = nearest == point, nearest[kept] == point
        gaussian = condition(model, fit.sums, np.sqrt(np.mean(sds[mine] ** 2, axis=0)))
        rest[:, mine] = gaussian.draw_rest(rng.standard_normal((model.rest_size, mine.sum())))
        outer_noise, inner_noise = (
            0 if group is None else rng.standard_normal((model.sizes[group], mine_kept.sum()), np.float32)
            for group in (model.outer_group, model.inner_group)
        )
        variances = gaussian.outer_variance[:, None], gaussian.inner_variance[:, None]
        layers = layers_given(gaussian, rest[:, kept[mine_kept]], variances, (outer_noise, inner_noise))
        outer[:, mine_kept] = layers[0]
        if model.inner_group is not None:
            inner[:, mine_kept] = layers[1]
    return collect(model, rest, sds, outer, inner, thin)


def _stratified(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube of standard normals."""
    quantiles = special.ndtri((np.arange(shape[0]) + 0.5) / shape[0])
    return rng.permuted(np.tile(quantiles[:, None], shape[1]), axis=0)
