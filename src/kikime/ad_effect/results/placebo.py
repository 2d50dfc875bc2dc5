"""Pretend campaigns in the campaign-free past: what the method finds where there is nothing to find."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kikime.ad_effect.data.prepare import LEAST_PERIODS, Series
from kikime.ad_effect.inference.posterior import infer
from kikime.ad_effect.model.cycles import choose_cycles
from kikime.ad_effect.model.design import Spec, build
from kikime.core.checks import all_sound, check
from kikime.core.errors import InputError, require_choice, require_whole
from kikime.core.posterior import summarise
from kikime.core.result import Result
from kikime.core.text import amount, count

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

_POWER_SDS = 1.96 + 0.84  # A lift this many sds from zero clears the 95% interval four times in five.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Placebo(Result):
    """The lift of each pretend campaign, beside the real one's."""

    trials: pd.DataFrame
    real: tuple[float, ...]
    length: int
    unit: str

    @property
    def detectable(self) -> float:
        """The smallest total lift that a campaign of this length would show clearly, four times in five."""
        spread = max(self.trials["sd"].median(), np.sqrt(np.mean(self.trials["mean"] ** 2)))
        return float(_POWER_SDS * spread)

    def _answer(self) -> str:
        alarms = int(self.trials["false_alarm"].sum())
        return (
            f"Of {count(len(self.trials), 'pretend campaign')} of {count(self.length, self.unit)}, {alarms} showed a "
            f"clear effect; about 1 in 20 would by chance. A campaign that long needs a lift of about "
            f"{amount(self.detectable)} to show clearly four times in five, so a smaller one can be real and go unseen."
        )

    def summary(self) -> pd.DataFrame:
        """Each pretend campaign's first and last period, its lift, and whether its 95% interval missed zero."""
        return self.trials

    def plot(self, kind: str = "placebo") -> "Figure":
        """The pretend lifts and the real one, with 95% intervals."""
        from kikime.ad_effect.results import plots  # Slow to import.

        require_choice("kind", kind, ["placebo"])
        return plots.placebo(self.trials, self.real)


def run_placebos(
    series: Series, spec: Spec, real: tuple[float, ...], *, length: int | None, trials: int, seed: int
) -> Placebo:
    """Refit the time before the first campaign by the fast method, with a pretend campaign at even steps."""
    on = np.any([exposure > 0 for exposure in series.exposure.values()], axis=0)
    free, unit = int(on.argmax()), series.timeline.unit
    length = int(on.sum()) if length is None else length
    require_whole("length", length, 1, len(on))
    require_whole("trials", trials, 1, 200)
    lead_in = max(LEAST_PERIODS, length // 2)
    # A campaign that is still running has no later sales to anchor it, so neither may its placebos.
    running = on[np.flatnonzero(~np.isnan(series.sales))[-1]]
    latest = free - length - (0 if running else min(length, (free - length - lead_in) // 3))
    if free < lead_in + length:
        raise InputError(
            f"A placebo of {count(length, unit)} needs {count(lead_in + length, unit)} before the first campaign, "
            f"and there are {free}. Add earlier sales, or give a shorter length."
        )
    rows = []
    for start in np.unique(np.linspace(latest, lead_in, trials).astype(int)):
        past = _pretend(series, start, length, periods=start + length if running else free)
        possible = choose_cycles(past.timeline, "auto")
        cycles = [cycle for cycle in spec.cycles if cycle in possible or cycle not in ("weekly", "yearly")]
        past_spec = replace(spec, cycles=tuple(cycles))
        try:
            posterior = infer(past, past_spec, build(past, past_spec), method="fast", draws=1600, seed=seed)
        except InputError:
            continue  # These dates are a gap or an event, or come too early for this many controls.
        if all_sound(posterior.checks):
            dates = {"start": past.timeline.name(start), "end": past.timeline.name(start + length - 1)}
            rows.append(dates | summarise({"lift": posterior.draws["lift"]}, 0.95).iloc[0].to_dict())
    if not rows:
        raise InputError("No pretend campaign could be fitted before the first real one. Add earlier sales.")
    table = pd.DataFrame(rows).assign(false_alarm=lambda rows: (rows["lower"] > 0) | (rows["upper"] < 0))
    alarms = table["false_alarm"].mean()
    advice = "The method finds lift where there was no campaign. Add controls or events for what else moves sales."
    checks = (check("false alarms", alarms, ok=alarms <= 0.25 or table["false_alarm"].sum() < 2, advice=advice),)
    notes = (f"Fitted {count(len(table), 'pretend campaign')} by the fast method; neighbours may overlap.",)
    return Placebo(trials=table, real=real, length=length, unit=unit, checks=checks, notes=notes)


def _pretend(series: Series, start: int, length: int, periods: int) -> Series:
    exposure = np.zeros(periods)
    exposure[start : start + length] = 1
    return replace(
        series,
        timeline=series.timeline.head(periods),
        sales=series.sales[:periods],
        exposure={"placebo": exposure},
        controls={name: values[:periods] for name, values in series.controls.items() if np.ptp(values[:periods]) > 0},
        calendar={name: values[:periods] for name, values in series.calendar.items()},
        truth={},
    )
