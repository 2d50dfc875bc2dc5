"""The static regressors: drift, cycles, holidays, events and controls."""

import numpy as np

from kikime.ad_effect.data.prepare import Series
from kikime.ad_effect.model.cycles import cycle_terms, same_dates_each_year
from kikime.core.collinear import first_dependent
from kikime.core.errors import InputError, Option, quoted


def static_terms(series: Series, cycles: tuple[str, ...], observed: np.ndarray) -> dict[str, np.ndarray]:
    """The static regressors by name. Refuses any that the data cannot tell apart, or tell from a campaign."""
    timeline = series.timeline
    terms = {"drift": np.arange(len(timeline), dtype=float)}
    for cycle in cycles:
        waves = cycle_terms(timeline, cycle)
        terms[f"the {cycle} cycle"] = waves[:, waves[observed].std(axis=0) > 1e-6]
    terms |= {name: on for name, on in series.calendar.items() if np.ptp(on[observed]) > 0}
    for name, control in series.controls.items():
        if name in terms or name in ("lift", "lift_percent", "sd_observation", "sd_level"):
            raise InputError(f"A control cannot be called {name!r}, which is a row of the summary. Rename it.")
        if np.ptp(control[observed]) == 0:
            raise InputError(f"Control {name!r} is constant, so it explains nothing. Leave it out.")
    terms |= series.controls
    needed = sum(term.size for term in terms.values()) // len(timeline) + len(series.exposure) + 4
    if observed.sum() < needed:
        raise InputError(
            f"{observed.sum()} periods with sales are too few for these campaigns, controls and cycles, which need "
            f"{needed}. Add data, drop a control, or set ",
            Option("seasonality", None),
            ".",
        )
    # A control that only repeats the trend or a cycle does no harm to the lift; a campaign that does has no answer.
    campaigns = {f"campaign {name}": on for name, on in series.exposure.items()}
    for tested, others in [(series.controls, {}), (campaigns, terms)]:
        if found := first_dependent({name: term[observed] for name, term in (others | tested).items()}, tested):
            raise InputError(
                f"{found[0]!r} is the same as, or follows exactly from, {quoted(found[1])}, so their effects cannot "
                "be told apart. Leave one out."
            )
    if "yearly" in cycles and timeline.unit in ("day", "week"):
        terms |= _same_dates(series, observed)
    return terms


def _same_dates(series: Series, observed: np.ndarray) -> dict[str, np.ndarray]:
    """Smooth waves cannot follow a peak with sharp edges. So compare a campaign's dates with those of other years."""
    terms = {}
    for name, exposure in series.exposure.items():
        dates = same_dates_each_year(series.timeline, exposure > 0)
        without_campaign = dates[observed & (exposure == 0)].sum()
        if dates.mean() < 0.5 and without_campaign >= 0.4 * (exposure > 0).sum():
            terms[f"the dates of {name} in every year"] = dates
    return terms
