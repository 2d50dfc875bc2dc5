"""The fast method: replace each cell's likelihood by a Gaussian site, refitted under the posterior until it settles.

The variational site has the likelihood's expected slope and curvature. It understates the sds when levels are
tiny, so a few rounds of expectation propagation follow. Past a point that is not enough, and the check fails.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from kikime.bounce_rate.inference import scales
from kikime.bounce_rate.model.design import Model
from kikime.bounce_rate.model.gaussian import CrossProducts, Gaussian, condition, cross_products
from kikime.core.checks import Check, check
from kikime.core.compiled import kernel

_TOLERANCE = 0.02  # Settled when no logit or sd moves by more than this many posterior sds.
_MOST_VARIANCE = 1.2  # Of a typical level's deviation. Beyond this its posterior is too skewed for a Gaussian.
_NARROW = 0.05  # Over a logit's variance this small, the likelihood is Gaussian for all purposes.
_MEND = "Set the method to stan, or merge levels that have only a few sessions."


def gauss_hermite(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for an expectation under the standard normal."""
    nodes, weights = special.roots_hermitenorm(points)
    return nodes, weights / weights.sum()


@dataclass(frozen=True)
class Sites:
    """Each cell's site, as `gaussian` defines it, and its logit's mean and variance under the posterior."""

    weight: np.ndarray
    response: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Approximation:
    """`inflation` stretches each log sd's posterior, which frozen sites make too narrow."""

    sites: Sites
    sums: CrossProducts
    laplace: scales.Laplace
    gaussian: Gaussian
    inflation: np.ndarray
    checks: tuple[Check, ...] = ()


def approximate(model: Model, harder: bool = False) -> Approximation:
    """Iterate from each cell's own rate, shrunk to the overall one. Trying harder takes more and shorter steps."""
    overall = (model.events.sum() + 0.5) / (model.trials.sum() + 1)
    prior_sessions = 2 / min(overall, 1 - overall)
    start = special.logit((model.events + prior_sessions * overall) / (model.trials + prior_sessions))
    sites = Sites(np.zeros(len(start)), np.zeros(len(start)), start, np.zeros(len(start)))
    mode, step_size = np.full(len(model.groups), -0.7), 1.0
    for propagate in (False, True):
        moved = np.inf
        for _ in range(300 if harder else 50):
            fit = _step(model, sites, mode, step_size, propagate)
            logits_moved = np.sqrt(np.max((fit.sites.mean - sites.mean) ** 2 / fit.sites.variance))
            last_moved, moved = (
                moved,
                np.max(np.abs(fit.laplace.mode - mode) / fit.laplace.sd, initial=logits_moved) / step_size,
            )
            sites, mode = fit.sites, fit.laplace.mode
            if moved < _TOLERANCE:
                break
            if moved > last_moved:
                step_size = max(0.7 * step_size, 0.15 if harder else 0.5)
    blocks = {model.main_group: fit.gaussian.main_variance, model.nested_group: fit.gaussian.nested_variance}
    level_variance = np.array([np.mean(blocks.get(group, 0)) for group in range(len(mode))])
    feedback = np.array(
        [
            _feedback(model, fit, group, step_size) if variance > 0.15 else 0
            for group, variance in enumerate(level_variance)
        ]
    )
    # With only a few levels, an sd is so uncertain that the method's error is lost in it.
    worst = np.max(level_variance[fit.laplace.sd < 0.2], initial=0)
    too_rough = f"Most levels have too few sessions, for how much they differ, to suit the fast method. {_MEND}"
    checks = (
        check(
            "settled", moved, ok=moved < 5 * _TOLERANCE, advice=f"The fast method did not settle. {_MEND}", fatal=True
        ),
        check("approximation", worst, ok=worst < _MOST_VARIANCE, advice=too_rough, fatal=True),
    )
    return replace(fit, inflation=1 / np.sqrt(1 - feedback), checks=checks)


def _step(
    model: Model, last: Sites, mode: np.ndarray, step_size: float, propagate: bool, hold: bool = False
) -> Approximation:
    """Refit the sites, move the log sds towards their mode unless told to `hold` them, and refit the Gaussian."""
    rule = gauss_hermite(11 if propagate else 5)
    weight, response = _refit(
        model.events, model.trials, last.mean, last.variance, last.weight, last.response, step_size, propagate, *rule
    )
    sums = cross_products(model, weight, response)
    laplace = (
        scales.Laplace(mode, np.eye(len(mode))) if hold else scales.newton_step(scales.log_density(model, sums), mode)
    )
    gaussian = condition(model, sums, np.exp(laplace.mode))
    return Approximation(Sites(weight, response, *gaussian.logits()), sums, laplace, gaussian, np.ones(len(mode)))


def _feedback(model: Model, fit: Approximation, group: int, step_size: float) -> float:
    """Raise a log sd and let the sites follow: by what share of that rise does its mode then move?

    The share is zero for a truly Gaussian likelihood. The sd's true variance is the frozen one over 1 - share.
    """
    rise, raised = 0.1, fit
    for _ in range(4):
        raised = _step(
            model,
            raised.sites,
            fit.laplace.mode + rise * (np.arange(len(fit.laplace.mode)) == group),
            step_size,
            True,
            hold=True,
        )
    before, after = (
        scales.newton_step(scales.log_density(model, each.sums), fit.laplace.mode).mode[group] for each in (fit, raised)
    )
    return float(np.clip((after - before) / rise, 0, 0.95))


@kernel
def _refit(
    events: np.ndarray,
    trials: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    weight: np.ndarray,
    response: np.ndarray,
    step_size: float,
    propagate: bool,
    nodes: np.ndarray,
    masses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each cell's weight and response part of the way to their new values."""
    weight, response = weight.copy(), response.copy()
    for cell in range(len(mean)):
        y, n, m, v = events[cell], trials[cell], mean[cell], variance[cell]
        sd = np.sqrt(v)
        if propagate and v > _NARROW:
            # Swap the site for the true likelihood, and choose the site that gives the same mean and variance.
            slope, softplus = response[cell] - weight[cell] * m, np.logaddexp(0.0, m)
            total = first = second = 0.0
            for k in range(len(nodes)):
                x = sd * nodes[k]
                gap = (y - slope) * x - n * (np.logaddexp(0.0, m + x) - softplus) + weight[cell] * x * x / 2
                mass = masses[k] * np.exp(min(gap, 50.0))
                total, first, second = total + mass, first + mass * x, second + mass * x * x
            shift = first / total
            matched = max(second / total - shift**2, v / 10)
            new_weight = max(weight[cell] + 1 / matched - 1 / v, 1e-9)
            new_slope = slope + shift * (1 / v + new_weight - weight[cell])
        else:
            rate = bernoulli_variance = 0.0
            if (
                v < _NARROW
            ):  # Then a second-order expansion is as good as quadrature, for one exponential in place of five.
                p = 1 / (1 + np.exp(-m))
                q = p * (1 - p)
                rate, bernoulli_variance = p + v / 2 * q * (1 - 2 * p), q * (1 + v / 2 * (1 - 6 * q))
            else:
                for k in range(len(nodes)):
                    p = 1 / (1 + np.exp(-m - sd * nodes[k]))
                    rate, bernoulli_variance = rate + masses[k] * p, bernoulli_variance + masses[k] * p * (1 - p)
            new_weight, new_slope = n * max(bernoulli_variance, 1e-10), y - n * rate
        response[cell] += step_size * (new_slope + new_weight * m - response[cell])
        weight[cell] += step_size * (new_weight - weight[cell])
    return weight, response
