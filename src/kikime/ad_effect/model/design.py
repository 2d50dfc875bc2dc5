"""The model, put together once for both methods:

sales = baseline + the sum over components of columns(parameters) @ coefficients
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import signal

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.model import baseline, oddities
from kikime.ad_effect.model.components import cycles, events
from kikime.ad_effect.model.components.base import Component, Effect, Regression, Yardstick
from kikime.ad_effect.model.components.campaign import Campaign, campaign
from kikime.ad_effect.model.components.controls import controls
from kikime.ad_effect.model.identification import refuse_unidentified
from kikime.ad_effect.model.pilot import Pilot, first_look
from kikime.core.frozen import Frozen

type Growth = Callable[[str], np.ndarray]


@dataclass(frozen=True)
class Spec(Frozen):
    """The user's choices about the model."""

    shape: str
    carryover: bool
    log: bool
    cycles: tuple[str, ...]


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
    centre: float
    unit: float
    set_aside: np.ndarray
    peaks: np.ndarray
    rough_ratio: float

    @property
    def guess(self) -> np.ndarray:
        """Where to start looking for the parameters, from the first look's ratio of the level's step to the noise."""
        return np.pad(baseline.guess(self.rough_ratio), (0, self.parameters - baseline.PARAMETERS))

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

    def columns(self, normal: np.ndarray) -> np.ndarray:
        """Every column at one draw of the parameters, shaped (period, column)."""
        columns = np.pad(self.fixed_columns, [(0, 0), (0, self.width - self.fixed_columns.shape[1])])
        for effect, own, place in self.effect_places:
            columns[effect.window, place] = effect.columns(normal[None, own])[0]
        return columns

    def whitened(self, normal: np.ndarray) -> np.ndarray:
        """The columns and then the target, whitened at one draw of the parameters."""
        gains = baseline.kalman_filter(self.seen, baseline.scales(normal))
        return baseline.whiten(gains, np.column_stack([self.columns(normal), self.target]), 0)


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
    level = np.ones(len(y)) if spec.log else pilot.fitted - sum(pilot.parts[name] for name in _keys(campaigns))
    regressions = [
        *_calendar(series, spec, yardstick, growth, pilot.errors),
        *events.month_lengths(series, _smooth(level, 13) / unit, yardstick),
        *controls(series.controls, yardstick),
    ]
    if "yearly" in spec.cycles and series.timeline.unit in ("day", "week"):
        regressions += events.same_dates(series, yardstick)
    # A campaign's yardstick is the noise, unless its effect is plainly far larger.
    sizes = [
        max(np.sqrt(spread[each.window].mean()), np.abs(pilot.parts[name]).max() / unit / 5)
        for name, each in _keys(campaigns).items()
    ]
    peaks = freak & series.on & (y > pilot.fitted)
    return Model(
        seen=baseline.observations(observed, spread),
        target=np.where(observed, (y - centre) / unit, 0),
        regressions=tuple(regressions),
        effects=tuple(replace(each, size=float(size)) for each, size in zip(campaigns, sizes, strict=True)),
        centre=centre,
        unit=unit,
        set_aside=freak & ~peaks,
        peaks=peaks,
        rough_ratio=pilot.ratio,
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


def _campaigns(series: Series, spec: Spec) -> list[Campaign]:
    return [campaign(series, name, shape=spec.shape, carryover=spec.carryover) for name in series.exposure]


def _keys(campaigns: list[Campaign]) -> dict[str, Campaign]:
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
    series: Series, spec: Spec, campaigns: list[Campaign], growth: Growth | None = None
) -> dict[str, np.ndarray]:
    """The first look has no priors, so it takes only as many columns as the data can bear."""
    yardstick, periods = _unsized(series), int(series.observed.sum())
    regressions = _calendar(series, spec, yardstick, growth)
    if "yearly" not in spec.cycles:
        regressions += events.month_lengths(series, np.ones(len(series.sales)), yardstick)
    terms = {each.name: each.columns for each in regressions}
    terms |= {each.name: each.columns[:, : 1 + min(periods // 8, 30)] for each in controls(series.controls, yardstick)}
    width = 3 if periods >= 24 * len(campaigns) else 1
    return terms | {name: each.rough_columns(len(series.sales))[:, :width] for name, each in _keys(campaigns).items()}


def _growth(
    series: Series, spec: Spec, campaigns: list[Campaign], y: np.ndarray, observed: np.ndarray, pilot: Pilot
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
    return signal.savgol_filter(values, (min(window, len(values)) - 1) | 1, 1)
