"""Refuse a campaign whose effect no data could tell from something else's."""

from collections.abc import Mapping

import numpy as np

from kikime.ad_effect.data.series import Series
from kikime.core.collinear import first_dependent
from kikime.core.errors import InputError, Option, quoted


def refuse_unidentified(series: Series, calendar: Mapping[str, np.ndarray]) -> None:
    """A control that repeats another does no harm to the lift. A campaign that repeats anything has no answer."""
    observed, periods = series.observed, int(series.observed.sum())
    needed = sum(term.shape[1] for term in calendar.values()) + len(series.exposure) + 4
    if periods < needed:
        raise InputError(
            f"{periods} periods with sales are too few for these campaigns, events and cycles, which need {needed}. "
            "Add data, or set ",
            Option("seasonality", None),
            ".",
        )
    campaigns = {f"campaign {name}": on for name, on in series.exposure.items()}
    controls = series.controls
    if needed + len(controls) > periods / 2:
        # So many controls can imitate anything together. It is a single look-alike that leaves no answer.
        correlation = np.corrcoef(np.array([*campaigns.values(), *controls.values()])[:, observed])
        alike = np.abs(np.atleast_2d(correlation)[: len(campaigns), len(campaigns) :]).max(axis=0) > 1 - 1e-8
        controls = {
            name: control for (name, control), is_alike in zip(controls.items(), alike, strict=True) if is_alike
        }
    # Channels that move together share their joint lift by their priors, and a check says so.
    others = {**calendar, **controls, **{f"campaign {name}": series.exposure[name] for name in series.campaigns}}
    for channel in [{f"campaign {name}": series.exposure[name]} for name in series.channels] or [{}]:
        if found := first_dependent({name: term[observed] for name, term in (others | channel).items()}, campaigns):
            raise InputError(
                f"{found[0]!r} is the same as, or follows exactly from, {quoted(found[1])}, so their effects cannot "
                "be told apart. Leave one out."
            )
