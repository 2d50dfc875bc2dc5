"""Give the model a deviation wherever the data shows one that an interval depends on."""

from dataclasses import replace

import numpy as np

from kikime.bounce_rate.data.prepare import Prepared
from kikime.bounce_rate.inference import criticism
from kikime.bounce_rate.inference.posterior import Fitted, fit_fast
from kikime.bounce_rate.model.design import blocks
from kikime.core.checks import Check

_QUICK_DENSE_LEVELS = 1_500
_NO_DRIFT = 0.03  # In log-odds. Below this sd, a deviation would widen no interval.


def with_deviations(prepared: Prepared, *, may_pair: bool) -> tuple[Prepared, Fitted, tuple[Check, ...]]:
    """Try one for pages' periods, dates, pairs of the first two groups, and rows, in that order of need.

    The pairs are only reported on if the user chose the groups.
    """
    notes, units, page = prepared.notes, prepared.units, next(iter(prepared.group_columns), None)
    fitted = fit_fast(prepared.cells)
    checks: tuple[Check, ...] = ()
    is_nested = any(page in parents and len(parents) == 1 for parents in prepared.cells.parents.values())
    if page and "period" in units and (name := f"{page}:period") not in prepared.cells.codes and not is_nested:
        # With two periods, a page's own deviation hides half of its drift from a test. So fit it, and see.
        drifting = _making_room(prepared.with_group(name, units["period"], within=page), name)
        refit = fit_fast(drifting.cells)
        if np.exp(refit.approximation.laplace.mode[-1]) > _NO_DRIFT:
            prepared, fitted = drifting, refit
            notes.append(f"Added the group {name!r}: each {page}'s rate drifts, and a covariate rests on its periods.")
    for name in ("date", "period"):
        # Pages' drifts would soak up a move of the whole site, hide it from the test, and leave it in the covariate.
        is_due = name == "period" and f"{page}:period" in prepared.cells.codes
        is_open = name in units and name not in prepared.cells.codes
        if is_open and (is_due or criticism.strays(prepared, fitted.residuals, units[name])):
            prepared = prepared.with_group(name, units[name])
            fitted = fit_fast(prepared.cells)
            notes.append(f"Added the group {name!r}: the whole site may have good and bad {name}s.")

    parents = tuple(prepared.group_columns)[:2]
    has_pairs = any(len(each) == 2 or name in parents for name, each in prepared.cells.parents.items())
    if len(parents) == 2 and not has_pairs:
        paired = replace(prepared, cells=prepared.cells.with_interaction(name := ":".join(parents), parents))
        test = criticism.interaction(paired.cells, name, fitted.residuals)
        if test.verdict == "pass" or not may_pair:
            checks = (test,)
        elif not prepared.cells.parents or _dense_levels(paired) <= _QUICK_DENSE_LEVELS:
            prepared, fitted = paired, fit_fast(paired.cells)
            notes.append(f"Added the group {name!r}: a {parents[0]}'s effect depends on the {parents[1]}.")

    if criticism.overdispersion(prepared, fitted.residuals).verdict == "warn":
        rows = np.arange(len(prepared.cell_of_row)) if prepared.counts.trials_column else prepared.cell_of_row
        apart = prepared.with_group("row", rows, within=blocks(prepared.cells)[0])
        if "row" not in prepared.cells.codes and (_dense_levels(apart) <= _QUICK_DENSE_LEVELS or "period" not in units):
            prepared = _making_room(apart, "row")
            fitted = fit_fast(prepared.cells)
            notes.append("Added the group 'row': the counts vary more than independent sessions would.")
    return prepared, fitted, checks


def _dense_levels(prepared: Prepared) -> int:
    return sum(prepared.cells.sizes[group] for group in blocks(prepared.cells)[2])


def _making_room(prepared: Prepared, name: str) -> Prepared:
    """Only one interaction can be large. If the others do not fit beside this one, it takes up their variation."""
    for other in [each for each in prepared.cells.parents if each != name and each not in prepared.group_columns]:
        if _dense_levels(prepared) > _QUICK_DENSE_LEVELS:
            prepared = replace(prepared, cells=prepared.cells.without(other))
            prepared.notes.append(f"Left out the group {other!r}, which is too large to fit beside {name!r}.")
    return prepared
