"""From an export to checked cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kikime.bounce_rate import names
from kikime.bounce_rate.cells import Cells, alike
from kikime.bounce_rate.covariates import Recipe, keeping, plan
from kikime.bounce_rate.derived import Clock
from kikime.bounce_rate.exports import against_total, refuse_double_counting
from kikime.bounce_rate.groups import find_groups, group_labels
from kikime.bounce_rate.outcome import Counts, count_events
from kikime.core.checks import Check
from kikime.core.collinear import first_dependent
from kikime.core.errors import InputError, quoted, require_at_most
from kikime.core.tables import Table
from kikime.core.text import count
from kikime.core.values import Labels

MOST_LEVELS = 500_000


@dataclass(frozen=True)
class Prepared:
    """The cells, and the way back to the table: `counts` and `cell_of_row` have one entry for each row of `table`."""

    cells: Cells
    table: Table
    counts: Counts
    cell_of_row: np.ndarray
    recipe: Recipe
    group_columns: dict[str, str]
    checks: tuple[Check, ...]
    notes: list[str]


def prepare(
    table: Table,
    *,
    outcome: str | None,
    trials: str | None,
    outcome_kind: str | None,
    groups: Any,
    covariates: Any,
    categorical: Any,
    pages: Table | None,
    clock: Clock,
) -> Prepared:
    """Count the events, find the groups and the covariates, and sum alike rows."""
    counts = count_events(table, outcome, trials, outcome_kind)
    notes = [*table.notes, *(pages.notes if pages else ()), counts.note]
    if counts.event.harmful:
        refuse_double_counting(table)
    checks = against_total(table, counts.trials_column, counts.trials.sum())
    if not (used := counts.trials > 0).all():
        notes.append(f"Left out {count(int((~used).sum()), 'row')} with no {counts.event.trials_name}.")
        table, counts = table.take(used), replace(counts, events=counts.events[used], trials=counts.trials[used])

    group_columns, interactions = find_groups(table, groups)
    labels = {group: group_labels(table, column) for group, column in group_columns.items()}
    recipe, columns = plan(
        table, labels, covariates=covariates, categorical=categorical, pages=pages, clock=clock, notes=notes
    )
    if counts.outcome_column in [*group_columns.values(), *(table.find(each.name) for each in recipe.covariates)]:
        raise InputError(f"Column {counts.outcome_column!r} is the outcome, so it cannot explain it too.")
    labels = _worth_fitting(labels, group_columns, counts, notes)

    # The largest group first, which is the order that the fit needs.
    by_size = sorted(labels, key=lambda group: -len(labels[group].levels))
    cell_of_row, example = alike([*(labels[group].codes for group in by_size), *columns.values()], len(table))
    columns = _informative(
        {name: column[example] for name, column in columns.items()}, recipe, table, covariates is None, notes
    )
    cells = Cells(
        trials=np.bincount(cell_of_row, counts.trials),
        events=np.bincount(cell_of_row, counts.events),
        covariates=np.array(list(columns.values()), dtype=float).reshape(len(columns), len(example)).T,
        columns=tuple(columns),
        codes={group: found.codes[example] for group, found in labels.items()},
        levels={group: found.levels.to_frame("level") for group, found in labels.items()},
        parents={},
    )
    for name, parents in interactions.items():
        if set(parents) <= set(labels):
            cells = cells.with_interaction(name, parents)
    group_columns = {group: group_columns[group] for group in labels}
    return Prepared(cells, table, counts, cell_of_row, keeping(recipe, list(columns)), group_columns, checks, notes)


def _worth_fitting(
    labels: dict[str, Labels], columns: dict[str, str], counts: Counts, notes: list[str]
) -> dict[str, Labels]:
    kept = {}
    for group, found in labels.items():
        require_at_most(len(found.levels), MOST_LEVELS, f"levels of {group!r}", "Is it an id? Merge the rare ones.")
        if len(found.levels) == 1:
            notes.append(f"Left out the group {group!r}, which has only one level.")
            continue
        kept[group] = found
        notes.append(f"The group {group!r} has {len(found.levels):,} levels, from column {columns[group]!r}.")
        if (placeholder := found.levels.isin(names.NOT_A_LEVEL)).any():
            share = counts.trials[found.where(placeholder)].sum() / counts.trials.sum()
            notes.append(
                f"In {group!r}, {quoted(found.levels[placeholder])} hold {share:.1%} of the "
                f"{counts.event.trials_name}. They are fitted, but kept out of rankings."
            )
    return kept


def _informative(
    columns: dict[str, np.ndarray], recipe: Recipe, table: Table, found_by_name: bool, notes: list[str]
) -> dict[str, np.ndarray]:
    """Leave out constant columns, and collinear ones that kikime derived unasked. Refuse other collinear ones."""
    constant = [name for name, column in columns.items() if column.min() == column.max()]
    constant += [each.name for each in recipe.covariates if not each.columns]
    notes.extend(f"Left out the covariate {name!r}, which is constant." for name in constant)
    columns = {name: column for name, column in columns.items() if name not in constant}
    unasked = {
        name
        for each in recipe.covariates
        for name in each.columns
        if not table.find(each.name) and name not in recipe.pages and (found_by_name or name != each.name)
    }
    while found := first_dependent(columns, columns):
        name, others = found
        if name not in unasked:
            raise InputError(
                f"Covariate {name!r} follows exactly from {quoted(others)}, so their effects cannot be told apart. "
                "Leave one out."
            )
        notes.append(f"Left out the covariate {name!r}, which follows from {quoted(others)}.")
        del columns[name]
    return columns
