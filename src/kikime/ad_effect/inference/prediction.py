"""Draws of future sales. The model is fitted afresh with the future as periods whose sales are unknown."""

from dataclasses import replace

import numpy as np

from kikime.ad_effect.data.future import QUARTER, YEAR
from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference.effects import paths
from kikime.ad_effect.inference.posterior import Posterior, sketch
from kikime.ad_effect.model.components.controls import Controls
from kikime.ad_effect.model.design import Model, Spec, build
from kikime.core.compiled import one_blas_thread

_DRAWS, _ORIGINS = 1000, 100


def predict(series: Series, spec: Spec, seed: int) -> np.ndarray:
    """Sales after the last known ones, shaped (draw, period). A control that is NaN there is taken as unknown."""
    known, rng = series.known, np.random.default_rng([seed, 2])
    is_future, controls, errors = np.arange(len(series.sales)) >= known, series.all_controls(spec.log), {}
    recent, year = min(series.timeline.periods_in(QUARTER), known // 2), series.timeline.periods_in(YEAR)
    for name, control in controls.items():
        if (unknown := np.isnan(control) | (is_future & (name not in series.controls))).any():
            guess, strayed = _outlook(control[:known], len(control) - known, recent, year, seed)
            controls[name] = np.where(unknown, np.append(control[:known], guess), control)
            errors[name] = (strayed * unknown[known:]).astype(np.float32)
    with one_blas_thread():
        model = build(replace(series, controls=controls, regions={}, treated=()), spec)
        posterior = sketch(model, seed, _DRAWS)
        mean = np.add(*paths(model, posterior.normal, posterior.coefficients, rng))
    future = mean[:, known:] + _noise(model, posterior, mean, rng)[:, known - len(is_future) :]
    for name, coefficient in _control_coefficients(model, posterior).items():
        if name in errors:
            future += coefficient[:, None] * np.tile(errors[name], (_DRAWS // _ORIGINS, 1))
    future = model.centre + model.unit * future
    future = np.exp(future) if spec.log else future.clip(0 if np.nanmin(series.sales) >= 0 else None)
    return future * series.trading[known:]


def _noise(model: Model, posterior: Posterior, mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The AR(1) noise, run on from the last fitted period."""
    last, (_, sd, ar) = np.flatnonzero(model.observed)[-1], model.scales(posterior.normal).T
    noise = [model.target[last] - mean[:, last]]
    for spread in model.seen.noise_spread[last + 1 :]:
        noise.append(ar * noise[-1] + sd * np.sqrt(spread * (1 - ar**2)) * rng.standard_normal(len(sd)))
    return np.column_stack(noise)


def _control_coefficients(model: Model, posterior: Posterior) -> dict[str, np.ndarray]:
    for each, own, columns in model.places:
        if isinstance(each, Controls):
            return each.rows(posterior.normal[:, own], posterior.coefficients[:, columns], 1.0)
    return {}


def _outlook(control: np.ndarray, periods: int, recent: int, year: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A control's next periods, and how far such a guess was off from some past origins, shaped (origin, period).

    The guess is its recent mean, with last year's swing added if that has done better. All controls share their
    origins, so that they err together as they did.
    """
    known, ahead = len(control), np.arange(periods)
    first = year + recent if (has_years := known >= year + 3 * recent) else recent
    origins = np.append(np.random.default_rng(seed).integers(first, known, _ORIGINS), known)[:, None]
    running = np.append(0, control.cumsum())

    def recent_mean(at: np.ndarray) -> np.ndarray:
        return (running[at] - running[at - recent]) / recent

    guesses = [recent_mean(origins) + 0 * ahead]
    if has_years:
        guesses.append(guesses[0] + control[origins - year + ahead % year] - recent_mean(origins - year))
    # Past the end of the data, each origin's last known error stands in.
    last = np.minimum(ahead, known - 1 - origins[:-1])
    errors = [control[origins[:-1] + last] - np.take_along_axis(guess[:-1], last, axis=1) for guess in guesses]
    best = int(np.argmin([np.mean(each**2) for each in errors]))
    return guesses[best][-1], errors[best]
