"""Regressors, scaling and priors, written once for both methods."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.model import kalman
from kikime.ad_effect.model.pilot import Pilot, changing_spread, first_look, freak_periods
from kikime.ad_effect.model.regressors import static_terms
from kikime.core.frozen import Frozen

SHAPES = ("flexible", "random_walk", "constant")
MOST_CARRY = 0.95
_TAIL = 100  # Periods until the slowest after-effect has fallen to 0.6%, after which it is dropped.
_VAGUE = 10  # The prior sd of the first level and of each coefficient, in sds of sales.


@dataclass(frozen=True)
class Spec(Frozen):
    """The user's choices about the model."""

    shape: str
    carryover: bool
    log: bool
    cycles: tuple[str, ...]


@dataclass(frozen=True)
class Priors:
    """Priors on the scales, in the order of `kalman`'s scale vector.

    The sds are half-normal with scale `size`. A burst's time constant is log-normal(log `size`, 1). A carry-over is
    `size` times a Beta(0.5, 1). Scales that are not `free` are fixed at zero.
    """

    size: np.ndarray
    free: np.ndarray

    def scales(self, normal: np.ndarray) -> np.ndarray:
        """Map standard normal draws of the free scales to draws from their priors."""
        z = np.zeros((len(normal), len(self.size)))
        z[:, self.free] = np.clip(normal, -7, 7)
        unit = -special.ndtri(special.ndtr(-z) / 2)
        unit[:, kalman.BURST_TIME :: 3] = np.exp(z[:, kalman.BURST_TIME :: 3])
        unit[:, kalman.CARRY :: 3] = special.ndtr(z[:, kalman.CARRY :: 3]) ** 2
        return unit * self.size * self.free


@dataclass(frozen=True)
class Model:
    """The series in standard units: `target` is (sales or log sales - `centre`) / `unit`.

    `regressors` are scaled so that each coefficient has a standard normal prior. `reported` gives, for those that
    users see, the column and the factor that brings its coefficient back to their units.
    """

    system: kalman.System
    priors: Priors
    target: np.ndarray
    regressors: np.ndarray
    reported: dict[str, tuple[int, float]]
    centre: float
    unit: float
    usual_exposure: np.ndarray
    set_aside: np.ndarray

    @property
    def work(self) -> int:
        """The filter's cost, which grows with the square of the number of live states."""
        return int(np.sum(self.system.live_count**2))

    @property
    def columns(self) -> np.ndarray:
        """The regressors and the target, as `kalman.collapse` takes them."""
        return np.ascontiguousarray(np.column_stack([self.regressors, self.target]))


def build(series: Series, spec: Spec) -> Model:
    """Everything that the samplers need."""
    sales = np.log(series.sales) if spec.log else series.sales
    observed = ~np.isnan(sales)
    exposure = np.column_stack(list(series.exposure.values()))
    usual_exposure = exposure.sum(axis=0) / (exposure > 0).sum(axis=0)
    exposure = exposure / usual_exposure
    opens = _flight_starts(exposure, pause=3 if series.timeline.unit == "day" else 0)
    terms = static_terms(series, spec.cycles, observed)

    regressors = np.column_stack(list(terms.values()))
    sds = regressors[observed].std(axis=0)
    regressors = (regressors - regressors[observed].mean(axis=0)) / sds
    set_aside = freak_periods(first_look(sales, regressors, exposure, observed), exposure, opens, observed)
    observed = observed & ~set_aside
    pilot = first_look(sales, regressors, exposure, observed)

    centre, vague = float(sales[observed].mean()), _VAGUE * float(sales[observed].std())
    starts = np.cumsum([0, *(term.reshape(len(sales), -1).shape[1] for term in terms.values())])
    shown = {*series.controls, *series.calendar, "drift"}
    reported = {name: (int(at), vague / sds[at]) for name, at in zip(terms, starts, strict=False) if name in shown}
    return Model(
        system=_system(spec, pilot, observed, exposure, opens, level_sd=vague / pilot.sd),
        priors=_priors(spec, exposure, opens, _effect_sizes(pilot)),
        target=np.where(observed, (sales - centre) / pilot.sd, 0),
        regressors=regressors * vague / pilot.sd,
        reported=reported,
        centre=centre,
        unit=pilot.sd,
        usual_exposure=usual_exposure,
        set_aside=set_aside,
    )


def _flight_starts(exposure: np.ndarray, pause: int) -> np.ndarray:
    """A flight starts after a break of more than `pause` periods, so a weekend off does not end one."""
    opens = np.zeros(exposure.shape, bool)
    for campaign, column in enumerate(exposure.T):
        on = np.flatnonzero(column)
        opens[on[np.diff(on, prepend=-np.inf) > pause + 1], campaign] = True
    return opens


def _effect_sizes(pilot: Pilot) -> np.ndarray:
    """The yardstick for each campaign's priors: the noise, unless the effect is plainly far larger."""
    return np.maximum(1, np.abs(pilot.effects) / pilot.sd / 5)


def _priors(spec: Spec, exposure: np.ndarray, opens: np.ndarray, sizes: np.ndarray) -> Priors:
    flight_length = (exposure > 0).sum(axis=0) / opens.sum(axis=0)
    per_campaign = np.column_stack([2 * sizes, flight_length / 5, np.full(len(sizes), MOST_CARRY)])
    free = [spec.shape != "constant", spec.shape == "flexible", spec.carryover]
    return Priors(np.array([2.0, 1.0, *per_campaign.ravel()]), np.array([True, True, *free * len(sizes)]))


def _system(
    spec: Spec, pilot: Pilot, observed: np.ndarray, exposure: np.ndarray, opens: np.ndarray, level_sd: float
) -> kalman.System:
    periods, campaigns = exposure.shape
    sizes, spread = _effect_sizes(pilot), changing_spread(pilot, observed)
    fresh_sd, is_live = np.zeros((periods, 1 + 3 * campaigns)), np.zeros((periods, 1 + 3 * campaigns), bool)
    fresh_sd[0, kalman.LEVEL], is_live[:, kalman.LEVEL] = level_sd, True
    for c in range(campaigns):
        first, last = np.flatnonzero(exposure[:, c])[[0, -1]]
        is_live[first : last + 1 + _TAIL * spec.carryover, 3 * c + kalman.ADDED] = True
        is_live[first : last + 1, 3 * c + kalman.WALK] = True
        fresh_sd[first, 3 * c + kalman.WALK] = 10 * sizes[c]
        if spec.shape == "flexible":
            is_live[first : last + 1, 3 * c + kalman.BURST] = True
            fresh_sd[opens[:, c], 3 * c + kalman.BURST] = 3 * sizes[c]
    live = np.argsort(~is_live, axis=1, kind="stable").astype(np.uint8)
    return kalman.System(
        observed, spread, np.ascontiguousarray(exposure), fresh_sd, live, is_live.sum(axis=1), noise_floor=1e-2
    )
