"""The fast method: replace each cell's likelihood by a parabola, fitted under the current Gaussian, until it settles.

The variational parabola has the likelihood's expected slope and curvature. It understates the sds when levels are
tiny, so a few rounds of expectation propagation follow. Past a point that is not enough, and the check fails.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from kikime.bounce_rate import scales
from kikime.bounce_rate.gaussian import Gaussian, Sums, condition, sum_up
from kikime.bounce_rate.model import Model
from kikime.core.checks import Check, check
from kikime.core.compiled import kernel

_TOLERANCE = 0.02  # Settled when no logit or sd moves by more than this many posterior sds.
_MOST_VARIANCE = 1.2  # Of a typical level's deviation. Beyond this its posterior is too skewed for a Gaussian.
_NARROW = 0.05  # Over a logit's variance this small, the likelihood is a parabola for all purposes.
_MEND = "Use method='stan', or merge levels that have only a few sessions."


def gauss_hermite(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for an expectation under the standard normal."""
    nodes, weights = special.roots_hermitenorm(points)
    return nodes, weights / weights.sum()


@dataclass(frozen=True)
class Parabolas:
    """Each cell's parabola, and the mean and variance of its logit under the Gaussian that they make."""

    weight: np.ndarray
    pull: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True)
class Approximation:
    """`widening` stretches each log sd's posterior, which frozen parabolas make too narrow."""

    parabolas: Parabolas
    sums: Sums
    peak: scales.Peak
    gaussian: Gaussian
    widening: np.ndarray
    checks: tuple[Check, ...] = ()


def approximate(model: Model, harder: bool = False) -> Approximation:
    """Iterate from each cell's own rate, shrunk to the overall one. Trying harder takes more and shorter steps."""
    overall = (model.events.sum() + 0.5) / (model.trials.sum() + 1)
    prior_sessions = 2 / min(overall, 1 - overall)
    start = special.logit((model.events + prior_sessions * overall) / (model.trials + prior_sessions))
    parabolas = Parabolas(np.zeros(len(start)), np.zeros(len(start)), start, np.zeros(len(start)))
    mode, pace = np.full(len(model.groups), -0.7), 1.0
    for propagate in (False, True):
        moved = np.inf
        for _ in range(300 if harder else 50):
            fit = _step(model, parabolas, mode, pace, propagate)
            logits_moved = np.sqrt(np.max((fit.parabolas.mean - parabolas.mean) ** 2 / fit.parabolas.variance))
            last_moved, moved = moved, np.max(np.abs(fit.peak.mode - mode) / fit.peak.sd, initial=logits_moved) / pace
            parabolas, mode = fit.parabolas, fit.peak.mode
            if moved < _TOLERANCE:
                break
            if moved > last_moved:
                pace = max(0.7 * pace, 0.15 if harder else 0.5)
    layers = {model.outer_group: fit.gaussian.outer_variance, model.inner_group: fit.gaussian.inner_variance}
    vagueness = np.array([np.mean(layers.get(group, 0)) for group in range(len(mode))])
    feedback = np.array(
        [_feedback(model, fit, group, pace) if vague > 0.15 else 0 for group, vague in enumerate(vagueness)]
    )
    # With only a few levels, an sd is so uncertain that the method's error is lost in it.
    worst = np.max(vagueness[fit.peak.sd < 0.2], initial=0)
    too_rough = f"Most levels have too few sessions, for how much they differ, to suit the fast method. {_MEND}"
    checks = (
        check(
            "settled", moved, ok=moved < 5 * _TOLERANCE, advice=f"The fast method did not settle. {_MEND}", fatal=True
        ),
        check("approximation", worst, ok=worst < _MOST_VARIANCE, advice=too_rough, fatal=True),
    )
    return replace(fit, widening=1 / np.sqrt(1 - feedback), checks=checks)


def _step(
    model: Model, last: Parabolas, mode: np.ndarray, pace: float, propagate: bool, hold: bool = False
) -> Approximation:
    """Refit the parabolas, move the log sds towards their mode unless told to `hold` them, and refit the Gaussian."""
    rule = gauss_hermite(11 if propagate else 5)
    weight, pull = _refit(
        model.events, model.trials, last.mean, last.variance, last.weight, last.pull, pace, propagate, *rule
    )
    sums = sum_up(model, weight, pull)
    peak = scales.Peak(mode, np.eye(len(mode))) if hold else scales.climb(scales.log_density(model, sums), mode)
    gaussian = condition(model, sums, np.exp(peak.mode))
    return Approximation(Parabolas(weight, pull, *gaussian.logits()), sums, peak, gaussian, np.ones(len(mode)))


def _feedback(model: Model, fit: Approximation, group: int, pace: float) -> float:
    """Raise a log sd and let the parabolas follow: by what share of that rise does its mode then move?

    The share is zero for a truly Gaussian likelihood. The sd's true variance is the frozen one over 1 - share.
    """
    rise, raised = 0.1, fit
    for _ in range(4):
        raised = _step(
            model,
            raised.parabolas,
            fit.peak.mode + rise * (np.arange(len(fit.peak.mode)) == group),
            pace,
            True,
            hold=True,
        )
    before, after = (
        scales.climb(scales.log_density(model, each.sums), fit.peak.mode).mode[group] for each in (fit, raised)
    )
    return float(np.clip((after - before) / rise, 0, 0.95))


@kernel
def _refit(
    events: np.ndarray,
    trials: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    weight: np.ndarray,
    pull: np.ndarray,
    pace: float,
    propagate: bool,
    nodes: np.ndarray,
    masses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each cell's weight and pull part of the way to their new values."""
    weight, pull = weight.copy(), pull.copy()
    for cell in range(len(mean)):
        y, n, m, v = events[cell], trials[cell], mean[cell], variance[cell]
        sd = np.sqrt(v)
        if propagate and v > _NARROW:
            # Swap the parabola for the true likelihood, and choose the one that gives the same mean and variance.
            slope, softplus = pull[cell] - weight[cell] * m, np.logaddexp(0.0, m)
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
            rate = spread = 0.0
            if (
                v < _NARROW
            ):  # Then a second-order expansion is as good as quadrature, for one exponential in place of five.
                p = 1 / (1 + np.exp(-m))
                q = p * (1 - p)
                rate, spread = p + v / 2 * q * (1 - 2 * p), q * (1 + v / 2 * (1 - 6 * q))
            else:
                for k in range(len(nodes)):
                    p = 1 / (1 + np.exp(-m - sd * nodes[k]))
                    rate, spread = rate + masses[k] * p, spread + masses[k] * p * (1 - p)
            new_weight, new_slope = n * max(spread, 1e-10), y - n * rate
        pull[cell] += pace * (new_slope + new_weight * m - pull[cell])
        weight[cell] += pace * (new_weight - weight[cell])
    return weight, pull
