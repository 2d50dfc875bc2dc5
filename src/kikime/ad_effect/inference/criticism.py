"""Predictive checks. If the model suits the data, its one-step forecast errors are independent standard normals."""

import numpy as np
from scipy import special

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.inference.posterior import Posterior
from kikime.ad_effect.model import kalman
from kikime.ad_effect.model.design import Model
from kikime.ad_effect.model.pilot import levene
from kikime.core.checks import Check, check
from kikime.core.text import count, listed

_FALSE_ALARMS = 0.015  # For each check, on data from the model.
_LAGS = 10


def criticise(series: Series, model: Model, posterior: Posterior) -> tuple[Check, ...]:
    """Checks for leftover autocorrelation, a missed cycle, outliers and changing variance."""
    residual = model.target - model.regressors @ posterior.mean_coefficients
    errors = kalman.forecast_errors(model.system, posterior.typical_scales, residual)
    # The first forecast is made from no data, and says nothing about the fit.
    seen = model.system.observed & (np.cumsum(model.system.observed) > 1)
    errors = np.where(seen, errors, 0)
    errors /= max(np.sqrt(np.mean(errors[seen] ** 2)), 1e-12)
    return (
        _autocorrelation(errors, seen),
        _missed_cycle(errors, seen, series.timeline.unit),
        _outliers(errors, seen, series, model),
        _changing_variance(errors[seen], model.system.spread[seen]),
    )


def _autocorrelation(errors: np.ndarray, seen: np.ndarray) -> Check:
    """Box and Pierce's test, and one on the later lags' sum. The value is the largest correlation.

    The level soaks up most of a run at the first lag, and leaves a small negative correlation at each later one.
    """
    lags = range(1, min(_LAGS, len(errors) // 4) + 1)
    pairs = np.array([max(np.sum(seen[lag:] & seen[:-lag]), 1) for lag in lags])
    correlation = np.array([errors[lag:] @ errors[:-lag] for lag in lags]) / pairs
    later = np.sum((np.sqrt(pairs) * correlation)[1:]) / np.sqrt(len(lags) - 1)
    p = min(special.chdtrc(len(lags), pairs @ correlation**2), 2 * special.ndtr(-abs(later)))
    largest = correlation[np.abs(correlation).argmax()]
    advice = (
        "Good and bad periods come in runs that the model does not expect, so the interval may be off. "
        "Add a control series that shares those runs, or sum the data into longer periods."
    )
    return check("autocorrelation", largest, ok=p > _FALSE_ALARMS or abs(largest) < 0.06, advice=advice)


def _missed_cycle(errors: np.ndarray, seen: np.ndarray, unit: str) -> Check:
    """The periodogram's highest peak against its neighbourhood. The value is that peak's length in periods."""
    periods = len(errors)
    power = np.abs(np.fft.rfft(errors, 4 * periods)[8:]) ** 2 / seen.sum()
    peak = int(power.argmax())
    length = 4 * periods / (peak + 8)
    background = max(1.0, np.median(power[max(0, peak - 100) : peak + 100]) / np.log(2))
    # Padding looks at about twice as many independent frequencies as the T / 2 plain ones.
    p = periods * np.exp(-power[peak] / background)
    advice = f"Sales repeat every {length:.1f} {unit}s or so, which the model misses. Add it to seasonality."
    return check("missed cycle", length, ok=p > _FALSE_ALARMS, advice=advice)


def _outliers(errors: np.ndarray, seen: np.ndarray, series: Series, model: Model) -> Check:
    """The value is the number of periods that were set aside, or that the model missed by too much."""
    far = np.abs(errors) > -special.ndtri(_FALSE_ALARMS / 2 / seen.sum())
    unit, sentences = series.timeline.unit, []
    for odd, what in [(model.set_aside, "set aside, and not counted as lift"), (far, "missed badly by the model")]:
        if odd.any():
            names = [series.timeline.name(at) for at in np.flatnonzero(odd).tolist()]
            dates = listed(names if len(names) <= 4 else [*names[:3], "others"])
            sentences.append(
                f"{count(len(names), f'unusual {unit}')} ({dates}) {'was' if len(names) == 1 else 'were'} {what}."
            )
    advice = " ".join([*sentences, "If you know the cause, name the dates in events."])
    return check("outliers", (model.set_aside | far).sum(), ok=not sentences, advice=advice)


def _changing_variance(errors: np.ndarray, spread: np.ndarray) -> Check:
    """The value is the noisiest quarter's sd over the calmest one's."""
    p, ratio = levene(np.abs(errors) * np.sqrt(spread))
    allowed = "The interval allows for that roughly" if np.ptp(spread) > 0 else "The interval may be off"
    advice = (
        f"Sales are {ratio:.1f} times as noisy in one part of the data as in another. {allowed}. "
        "If the noise grows with sales, the log option suits them better."
    )
    return check("changing variance", ratio, ok=p > _FALSE_ALARMS or ratio < 1.25, advice=advice)
