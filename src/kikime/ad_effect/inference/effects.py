"""From the model's draws to what the user asked for: lift, and each period's bands, in their units."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference.breakdown import Breakdown
from kikime.ad_effect.inference.posterior import Posterior
from kikime.ad_effect.model import baseline
from kikime.ad_effect.model.design import Model
from kikime.core.posterior import interval

_BATCH_VALUES = 1_000_000
_BAND_VALUES, _LEAST_BAND_DRAWS = 1_000_000, 400  # Past this many values, bands come from an even thinning.
_BASELINE_DRAWS = 100, 400  # The fewest and the most. Its band is taken as normal, which needs few.


@dataclass(frozen=True)
class Measured:
    """Draws of every row of the summary, and the tables. `peaks` is what each peak inside a campaign added."""

    draws: dict[str, np.ndarray]
    periods: pd.DataFrame
    breakdown: pd.DataFrame
    peaks: dict[str, float]


@dataclass(frozen=True)
class _Lifts:
    """Turns draws into lift in the user's units, over the `window` that all campaigns and their after-effects span."""

    series: Series
    model: Model
    log: bool
    window: slice
    expected: np.ndarray  # (period,): the mean of the baseline and the regressions, in standard units
    sales: np.ndarray  # (period,): the sales, or their fit where they are unknown or set aside

    def of(self, normal: np.ndarray, coefficients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Shaped (draw, campaign, period of the window)."""
        model, window = self.model, self.window
        added = _added(model, normal, coefficients, window)
        for t in np.flatnonzero(model.peaks):
            # All that a peak has over the baseline is lift, shared among the campaigns that ran then.
            actual = self.sales[t] / self.series.trading[t]
            excess = ((np.log(actual) if self.log else actual) - model.centre) / model.unit - self.expected[t]
            noise = model.scales(normal)[:, 1] * np.sqrt(model.seen.noise_spread[t]) * rng.standard_normal(len(normal))
            on = np.array([name in self.series.flighted and each[t] > 0 for name, each in self.series.exposure.items()])
            added[..., t - window.start] += np.outer(
                excess + noise - added[..., t - window.start].sum(axis=1), on / on.sum()
            )
        added *= model.unit
        if not self.log:
            return added * self.series.counted[window]
        # Effects multiply, so overlapping campaigns share their joint lift in proportion to their log effects.
        sales = (self.sales * (self.series.counted > 0))[window]
        return added * (sales * special.exprel(-added.sum(axis=1)))[:, None]


def measure(series: Series, model: Model, posterior: Posterior, *, log: bool, seed: int) -> Measured:
    """Totals are summed within each draw, since neighbouring periods err together."""
    normal, coefficients, rng = posterior.normal, posterior.coefficients, np.random.default_rng([seed, 1])
    window = slice(min(each.window.start for each in model.effects), max(each.window.stop for each in model.effects))
    bands = _baseline_bands(model, posterior, window, rng)
    expected = bands["baseline"][0]
    for name, band in bands.items():
        band = model.centre + model.unit * band
        bands[name] = (np.exp(band) if log else band) * series.trading
    sales = np.where(series.observed & ~model.set_aside, series.sales, bands["fitted"][0])
    lifts = _Lifts(series, model, log, window, expected, sales)

    on = np.array([(exposure > 0) & (series.counted > 0) for exposure in series.exposure.values()])[:, window]
    thin = max(1, len(normal) // max(_LEAST_BAND_DRAWS, _BAND_VALUES // on.size))
    batch = thin * max(1, _BATCH_VALUES // (on.size * thin))
    breakdown, totals, kept, mean = Breakdown(series, window), defaultdict(list), [], np.zeros(on.shape)
    for start in range(0, len(normal), batch):
        lift = lifts.of(normal[start : start + batch], coefficients[start : start + batch], rng)
        mean += lift.sum(axis=0) / len(normal)
        kept.append(lift[::thin].astype(np.float32))
        breakdown.add(lift)
        totals["net"].append(lift.sum(axis=2))
        totals["during"].append(np.einsum("dct,ct->dc", lift, on.astype(float)))
        totals["together"].append(lift.sum(axis=1) @ np.vstack([on.any(axis=0), on]).T)

    rows = _parameter_rows(model, posterior)
    draws = _lift_rows(series, rows, {name: np.concatenate(parts) for name, parts in totals.items()}, sales[window], on)
    bands |= _lift_bands(series, np.concatenate(kept), mean, window)
    peaks = {series.timeline.name(t): sales[t] - bands["fitted"][0, t] for t in np.flatnonzero(model.peaks).tolist()}
    return Measured(draws | rows, _period_table(series, model, bands), breakdown.table(), peaks)


def _added(model: Model, normal: np.ndarray, coefficients: np.ndarray, window: slice) -> np.ndarray:
    added = np.zeros((len(normal), len(model.effects), window.stop - window.start))
    for at, (effect, own, columns) in enumerate(model.effect_places):
        periods = slice(effect.window.start - window.start, effect.window.stop - window.start)
        added[:, at, periods] = effect.added(normal[:, own], coefficients[:, columns])
    return added


def _band(draws: np.ndarray) -> np.ndarray:
    return draws.mean(axis=0) + np.outer([0, -1.96, 1.96], draws.std(axis=0))


def paths(
    model: Model, normal: np.ndarray, coefficients: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the level plus the regressions, and of all the effects together. Each is (draw, period)."""
    curves = coefficients[:, : model.fixed_columns.shape[1]] @ model.fixed_columns.T
    added = np.zeros(curves.shape)
    for effect, own, columns in model.effect_places:
        added[:, effect.window] += effect.added(normal[:, own], coefficients[:, columns])
    for curve, effect_sum, scales in zip(curves, added, model.scales(normal), strict=True):
        curve += baseline.draw_level(
            model.seen, scales, model.target - curve - effect_sum, rng.standard_normal(len(curve))
        )
    return curves, added


def _baseline_bands(
    model: Model, posterior: Posterior, window: slice, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The mean, lower and upper end of sales without the campaigns, and with them, in standard units."""
    thin = max(1, len(posterior.normal) // int(np.clip(_BAND_VALUES // 10 // len(model.target), *_BASELINE_DRAWS)))
    curves, added = paths(model, posterior.normal[::thin], posterior.coefficients[::thin], rng)
    without = _band(curves)
    fitted = without.copy()
    fitted[:, window] = _band((curves + added)[:, window])
    return {"baseline": without, "fitted": fitted}


def _parameter_rows(model: Model, posterior: Posterior) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    for component, own, columns in [*model.effect_places, *model.places[: len(model.regressions)]]:
        rows |= component.rows(posterior.normal[:, own], posterior.coefficients[:, columns], model.unit)
    level, noise, ar = model.scales(posterior.normal).T
    return rows | {"sd_observation": noise * model.unit, "sd_level": level * model.unit, "ar1": ar}


def _lift_rows(
    series: Series, rows: dict[str, np.ndarray], totals: dict[str, np.ndarray], sales: np.ndarray, on: np.ndarray
) -> dict[str, np.ndarray]:
    """Each row in total, and then for each campaign. A rate's lift is its mean change while the campaign ran."""
    suffixes, on = ["", *(f"[{name}]" for name in series.exposure)], np.vstack([on.any(axis=0), on])

    def with_total(each: np.ndarray) -> np.ndarray:
        return np.column_stack([each.sum(axis=1), each]).T

    net = with_total(totals["during" if series.is_rate else "net"])
    lifts = net / on.sum(axis=1)[:, None] if series.is_rate else net
    found = {f"lift{suffix}": lift for suffix, lift in zip(suffixes, lifts, strict=True)}
    baselines = (on @ sales - totals["together"]).T
    # Channels share the total's denominator, so that their percentages compare and add up.
    baselines[[False, *(name in series.channels for name in series.exposure)]] = baselines[0]
    for suffix, lift, without in zip(suffixes, net, baselines, strict=True):
        # A percentage of a baseline that may be near zero has no mean and no meaning.
        if without.min() > 0 and without.mean() > 4 * without.std():
            found[f"lift_percent{suffix}"] = 100 * lift / without
    if not series.is_rate and any(f"borrowed{suffix}" in rows for suffix in suffixes):
        borrows = np.column_stack([rows.get(f"borrowed{suffix}", 0 * net[0]) > 0 for suffix in suffixes[1:]])
        gross = with_total(np.where(borrows, totals["during"], totals["net"]))
        found |= {f"gross_lift{suffix}": each for suffix, each in zip(suffixes, gross, strict=True)}
    return found


def _lift_bands(series: Series, kept: np.ndarray, mean: np.ndarray, window: slice) -> dict[str, np.ndarray]:
    """Means come from every draw, so that the periods add up to the summary."""
    total = kept.sum(axis=1)
    curves = {"lift": (total, mean.sum(axis=0)), "cumulative": (total.cumsum(axis=1), mean.sum(axis=0).cumsum())}
    curves |= {f"lift[{name}]": (kept[:, at], mean[at]) for at, name in enumerate(series.exposure) if len(mean) > 1}
    padding = [(0, 0), (window.start, len(series.sales) - window.stop)]
    bands = {name: np.pad(np.vstack([centre, interval(draws)]), padding) for name, (draws, centre) in curves.items()}
    bands["cumulative"][:, window.stop :] = bands["cumulative"][:, [window.stop - 1]]
    return bands


def _period_table(series: Series, model: Model, bands: dict[str, np.ndarray]) -> pd.DataFrame:
    table = {"date" if series.timeline.dated else "period": series.timeline.labels, "sales": series.sales}
    table |= {f"exposure[{name}]": exposure for name, exposure in series.exposure.items()}
    for name, (mean, lower, upper) in bands.items():
        table |= {name: mean, f"{name}_lower": lower, f"{name}_upper": upper}
    return pd.DataFrame(table | {"set_aside": model.set_aside, "closed": series.trading == 0})
