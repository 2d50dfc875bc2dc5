"""The posterior of all effects when each cell's log-likelihood is quadratic in its logit x:

    response * x - weight * x**2 / 2

As in iteratively reweighted least squares, `weight` is the working weight, and `response` is that times the working
response. With Z the whole design, the effects have precision Z'WZ + prior, and mean solve(precision, Z'response).
That precision is arrow-shaped: eliminating the two diagonal blocks leaves a small Schur complement for the dense one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from kikime.bounce_rate.model import sparse
from kikime.bounce_rate.model.design import Block, Model


class BlockProducts(NamedTuple):
    """For each level: its total weight and response, and its row of Z'WZ in the dense block's columns."""

    weight: np.ndarray
    response: np.ndarray
    cross: csr_array


class CrossProducts(NamedTuple):
    """Z'WZ and Z'response by block. `gram` (entry, entry) and `score` (entry,) are the dense block's own."""

    gram: np.ndarray
    score: np.ndarray
    main: BlockProducts
    nested: BlockProducts


def cross_products(model: Model, weight: np.ndarray, response: np.ndarray) -> CrossProducts:
    """One pass over the cells."""

    def of(block: Block) -> BlockProducts:
        cross = sparse.block_sums(block, model.design, weight, model.dense_size)
        weights, responses = (np.add.reduceat(values, block.starts[:-1]) for values in (weight, response))
        return BlockProducts(weights, responses, _matrix(model, block, cross))

    gram, score = sparse.dense_sums(model.design, weight, response, model.dense_size)
    return CrossProducts(gram, score, of(model.main), of(model.nested))


def _matrix(model: Model, block: Block, cross: np.ndarray) -> csr_array:
    return csr_array((cross, block.columns, block.offsets), shape=(len(block.starts) - 1, model.dense_size))


@dataclass(frozen=True)
class Gaussian:
    """At given scales. `main` is what is left once the nested levels are gone, and `schur` once both blocks are.

    A block's variances are conditional on the blocks eliminated after it. `log_evidence` is the log-likelihood of the
    scales, up to a constant.
    """

    model: Model
    nested: BlockProducts
    nested_variance: np.ndarray
    main: BlockProducts
    main_variance: np.ndarray
    schur: np.ndarray
    score: np.ndarray
    cholesky: np.ndarray
    dense_mean: np.ndarray
    log_evidence: float

    def draw_dense(self, noise: np.ndarray) -> np.ndarray:
        """Draws of the dense block, shaped (entry, draw), from standard normals."""
        return self.dense_mean[:, None] + linalg.solve_triangular(self.cholesky, noise, lower=True, trans="T")

    def logits(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of each cell's logit."""
        model, dense = self.model, self.dense_mean
        variances = self.main_variance[:, None], self.nested_variance[:, None]
        main, nested = deviations_given(self, dense[:, None], variances, (0, 0))
        mean = np.repeat(main[model.main_of_nested, 0] + nested[:, 0], np.diff(model.nested.starts))
        mean += model.design.fixed @ dense[: model.design.fixed.shape[1]]
        for positions in model.design.others.T:
            mean += dense[positions]
        return mean, sparse.logit_variances(
            model.design,
            model.main,
            (self.main.cross.data, self.main_variance),
            model.nested,
            (self.nested.cross.data, self.nested_variance),
            self.nested.weight * self.nested_variance,
            np.ascontiguousarray(linalg.cho_solve((self.cholesky, True), np.eye(len(dense)))),
        )


def deviations_given(
    gaussian: Gaussian,
    dense: np.ndarray,
    variances: tuple[np.ndarray, np.ndarray],
    noise: tuple[np.ndarray | int, np.ndarray | int],
) -> tuple[np.ndarray, np.ndarray]:
    """The main and the nested deviations, shaped (level, draw): each one's conditional mean plus scaled noise."""
    main, nested = gaussian.main, gaussian.nested
    of_main = (main.response[:, None] - main.cross @ dense) * variances[0] + noise[0] * np.sqrt(variances[0])
    if gaussian.model.nested_group is None:
        return of_main, np.zeros((len(nested.response), 1))
    remainder = (
        nested.response[:, None]
        - nested.cross @ dense
        - nested.weight[:, None] * of_main[gaussian.model.main_of_nested]
    )
    return of_main, remainder * variances[1] + noise[1] * np.sqrt(variances[1])


def conditional_variance(weight: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """1 / (weight + 1 / scale**2), in a form that is zero for an absent block."""
    return scale**2 / (1 + weight * scale**2)


def condition(model: Model, sums: CrossProducts, scales: np.ndarray) -> Gaussian:
    """Eliminate both blocks at these scales, and factor the dense block."""
    schur, score, evidence = sums.gram.copy(), sums.score.copy(), 0.0

    def eliminate(block: Block, terms: BlockProducts, group: int | None) -> np.ndarray:
        nonlocal evidence, score
        if group is None:
            return np.zeros(len(terms.weight))
        variance = conditional_variance(terms.weight, scales[group])
        sparse.eliminate(block, terms.cross.data, variance, schur)
        score -= (terms.response * variance) @ terms.cross
        evidence += (variance @ terms.response**2 - np.log1p(terms.weight * scales[group] ** 2).sum()) / 2
        return variance

    nested, main = sums.nested, sums.main
    nested_variance = eliminate(model.nested, nested, model.nested_group)
    if model.nested_group is not None:
        share, cross = nested.weight * nested_variance, main.cross.data.copy()
        sparse.absorb(model.nested, nested.cross.data, share, model.main, cross, model.dense_size)
        weight, response = (
            np.bincount(model.main_of_nested, (1 - share) * total) for total in (nested.weight, nested.response)
        )
        main = BlockProducts(weight, response, _matrix(model, model.main, cross))
    main_variance = eliminate(model.main, main, model.main_group)

    precision = model.dense_precision(scales)
    cholesky = linalg.cholesky(schur + np.diag(precision), lower=True, check_finite=False)
    mean = linalg.cho_solve((cholesky, True), score, check_finite=False)
    evidence += (mean @ score + np.log(precision).sum()) / 2 - np.log(np.diag(cholesky)).sum()
    return Gaussian(model, nested, nested_variance, main, main_variance, schur, score, cholesky, mean, evidence)
