"""Predictive checks: do the residuals vary, by page, by referrer or by row, more than binomial chance allows?"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.data.prepare import Prepared
from kikime.bounce_rate.inference.draws import Draws
from kikime.bounce_rate.inference.variational import Approximation
from kikime.bounce_rate.model.design import Model
from kikime.core.checks import Check, check

_FALSE_ALARMS = 0.005  # For each test, on data from the model.


@dataclass(frozen=True)
class Residuals:
    """For each cell: events less the expected number, their binomial variance, and the fit's own sd of the logit."""

    residual: np.ndarray
    variance: np.ndarray
    logit_sd: np.ndarray
    rate: np.ndarray


def residuals(cells: Cells, model: Model, fit: Approximation) -> Residuals:
    """In the order of `cells`."""
    mean, variance = np.empty((2, len(model.order)))
    mean[model.order], variance[model.order] = fit.sites.mean, fit.sites.variance
    rate = special.expit(mean / np.sqrt(1 + np.pi * variance / 8))
    return Residuals(cells.events - cells.trials * rate, cells.trials * rate * (1 - rate), np.sqrt(variance), rate)


def _score_test(
    residual: np.ndarray, variance: np.ndarray, absorbed: np.ndarray, cumulant: np.ndarray
) -> tuple[float, float]:
    """The score test for a further normal effect on each unit: its p-value, and squared residuals over expected.

    The fit has already `absorbed` part of each unit's variance. Units are weighted as suits an sd of about 0.3.
    `cumulant` is each residual's fourth cumulant, which matters where events are rare.
    """
    expected = np.maximum(variance - absorbed, 0.05 * variance)
    weight = 1 / (1 + 0.1 * variance) ** 2
    mean, noise = weight @ expected, weight**2 @ (2 * expected**2 + cumulant * (expected / variance.clip(1e-300)) ** 4)
    if mean <= 0 or noise <= 0:
        return 1.0, 1.0
    ratio, degrees = weight @ residual**2 / mean, 2 * mean**2 / noise
    return special.chdtrc(degrees, degrees * ratio), ratio


def _by_unit(found: Residuals, units: np.ndarray) -> tuple[float, float]:
    cumulant = found.variance * (1 - 6 * found.rate * (1 - found.rate))
    residual, variance, moved, cumulant = (
        np.bincount(units, values)
        for values in (found.residual, found.variance, found.variance * found.logit_sd, cumulant)
    )
    return _score_test(residual, variance, moved**2, cumulant)


def by_row(prepared: Prepared, found: Residuals) -> Residuals:
    """The residuals of the file's rows, from those of its cells."""
    counts, rate = prepared.counts, found.rate[prepared.cell_of_row]
    variance = counts.trials * rate * (1 - rate)
    return Residuals(counts.events - counts.trials * rate, variance, found.logit_sd[prepared.cell_of_row], rate)


def strays(prepared: Prepared, found: Residuals, units: np.ndarray) -> bool:
    """Whether the rows of each unit miss together. A hint will do: a needless deviation costs next to nothing."""
    p, ratio = _by_unit(replace(by_row(prepared, found), logit_sd=np.zeros(len(units))), units)
    return p < 0.3 and ratio > 1.02


def interaction(paired: Cells, name: str, found: Residuals) -> Check:
    """Whether pairs of levels differ by more than the two groups' effects add up to."""
    p, ratio = _by_unit(found, paired.codes[name])
    first, second = paired.parents[name]
    advice = f"The effect of a {first} depends on the {second}, which this model misses. Add {name!r} to groups."
    return check("interaction", ratio, ok=p > _FALSE_ALARMS or ratio < 1.02 or paired.trials.sum() < 100, advice=advice)


def criticise(prepared: Prepared, cells: Cells, found: Residuals, draws: Draws) -> tuple[Check, ...]:
    """A check for each group, and one for overdispersion."""
    groups = [group for group in prepared.group_columns if group not in cells.parents]
    own = np.any([cells.belongs_to(group) for group in groups], axis=0) if groups else np.zeros(0, bool)
    per_session = {name: cells.covariates[:, at] for at, name in enumerate(cells.columns) if groups and not own[at]}
    return (*(_by_group(cells, group, per_session, found, draws) for group in groups), overdispersion(prepared, found))


def _by_group(cells: Cells, group: str, covariates: dict[str, np.ndarray], found: Residuals, draws: Draws) -> Check:
    """Is a level too far out for a normal, or does a covariate act differently by level? The value is -log10 p."""
    levels, deviations = cells.levels[group], draws.deviations[group]
    mean = deviations.mean(axis=1, dtype=float) * ~levels.isin(names.NOT_A_LEVEL)
    # The spread without the few most extreme levels, which would otherwise widen it and hide themselves.
    squares = np.sort(mean**2 + deviations.var(axis=1))[: len(mean) - max(1, len(mean) // 50)]
    farthest = np.abs(mean).max() / np.sqrt(squares.mean() / 0.87)
    tail = 2 * len(mean) * special.stdtr(len(squares), -farthest)
    odd = levels[np.abs(mean).argmax()][:80]
    worst = [(tail, f"The {group} {odd!r} is far from all others. Check it for bots or broken tracking.")]

    codes = cells.codes[group]
    total = np.bincount(codes, found.variance).clip(1e-300)
    for name, values in covariates.items():
        centred = values - (np.bincount(codes, found.variance * values) / total)[codes]
        centred /= max(np.sqrt(found.variance @ centred**2 / total.sum()), 1e-300)
        weighted = found.variance * centred**2
        residual, variance = np.bincount(codes, found.residual * centred), np.bincount(codes, weighted)
        cumulant = np.bincount(codes, weighted * centred**2 * (1 - 6 * found.rate * (1 - found.rate)))
        p, ratio = _score_test(residual, variance, variance**2 / max(variance.sum(), 1e-300), cumulant)
        advice = f"The effect of {name} differs by {group}, and the report gives only its average."
        worst.append((p * len(covariates) if ratio > 1.05 else 1, advice))
    p, advice = min(worst)
    return check(f"by {group}", -np.log10(np.clip(p, 1e-99, 1)) + 0.0, ok=p > _FALSE_ALARMS, advice=advice)


def overdispersion(prepared: Prepared, found: Residuals) -> Check:
    """On the file's rows where they hold counts, since summing them into cells would hide it; otherwise on cells."""
    found = found if prepared.counts.trials_column is None else by_row(prepared, found)
    bernoulli_variance = found.rate * (1 - found.rate)
    several = found.variance > 1.5 * bernoulli_variance  # A single session cannot be overdispersed.
    variance, bernoulli_variance = found.variance[several], bernoulli_variance[several]
    p, ratio = _score_test(
        found.residual[several],
        variance,
        (variance * found.logit_sd[several]) ** 2,
        variance * (1 - 6 * bernoulli_variance),
    )
    advice = (
        f"Counts vary {ratio:.1f} times as much as independent sessions would, so the intervals are too narrow. "
        "Look for bots, or for rows that were scaled up from a sample."
    )
    return check("overdispersion", ratio, ok=p > _FALSE_ALARMS or ratio < 1.05, advice=advice)
