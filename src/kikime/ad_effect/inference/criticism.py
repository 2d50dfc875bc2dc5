"""Predictive checks. If the model suits the data, its one-step forecast errors are independent standard normals.

Real sales never quite are. So a check warns only of a pattern that is both beyond chance and able to move the answer.
A lift's error is a weighted sum of the forecast errors, and those weights say how much a pattern adds to its variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage, special

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference.posterior import Posterior
from kikime.ad_effect.model import baseline
from kikime.ad_effect.model.design import Model
from kikime.core.checks import Check, check
from kikime.core.text import count

_FALSE_ALARMS = 0.015  # For each check, on data from the model.
_MATTERS = 0.5  # An added share of a lift's variance. At this, 95% intervals hold the truth 89% of the time.
_LAGS = 14


@dataclass(frozen=True)
class _Errors:
    """`weights` (lift, period) are scaled to a posterior variance of 1 for each lift. Errors are 0 where not `seen`.

    `sizes` are the errors in sales, over the sd of the best-known lift.
    """

    errors: np.ndarray
    seen: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray


def criticise(series: Series, model: Model, posterior: Posterior) -> tuple[Check, ...]:
    """Checks for leftover autocorrelation, a missed cycle, outliers and changing variance."""
    found = _forecast_errors(series, model, np.median(posterior.normal, axis=0), posterior.sums)
    unit = series.timeline.unit
    return _autocorrelation(found), _missed_cycle(found, unit), _outliers(found, series), _changing_variance(found)


def _forecast_errors(series: Series, model: Model, normal: np.ndarray, sums_drawn: np.ndarray) -> _Errors:
    white, sd = model.whitened(normal), model.prior_sd(normal[None])[0]
    white[:, -1] -= white[:, :-1] @ model.prior_mean
    design, sums = white[:, :-1] * sd, series.counted @ model.columns(normal) * sd
    lifts = np.zeros((len(model.effects), model.width))
    for at, (_, _, columns) in enumerate(model.effect_places):
        lifts[at, columns] = sums[columns]
    lifts = np.vstack([lifts.sum(axis=0), lifts])
    solved = np.linalg.solve(design.T @ design + np.eye(len(sd)), np.column_stack([design.T @ white[:, -1], lifts.T]))
    design, seen = design[: len(model.target)], model.seen.gap > 0
    errors = white[: len(design), -1] - design @ solved[:, 0]
    # That is given the parameters. A channel's size and curve are among them, so its own sd is the posterior's.
    lift_sd = np.sqrt(np.sum(lifts.T * solved[:, 1:], axis=0).clip(1e-300))
    if series.channels:
        lift_sd = np.maximum(lift_sd, np.vstack([sums_drawn.sum(axis=0), sums_drawn]).std(axis=1))
    sizes = errors * np.sqrt(model.seen.noise_spread) * baseline.change_size(normal) / lift_sd.min()
    errors /= max(np.sqrt(np.mean(errors[seen] ** 2)), 1e-12)
    return _Errors(errors, seen, (design @ solved[:, 1:] / lift_sd).T, sizes)


def _autocorrelation(found: _Errors) -> Check:
    """Box and Pierce's test. The value is the largest correlation."""
    errors, seen, weights = found.errors, found.seen, found.weights
    lags = range(1, min(_LAGS, len(errors) // 4) + 1)
    pairs = np.array([max(np.sum(seen[lag:] & seen[:-lag]), 1) for lag in lags])
    correlation = np.array([errors[lag:] @ errors[:-lag] for lag in lags]) / pairs
    added = 2 * correlation @ [np.sum(weights[:, lag:] * weights[:, :-lag], axis=1) for lag in lags]
    ok = special.chdtrc(len(lags), pairs @ correlation**2) > _FALSE_ALARMS or added.max() < _MATTERS
    advice = (
        "Good and bad periods follow a pattern that the model does not expect, so the interval is too narrow. "
        "Add a control series that shares that pattern, or sum the data into longer periods."
    )
    return check("autocorrelation", correlation[np.abs(correlation).argmax()], ok=ok, advice=advice)


def _missed_cycle(found: _Errors, unit: str) -> Check:
    """The periodogram's highest peak against its neighbourhood. The value is that peak's length in periods."""
    periods, seen = len(found.errors), found.seen.sum()
    padded = fft.next_fast_len(4 * periods, real=True)
    power = np.abs(fft.rfft(found.errors, padded)[8:]) ** 2 / seen
    peak = int(power.argmax())
    length = padded / (peak + 8)
    background = max(1.0, np.median(power[max(0, peak - 100) : peak + 100]) / np.log(2))
    # Padding looks at about twice as many independent frequencies as the T / 2 plain ones.
    p = periods * np.exp(-power[peak] / background)
    added = 2 * power[peak] / seen * np.abs(found.weights @ np.exp(2j * np.pi * np.arange(periods) / length)) ** 2
    advice = (
        f"Sales repeat every {length:.1f} {unit}s or so, in step with a campaign, and the model misses that. "
        "Add it to seasonality."
    )
    return check("missed cycle", length, ok=p > _FALSE_ALARMS or added.max() < _MATTERS, advice=advice)


def _outliers(found: _Errors, series: Series) -> Check:
    """The value is the number of periods that the model missed by too much.

    One just outside a flight matters whatever its weight, as it would be lift if the dates were a little off.
    """
    far = np.abs(found.errors) > -special.ndtri(_FALSE_ALARMS / 2 / found.seen.sum())
    beside = far & ndimage.binary_dilation(series.on, iterations=2) & ~series.on
    added = found.weights[:, far] ** 2 @ found.errors[far] ** 2
    advice = (
        f"The model badly missed {count(int(far.sum()), series.timeline.unit)}, which may move the answer "
        f"({series.timeline.some(far)}). Check the campaign's dates; if you know another cause, name it in events."
    )
    return check(
        "outliers", far.sum(), ok=max(added.max(), np.sum(found.sizes[beside] ** 2)) < 2 * _MATTERS, advice=advice
    )


def _changing_variance(found: _Errors) -> Check:
    """The value is the errors' sd in the periods that a lift leans on, over their sd in all. Outliers are capped."""
    shares, squares = found.weights**2, np.minimum(found.errors**2, 12)
    total = shares.sum(axis=1).clip(1e-300)
    ratio, degrees = shares @ squares / total, total**2 / np.sum(shares**2, axis=1).clip(1e-300)
    is_clear = special.chdtrc(degrees, degrees * ratio) < _FALSE_ALARMS / len(ratio)
    advice = (
        f"Sales are {np.sqrt(ratio.max()):.1f} times as noisy around a campaign as elsewhere, so the interval is too "
        "narrow. If the noise grows with sales, the log option suits them better."
    )
    ok = not (is_clear & ((ratio - 1) * total > _MATTERS)).any()
    return check("changing variance", np.sqrt(ratio.max()), ok=ok, advice=advice)
