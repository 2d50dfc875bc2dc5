"""The Stan method: hand the model to stan/ad_effect.stan and read back its draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, special

from kikime.ad_effect.model import baseline
from kikime.ad_effect.model.components import campaign, channel
from kikime.ad_effect.model.components.base import LOG_SCALE_SD, Regression, padded
from kikime.ad_effect.model.design import Model
from kikime.core.posterior import CHAINS
from kikime.core.stan import runner

_ANCHORS = 7


@dataclass(frozen=True)
class ChangeOfVariables:
    """The program's `coefficients_lp`. `grams` is (anchor, column, column), and `scores` (anchor, column)."""

    anchor: np.ndarray
    anchor_sd: float
    grams: np.ndarray
    scores: np.ndarray
    prior_mean: np.ndarray

    def ridge(self, normal: np.ndarray, prior_sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At one draw of the parameters: L, the lower Cholesky factor of the precision, and solve(L, score)."""
        nearness = special.softmax(-(((normal[1] - self.anchor) / self.anchor_sd) ** 2) / 2)
        nearness /= baseline.change_size(normal) ** 2
        cholesky = np.linalg.cholesky(np.tensordot(nearness, self.grams, 1) + np.diag(prior_sd**-2))
        score = nearness @ self.scores + self.prior_mean / prior_sd**2
        return cholesky, linalg.solve_triangular(cholesky, score, lower=True, check_finite=False)


@dataclass(frozen=True)
class Sample:
    """Draws shaped (chain, draw, ...). `log_density` is Stan's, less the Jacobian of the change of variables."""

    normal: np.ndarray
    coefficients: np.ndarray
    log_density: np.ndarray
    divergences: int


def sample(model: Model, pilot: tuple[np.ndarray, np.ndarray], *, draws: int, harder: bool, seed: int) -> Sample:
    """`pilot` holds draws of the parameters and the coefficients by the fast method, which set Stan's variables."""
    normal, coefficients = pilot
    change = _change_of_variables(model, normal)
    ridges = map(change.ridge, normal, model.prior_sd(normal))
    moved = np.hstack(
        [normal, [each @ cholesky - mean for each, (cholesky, mean) in zip(coefficients, ridges, strict=True)]]
    )
    centre, cov = moved.mean(axis=0), np.cov(moved.T)
    shrinkage = len(cov) / (len(cov) + len(moved) / 2)
    stretch = np.linalg.cholesky((1 - shrinkage) * cov + shrinkage * np.diag(np.diag(cov) + 1e-12))
    data = _data(model) | {
        "centre": centre,
        "stretch": stretch,
        "A": len(change.anchor),
        "anchor": change.anchor,
        "anchor_sd": change.anchor_sd,
        "grams": change.grams.reshape(len(change.anchor), -1).T,
        "scores": change.scores.T,
    }
    init = [{"standard": np.linalg.solve(stretch, start - centre)} for start in moved[:: len(moved) // CHAINS][:CHAINS]]
    # The variables are standard already, so the warm-up adapts the step size alone.
    settings = {"num_warmup": 100, "init_buffer": 0, "window": 0, "term_buffer": 0, "stepsize": 0.1}
    fit, divergences = runner.sample(
        "ad_effect",
        data,
        seed=seed,
        init=init,
        num_samples=draws // CHAINS,
        delta=0.995 if harder else 0.95,
        **settings,
    )

    moved = centre + np.concatenate(fit["standard"]) @ stretch.T
    normal, coefficients = np.hsplit(moved, [model.parameters])
    log_density = fit["lp__"].ravel().copy()
    for d, (cholesky, mean) in enumerate(map(change.ridge, normal, model.prior_sd(normal))):
        coefficients[d] = linalg.solve_triangular(
            cholesky, mean + coefficients[d], lower=True, trans="T", check_finite=False
        )
        log_density[d] += np.log(np.diag(cholesky)).sum()
    normal, coefficients = (each.reshape(CHAINS, -1, each.shape[1]) for each in (normal, coefficients))
    return Sample(normal, coefficients, log_density.reshape(CHAINS, -1), divergences)


def _change_of_variables(model: Model, normal: np.ndarray) -> ChangeOfVariables:
    """A drift is pinned down when the level is still, and loose when it wanders. So take Gram matrices along that."""
    typical = np.median(normal, axis=0)
    anchor = typical[1] + max(normal[:, 1].std(), 1e-3) * np.linspace(-3, 3, _ANCHORS)
    whitened = (model.whitened(np.array([typical[0], each, *typical[2:]])) for each in anchor)
    grams = np.array([white.T @ white for white in whitened]) * baseline.change_size(typical) ** 2
    return ChangeOfVariables(
        anchor, 0.7 * (anchor[1] - anchor[0]), grams[:, :-1, :-1], grams[:, -1, :-1], model.prior_mean
    )


def _data(model: Model) -> dict[str, Any]:
    observed, none = model.observed, model.parameters + 1
    order = sorted(range(len(model.effects)), key=lambda at: isinstance(model.effects[at], channel.Channel))
    places, scale_parameter = [model.effect_places[at] for at in order], np.full(model.width, none)
    for each, own, columns in model.places:
        if isinstance(each, Regression):
            scale_parameter[columns] = np.where(each.shrunk, own.start + 1, none)
    return {
        "T": len(observed),
        "N": int(observed.sum()),
        "P": model.parameters,
        "K": model.width,
        "R": model.fixed_columns.shape[1],
        "sales": model.target,
        "observed": np.flatnonzero(observed) + 1,
        **{name: values[observed] for name, values in model.seen._asdict().items()},
        "regressors": model.fixed_columns,
        "base_sd": model.prior_sd(np.zeros((1, model.parameters)))[0],
        "scale_parameter": scale_parameter,
        "calm": model.calm,
        "log_scale_sd": LOG_SCALE_SD,
        "prior_mean": model.prior_mean,
        "first": [effect.window.start + 1 for effect, _, _ in places],
        "reach": [effect.window.stop - effect.window.start for effect, _, _ in places],
        "first_coefficient": [columns.start + 1 for _, _, columns in places],
        "width": [columns.stop - columns.start for _, _, columns in places],
        "E": len(model.measurements),
        "tested": [1 + order.index(each.effect) for each in model.measurements],
        "test_weights": [padded(each.weights, len(observed)) for each in model.measurements],
        "test_value": [each.value for each in model.measurements],
        **campaign.stan_data(model.places, len(observed), model.parameters),
        **channel.stan_data(model.places, len(observed), model.parameters),
    }
