"""The posterior of all effects when each cell's log-likelihood is a parabola in its logit x:

    pull * x - weight * x**2 / 2

The precision is then arrow-shaped. Eliminating the inner and the outer levels, whose blocks are diagonal, leaves a
small dense matrix for the rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from kikime.bounce_rate import sparse
from kikime.bounce_rate.model import Layer, Model


class LayerSums(NamedTuple):
    """For each level: its total weight, its total pull, and its links to the rest."""

    weight: np.ndarray
    pull: np.ndarray
    links: csr_array


class Sums(NamedTuple):
    """All that the scales need to know about the cells."""

    gram: np.ndarray
    score: np.ndarray
    outer: LayerSums
    inner: LayerSums


def sum_up(model: Model, weight: np.ndarray, pull: np.ndarray) -> Sums:
    """One pass over the cells."""

    def of(layer: Layer) -> LayerSums:
        links = sparse.layer_sums(layer, model.design, weight, model.rest_size)
        weights, pulls = (np.add.reduceat(values, layer.starts[:-1]) for values in (weight, pull))
        return LayerSums(weights, pulls, _matrix(model, layer, links))

    gram, score = sparse.rest_sums(model.design, weight, pull, model.rest_size)
    return Sums(gram, score, of(model.outer), of(model.inner))


def _matrix(model: Model, layer: Layer, links: np.ndarray) -> csr_array:
    return csr_array((links, layer.columns, layer.offsets), shape=(len(layer.starts) - 1, model.rest_size))


@dataclass(frozen=True)
class Gaussian:
    """At given scales. `outer` is what is left once the inner levels are gone, and `schur` once both layers are.

    A layer's variances are conditional on the layers eliminated after it. `log_evidence` is the log-likelihood of the
    scales, up to a constant.
    """

    model: Model
    inner: LayerSums
    inner_variance: np.ndarray
    outer: LayerSums
    outer_variance: np.ndarray
    schur: np.ndarray
    score: np.ndarray
    root: np.ndarray
    rest_mean: np.ndarray
    log_evidence: float

    def draw_rest(self, noise: np.ndarray) -> np.ndarray:
        """Draws of the rest, shaped (entry, draw), from standard normals."""
        return self.rest_mean[:, None] + linalg.solve_triangular(self.root, noise, lower=True, trans="T")

    def logits(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each cell's logit."""
        model, rest = self.model, self.rest_mean
        variances = self.outer_variance[:, None], self.inner_variance[:, None]
        outer, inner = layers_given(self, rest[:, None], variances, (0, 0))
        mean = np.repeat(outer[model.outer_of_inner, 0] + inner[:, 0], np.diff(model.inner.starts))
        mean += model.design.fixed @ rest[: model.design.fixed.shape[1]]
        for positions in model.design.others.T:
            mean += rest[positions]
        return mean, sparse.logit_variances(
            model.design,
            model.outer,
            (self.outer.links.data, self.outer_variance),
            model.inner,
            (self.inner.links.data, self.inner_variance),
            self.inner.weight * self.inner_variance,
            np.ascontiguousarray(linalg.cho_solve((self.root, True), np.eye(len(rest)))),
        )


def layers_given(
    gaussian: Gaussian,
    rest: np.ndarray,
    variances: tuple[np.ndarray, np.ndarray],
    noise: tuple[np.ndarray | int, np.ndarray | int],
) -> tuple[np.ndarray, np.ndarray]:
    """The outer and the inner deviations, shaped (level, draw): each one's conditional mean plus scaled noise."""
    outer, inner = gaussian.outer, gaussian.inner
    of_outer = (outer.pull[:, None] - outer.links @ rest) * variances[0] + noise[0] * np.sqrt(variances[0])
    if gaussian.model.inner_group is None:
        return of_outer, np.zeros((len(inner.pull), 1))
    left = inner.pull[:, None] - inner.links @ rest - inner.weight[:, None] * of_outer[gaussian.model.outer_of_inner]
    return of_outer, left * variances[1] + noise[1] * np.sqrt(variances[1])


def conditional_variance(weight: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """1 / (weight + 1 / scale**2), in a form that is zero for an absent layer."""
    return scale**2 / (1 + weight * scale**2)


def condition(model: Model, sums: Sums, scales: np.ndarray) -> Gaussian:
    """Eliminate both layers at these scales, and factor the rest."""
    schur, score, evidence = sums.gram.copy(), sums.score.copy(), 0.0

    def eliminate(layer: Layer, terms: LayerSums, group: int | None) -> np.ndarray:
        nonlocal evidence, score
        if group is None:
            return np.zeros(len(terms.weight))
        variance = conditional_variance(terms.weight, scales[group])
        sparse.eliminate(layer, terms.links.data, variance, schur)
        score -= (terms.pull * variance) @ terms.links
        evidence += (variance @ terms.pull**2 - np.log1p(terms.weight * scales[group] ** 2).sum()) / 2
        return variance

    inner, outer = sums.inner, sums.outer
    inner_variance = eliminate(model.inner, inner, model.inner_group)
    if model.inner_group is not None:
        share, links = inner.weight * inner_variance, outer.links.data.copy()
        sparse.fold_in(model.inner, inner.links.data, share, model.outer, links, model.rest_size)
        weight, pull = (np.bincount(model.outer_of_inner, (1 - share) * total) for total in (inner.weight, inner.pull))
        outer = LayerSums(weight, pull, _matrix(model, model.outer, links))
    outer_variance = eliminate(model.outer, outer, model.outer_group)

    precision = model.rest_precision(scales)
    root = linalg.cholesky(schur + np.diag(precision), lower=True, check_finite=False)
    mean = linalg.cho_solve((root, True), score, check_finite=False)
    evidence += (mean @ score + np.log(precision).sum()) / 2 - np.log(np.diag(root)).sum()
    return Gaussian(model, inner, inner_variance, outer, outer_variance, schur, score, root, mean, evidence)
