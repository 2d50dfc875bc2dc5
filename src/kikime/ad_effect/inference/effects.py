"""From draws of the scales to what the user asked for: lift, effects and each period's bands, in their units."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import special

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.model import kalman
from kikime.ad_effect.model.design import Model, Spec
from kikime.core.posterior import interval

_BATCH_VALUES = 400_000  # Paths are drawn in batches that stay in the processor's cache.
_BAND_VALUES = 2_000_000  # Bands come from every draw of a short series, and from an even thinning of a long one.
_LEAST_BAND_DRAWS = 500


def measure(
    series: Series, spec: Spec, model: Model, scales: np.ndarray, coefficients: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """Draws of every row of the summary, and the table of periods. Totals are summed within each draw."""
    periods, states = model.system.live.shape
    thin = max(1, len(scales) // max(_LEAST_BAND_DRAWS, _BAND_VALUES // (periods * len(series.exposure))))
    batch = thin * max(1, _BATCH_VALUES // (periods * states * thin))
    totals, kept = defaultdict(list), defaultdict(list)
    lift = np.zeros((len(series.exposure), periods))
    for start in range(0, len(scales), batch):
        regression = coefficients[start : start + batch] @ model.regressors.T
        paths = kalman.draw_states(model.system, scales[start : start + batch], model.target - regression, rng)
        lifts, batch_totals = _totals(series, spec, model, paths, regression)
        lift[:, _window(series, model)] += lifts.sum(axis=0) / len(scales)
        for name, values in batch_totals.items():
            totals[name].append(values)
        for name, values in _curves(series, model, paths[::thin], regression[::thin], lifts[::thin]).items():
            kept[name].append(values.astype(np.float32))
    draws = _lift_rows(series, {name: np.concatenate(parts) for name, parts in totals.items()})
    draws |= {name: coefficients[:, at] * factor for name, (at, factor) in model.reported.items()}
    curves = {name: np.concatenate(parts) for name, parts in kept.items()}
    return draws | scale_rows(series, model, scales), _period_table(series, spec, model, curves, lift)


def _window(series: Series, model: Model) -> slice:
    """The periods in which a campaign or its after-effect may add something, up to the last known sales."""
    first, last = np.flatnonzero(model.system.live_count > 1)[[0, -1]]
    return slice(first, min(last, np.flatnonzero(~np.isnan(series.sales))[-1]) + 1)


def _in_sales(spec: Spec, model: Model, standard: np.ndarray) -> np.ndarray:
    values = model.centre + model.unit * standard
    return np.exp(values) if spec.log else values


def _totals(
    series: Series, spec: Spec, model: Model, paths: np.ndarray, regression: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Lift shaped (draw, campaign, period in the window), and its sums."""
    window = _window(series, model)
    paths, on = paths[..., window], model.system.exposure[window].T > 0
    added = paths[:, kalman.ADDED :: 3]
    together = added.sum(axis=1)
    fitted = _in_sales(spec, model, paths[:, kalman.LEVEL] + regression[:, window] + together)
    sales = np.where(model.system.observed[window], series.sales[window], fitted)
    lifts = added * model.unit
    if spec.log:
        # Effects multiply, so overlapping campaigns share their joint lift in proportion to their log effects.
        lifts *= (sales * special.exprel(-together * model.unit))[:, None]
    baseline = sales - lifts.sum(axis=1)
    effect = ((paths[:, kalman.WALK :: 3] + paths[:, kalman.BURST :: 3]) * on).sum(axis=2) / on.sum(axis=1)
    return lifts, {
        "lift": lifts.sum(axis=2),
        "baseline": baseline @ np.vstack([on.any(axis=0), on]).T,
        "effect": effect * model.unit / model.usual_exposure,
    }


def _lift_rows(series: Series, totals: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    suffixes = ["", *(f"[{name}]" for name in series.exposure)]
    lifts = np.column_stack([totals["lift"].sum(axis=1), totals["lift"]]).T
    rows = {f"lift{suffix}": lift for suffix, lift in zip(suffixes, lifts, strict=True)}
    for suffix, lift, baseline in zip(suffixes, lifts, totals["baseline"].T, strict=True):
        # A percentage of a baseline that may be near zero has no mean and no meaning.
        if baseline.min() > 0 and baseline.mean() > 4 * baseline.std():
            rows[f"lift_percent{suffix}"] = 100 * lift / baseline
    return rows | {f"effect{suffix}": effect for suffix, effect in zip(suffixes[1:], totals["effect"].T, strict=True)}


def scale_rows(series: Series, model: Model, scales: np.ndarray) -> dict[str, np.ndarray]:
    """The scales by name, in the user's units."""
    free = model.priors.free
    rows = {
        "sd_observation": scales[:, kalman.SD_NOISE] * model.unit,
        "sd_level": scales[:, kalman.SD_LEVEL] * model.unit,
    }
    for c, name in enumerate(series.exposure):
        if free[kalman.SD_EFFECT]:
            rows[f"sd_effect[{name}]"] = scales[:, 3 * c + kalman.SD_EFFECT] * model.unit / model.usual_exposure[c]
        if free[kalman.BURST_TIME]:
            rows[f"burst_time[{name}]"] = scales[:, 3 * c + kalman.BURST_TIME]
        if free[kalman.CARRY]:
            rows[f"carryover[{name}]"] = scales[:, 3 * c + kalman.CARRY]
            rows[f"half_life[{name}]"] = np.log(0.5) / np.log(scales[:, 3 * c + kalman.CARRY])
    return rows


def _curves(
    series: Series, model: Model, paths: np.ndarray, regression: np.ndarray, lifts: np.ndarray
) -> dict[str, np.ndarray]:
    """Each draw's curves, in units that single precision holds: standard ones, and lift as it is."""
    baseline = paths[:, kalman.LEVEL] + regression
    window = _window(series, model)
    fitted = baseline[:, window] + paths[:, kalman.ADDED :: 3, window].sum(axis=1)
    lift = lifts.sum(axis=1)
    each = {f"lift[{name}]": lifts[:, c] for c, name in enumerate(series.exposure) if len(series.exposure) > 1}
    return {"baseline": baseline, "fitted": fitted, "lift": lift, "cumulative": lift.cumsum(axis=1), **each}


def _period_table(
    series: Series, spec: Spec, model: Model, curves: dict[str, np.ndarray], lift: np.ndarray
) -> pd.DataFrame:
    window, periods = _window(series, model), len(series.sales)
    bands = {name: np.vstack([curve.mean(axis=0, dtype=float), interval(curve)]) for name, curve in curves.items()}
    baseline = _in_sales(spec, model, bands.pop("baseline"))
    fitted = baseline.copy()
    fitted[:, window] = _in_sales(spec, model, bands.pop("fitted"))
    bands = {name: np.pad(band, [(0, 0), (window.start, periods - window.stop)]) for name, band in bands.items()}
    # Means come from every draw, so that the periods add up to the summary.
    bands["lift"][0], bands["cumulative"][0] = lift.sum(axis=0), lift.sum(axis=0).cumsum()
    bands["cumulative"][:, window.stop :] = bands["cumulative"][:, [window.stop - 1]]
    for c, name in enumerate(series.exposure if len(lift) > 1 else ()):
        bands[f"lift[{name}]"][0] = lift[c]

    table = {"date" if series.timeline.dated else "period": series.timeline.labels, "sales": series.sales}
    table |= {f"exposure[{name}]": exposure for name, exposure in series.exposure.items()}
    for name, (mean, lower, upper) in {"baseline": baseline, "fitted": fitted, **bands}.items():
        table |= {name: mean, f"{name}_lower": lower, f"{name}_upper": upper}
    return pd.DataFrame(table | {"set_aside": model.set_aside})
