"""The model, put together once for both methods:

sales = baseline + the sum over components of columns(parameters) @ coefficients
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from kikime.ad_effect.data.series import Experiment, Series, filled
from kikime.ad_effect.model import baseline, oddities
from kikime.ad_effect.model.components import cycles, events
from kikime.ad_effect.model.components.base import Component, Effect, Regression, Yardstick
from kikime.ad_effect.model.components.campaign import campaign
from kikime.ad_effect.model.components.channel import channel, earlier_spend
from kikime.ad_effect.model.components.controls import controls, tracks
from kikime.ad_effect.model.identification import refuse_unidentified
from kikime.ad_effect.model.pilot import Pilot, first_look
from kikime.core.frozen import Frozen

type Growth = Callable[[str], np.ndarray]

# Where many controls track the sales, as other regions do, they carry most of its trend and its wandering.
_TRACKED_DRIFT_SD, _TRACKED_CALM = 0.07, 1.15


@dataclass(frozen=True)
class Spec(Frozen):
    """The user's choices about the model."""

    shape: str
    carryover: bool
    log: bool
    cycles: tuple[str, ...]


class Measurement(NamedTuple):
    """An experiment, scaled to an sd of 1: `weights` times what an effect adds in its window came to `value`."""

    effect: int
    weights: np.ndarray
    value: float


@dataclass(frozen=True)
class Model:
    """The series in standard units: `target` is (sales or log sales - `centre`) / `unit`.

    The parameters are the baseline's, then each component's; all are standard normal under the prior. `set_aside`
    periods are not fitted. A `peak` is a freak period inside a campaign, whose excess is counted as lift.
    """

    seen: baseline.Observations
    target: np.ndarray
    regressions: tuple[Regression, ...]
    effects: tuple[Effect, ...]
    measurements: tuple[Measurement, ...]
    centre: float
    unit: float
    set_aside: np.ndarray
    peaks: np.ndarray
    rough_ratio: float
    calm: float

    def scales(self, normal: np.ndarray) -> np.ndarray:
        """The baseline's sd_level, sd_noise and ar. `calm` moves their prior towards a level that stays put."""
        return baseline.scales(normal[..., : baseline.PARAMETERS] - [0, self.calm, 0])

    @property
    def guess(self) -> np.ndarray:
        """Where to start looking for the parameters, from the first look's ratio of the level's step to the noise."""
        return np.pad(
            baseline.guess(self.rough_ratio) + np.array([0, self.calm, 0]), (0, self.parameters - baseline.PARAMETERS)
        )

    @property
    def observed(self) -> np.ndarray:
        """The periods that are fitted."""
        return self.seen.gap != 0

    @cached_property
    def fixed_columns(self) -> np.ndarray:
        """All the regressions' columns, shaped (period, column)."""
        return np.column_stack([each.columns for each in self.regressions])

    @cached_property
    def places(self) -> tuple[tuple[Component, slice, slice], ...]:
        """Each component, with where its parameters and its coefficients stand among all of them."""
        components = (*self.regressions, *self.effects)
        parameters = np.cumsum([baseline.PARAMETERS, *(each.parameters for each in components)]).tolist()
        widths = np.cumsum([0, *(each.prior_sd(np.zeros((1, each.parameters))).size for each in components)]).tolist()
        slices = ([slice(*ends) for ends in pairwise(edges)] for edges in (parameters, widths))
        return tuple(zip(components, *slices, strict=True))

    @property
    def effect_places(self) -> list[tuple[Effect, slice, slice]]:
        """Those of the `places` that are effects'."""
        return [(each, own, columns) for each, own, columns in self.places if isinstance(each, Effect)]

    @property
    def parameters(self) -> int:
        """How many parameters there are, apart from the coefficients."""
        return self.places[-1][1].stop

    @property
    def width(self) -> int:
        """How many coefficients there are."""
        return self.places[-1][2].stop

    def prior_sd(self, normal: np.ndarray) -> np.ndarray:
        """Each coefficient's prior sd, shaped (draw, column)."""
        return np.hstack([each.prior_sd(normal[:, own]) for each, own, _ in self.places])

    @cached_property
    def prior_mean(self) -> np.ndarray:
        """Each coefficient's prior mean."""
        return np.concatenate([each.prior_mean for each, _, _ in self.places])

    def block(self, effect: int, normal: np.ndarray) -> np.ndarray:
        """One effect's columns (draw, period of its window, column), and then a row for each of its measurements."""
        columns = self.effects[effect].columns(normal[:, self.effect_places[effect][1]])
        weights = [each.weights for each in self.measurements if each.effect == effect]
        return np.concatenate([columns, np.array(weights) @ columns], axis=1) if weights else columns

    def columns(self, normal: np.ndarray) -> np.ndarray:
        """Every column at one draw of the parameters, shaped (period, column)."""
        columns = np.pad(self.fixed_columns, [(0, 0), (0, self.width - self.fixed_columns.shape[1])])
        for effect, own, place in self.effect_places:
            columns[effect.window, place] = effect.columns(normal[None, own])[0]
        return columns

    def whitened(self, normal: np.ndarray) -> np.ndarray:
        """The columns and then the target, whitened at one draw of the parameters. Measurements follow the periods."""
        gains, columns = baseline.kalman_filter(self.seen, self.scales(normal)), self.columns(normal)
        measured = np.zeros((len(self.measurements), self.width + 1))
        for row, each in zip(measured, self.measurements, strict=True):
            effect, _, place = self.effect_places[each.effect]
            row[place], row[-1] = each.weights @ columns[effect.window, place], each.value
        return np.vstack([baseline.whiten(gains, np.column_stack([columns, self.target]), 0), measured])


def build(series: Series, spec: Spec) -> Model:
    """Take a first look at the series, and size every component by it."""
    y, campaigns = _modelled(series, spec), _campaigns(series, spec)
    terms = _rough_terms(series, spec, campaigns)
    refuse_unidentified(series, {each.name: each.columns for each in _calendar(series, spec, _unsized(series))})
    freak, pilot = oddities.freak_periods(series, y, terms)
    observed = series.observed & ~freak
    growth, pilot = _growth(series, spec, campaigns, y, observed, pilot)
    spread = oddities.changing_spread(pilot, observed, spec.log) / np.where(series.trading > 0, series.trading, 1)

    centre, unit = float(y[observed].mean()), pilot.sd
    yardstick = Yardstick(observed, max(float(y[observed].std()) / unit, 1.0))
    sales = (1 if spec.log else float(np.abs(y[observed]).mean())) / unit
    level = np.ones(len(y)) if spec.log else pilot.fitted - sum(pilot.parts[name] for name in _keys(campaigns))
    regressions = [
        *_calendar(series, spec, yardstick, growth, pilot.errors),
        *events.month_lengths(series, _smooth(level, 13) / unit, yardstick),
        *controls(series.all_controls(spec.log), yardstick),
        *(earlier_spend(series, sales) if spec.carryover else []),
    ]
    if is_tracked := tracks(series.all_controls(spec.log), y, observed):
        regressions[0] = replace(regressions[0], sd=np.array([_TRACKED_DRIFT_SD]), shrunk=True)
    if "yearly" in spec.cycles and series.timeline.unit in ("day", "week"):
        regressions += events.same_dates(series, yardstick)
    most = filled(y) / unit if np.nanmin(y) >= 0 and not spec.log else np.full(len(y), 1e3 * sales)
    effects = [
        each.sized(float(np.sqrt(spread[each.window].mean())), np.abs(pilot.parts[name]).max() / unit, sales, most)
        for name, each in _keys(campaigns).items()
    ]
    peaks = freak & series.on & (y > pilot.fitted)
    return Model(
        seen=baseline.observations(observed, spread),
        target=np.where(observed, (y - centre) / unit, 0),
        regressions=tuple(regressions),
        effects=tuple(effects),
        measurements=tuple(_measurement(series, each, effects, unit, spec.log) for each in series.experiments),
        centre=centre,
        unit=unit,
        set_aside=freak & ~peaks,
        peaks=peaks,
        rough_ratio=pilot.ratio,
        calm=_TRACKED_CALM * is_tracked,
    )


def looks_unfinished(series: Series, spec: Spec) -> bool:
    """Whether the last period with sales seems to have been cut short."""
    if series.is_rate or not series.timeline.dated:
        return False
    terms = _rough_terms(series, spec, _campaigns(series, spec))
    return oddities.looks_unfinished(series, _modelled(series, spec), terms, spec.log)


def _modelled(series: Series, spec: Spec) -> np.ndarray:
    """Sales for whole periods, or their logs. They are NaN where they are no evidence."""
    whole = np.where(series.observed, series.sales, np.nan) / series.trading.clip(1e-9)
    return np.log(whole) if spec.log else whole


def _campaigns(series: Series, spec: Spec) -> list[Effect]:
    kinds: dict[bool, Callable[..., Effect]] = {True: channel, False: campaign}
    return [
        kinds[name in series.channels](series, name, shape=spec.shape, carryover=spec.carryover)
        for name in series.exposure
    ]


def _measurement(series: Series, test: Experiment, effects: list[Effect], unit: float, log: bool) -> Measurement:
    at = list(series.exposure).index(test.channel)
    weights, value, sd = test.cover / (test.cover.sum() if series.is_rate else 1), test.lift, test.sd
    if log:  # A lift that is a share s of the sales is an effect of -log(1 - s).
        weights = weights * filled(series.sales) / series.trading.clip(1e-9)
        sales = weights.sum()
        weights, value, sd = weights / sales, -np.log1p(-value / sales), sd / (sales - value)
    return Measurement(at, weights[effects[at].window] * unit / sd, value / sd)


def _keys(campaigns: list[Effect]) -> dict[str, Effect]:
    return {f"campaign {each.name}": each for each in campaigns}


def _unsized(series: Series) -> Yardstick:
    return Yardstick(series.observed, 1.0)


def _calendar(
    series: Series, spec: Spec, yardstick: Yardstick, growth: Growth | None = None, errors: np.ndarray | None = None
) -> list[Regression]:
    """The regressions that follow from the dates alone."""
    periods = len(series.sales)
    growth = growth or (lambda _: np.ones(periods))
    found = [yardstick.single("drift", np.arange(periods, dtype=float), reported=True)]
    for cycle in spec.cycles:
        waves = cycles.waves(series.timeline, cycle, yardstick, errors)
        found.append(replace(waves, columns=waves.columns * growth(cycle)[:, None]))
    return found + events.events(series, growth("holiday"), yardstick)


def _rough_terms(
    series: Series, spec: Spec, campaigns: list[Effect], growth: Growth | None = None
) -> dict[str, np.ndarray]:
    """The first look has no priors, so it takes only as many columns as the data can bear."""
    yardstick, periods = _unsized(series), int(series.observed.sum())
    regressions = _calendar(series, spec, yardstick, growth)
    if "yearly" not in spec.cycles:
        regressions += events.month_lengths(series, np.ones(len(series.sales)), yardstick)
    terms = {each.name: each.columns for each in regressions}
    for each in controls(series.all_controls(spec.log), yardstick):
        terms[each.name] = each.columns[:, : 1 + min(periods // 8, 30)]
    width = 3 if periods >= 24 * len(campaigns) else 1
    return terms | {name: each.rough_columns(len(series.sales))[:, :width] for name, each in _keys(campaigns).items()}


def _growth(
    series: Series, spec: Spec, campaigns: list[Effect], y: np.ndarray, observed: np.ndarray, pilot: Pilot
) -> tuple[Growth | None, Pilot]:
    """Let cycles and holidays grow with the level, if that fits better than a fixed size. Logs need no such thing."""
    without_campaigns = pilot.fitted - sum(pilot.parts[name] for name in _keys(campaigns))
    levels = {"holiday": _smooth(without_campaigns - pilot.parts.get("holiday", 0), 29)}
    for cycle in spec.cycles:
        window = max(int(cycles.cycle_length(series.timeline, cycle)), 29 if cycle == "weekly" else 9)
        levels[cycle] = _smooth(without_campaigns - pilot.parts[f"the {cycle} cycle"], window)
    if spec.log or not (spec.cycles or "holiday" in pilot.parts) or np.quantile(levels["holiday"][observed], 0.1) <= 0:
        return None, pilot
    best: tuple[Growth | None, Pilot] = None, pilot
    for power in (1.0, 0.5):

        def growth(name: str, power: float = power) -> np.ndarray:
            return (levels[name] / levels[name][observed].mean()).clip(0) ** power

        grown = first_look(y, _rough_terms(series, spec, campaigns, growth), observed, [pilot.ratio])
        best = max(best, (growth, grown), key=lambda pair: pair[1].score)
    return best


def _smooth(values: np.ndarray, window: int) -> np.ndarray:
    """A moving average that keeps a trend at both ends."""
    width = (min(window, len(values)) - 1) | 1
    smoothed, half = ndimage.uniform_filter1d(values, width), width // 2
    for own, near in ((smoothed, values), (smoothed[::-1], values[::-1])) if half else ():
        own[:half] = np.polyval(np.polyfit(np.arange(width), near[:width], 1), np.arange(half))
    return smoothed
