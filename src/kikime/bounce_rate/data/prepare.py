"""From an export to checked cells."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.cells import Cells, distinct_rows, is_constant_within
from kikime.bounce_rate.data.covariates import Recipe, follow, keeping, plan
from kikime.bounce_rate.data.derived import Clock, on_timezone, read_times
from kikime.bounce_rate.data.exports import against_total, read_export, refuse_date_ranges, refuse_double_counting
from kikime.bounce_rate.data.groups import find_groups, group_column, group_labels, pair_codes
from kikime.bounce_rate.data.outcome import Counts, count_events
from kikime.bounce_rate.data.units import needed_units, over_time
from kikime.core.checks import Check
from kikime.core.collinear import first_dependent
from kikime.core.errors import InputError, as_list, quoted, require_at_most
from kikime.core.reading import Data, Read
from kikime.core.reading.tables import Table, for_side_table, read_table
from kikime.core.reading.values import Labels
from kikime.core.text import count

MOST_LEVELS = 500_000
_MANY_LEVELS = 100  # From here, it pays to know that a larger group is nested in this one.


@dataclass(frozen=True)
class Prepared:
    """The cells, and the way back to the rows: `counts` and `cell_of_row` have one entry for each row.

    `truth` is None unless the data is simulated. `units` are those that some covariate needs a deviation for.
    """

    cells: Cells
    counts: Counts
    cell_of_row: np.ndarray
    recipe: Recipe
    group_columns: dict[str, str]
    checks: tuple[Check, ...]
    notes: list[str]
    truth: dict[str, float] | None
    units: dict[str, np.ndarray]
    over_time: pd.DataFrame

    def with_group(self, name: str, unit: np.ndarray, within: str | None = None) -> "Prepared":
        """With the cells split by each row's `unit`, and a group for those units, or for each level's own of them."""
        cells, counts = self.cells, self.counts
        cell_of_row, example = distinct_rows([self.cell_of_row, unit], len(unit))
        old = self.cell_of_row[example]
        codes = {group: each[old] for group, each in cells.codes.items()}
        codes[name] = distinct_rows([*([codes[within]] if within else []), unit[example]], len(old))[0].astype(np.int32)
        split = Cells(
            trials=np.bincount(cell_of_row, counts.trials),
            events=np.bincount(cell_of_row, counts.events),
            covariates=cells.covariates[old],
            columns=cells.columns,
            codes=codes,
            levels=cells.levels | {name: pd.RangeIndex(codes[name].max() + 1)},
            parents=cells.parents | ({name: (within,)} if within else {}),
        )
        return replace(self, cells=split, cell_of_row=cell_of_row)


def prepare(
    data: Data,
    *,
    outcome: str | None,
    trials: str | None,
    outcome_kind: str | None,
    groups: Any,
    covariates: Any,
    categorical: Any,
    pages: Data | None,
    clock: Clock,
    read: Read,
) -> Prepared:
    """Read the export, count the events, find the groups and the covariates, and sum alike rows."""
    groups, covariates = (None if given is None else as_list(given) for given in (groups, covariates))
    table, completeness = read_export(
        data, read, [outcome, trials, *(groups or []), *(covariates or [])], clock.timezone
    )
    page_table = None if pages is None else read_table(pages, for_side_table(read), [*(groups or []), *names.PAGE])
    clock = replace(clock, column=clock.column and table.column(clock.column))
    counts = count_events(table, outcome, trials, outcome_kind)
    notes = [*table.notes, *(page_table.notes if page_table else ()), counts.note]
    if not any(
        table.find(name) == table.find(*names.DATE_RANGE)
        for name in [*(groups or []), *(covariates or [])]
        if table.find(name)
    ):
        refuse_date_ranges(table)
    if counts.event.harmful:
        refuse_double_counting(table)
    checks = completeness + counts.checks + against_total(table, counts.trials_column, counts.trials.sum())
    if not (used := counts.trials > 0).all():
        notes.append(f"Left out {count(int((~used).sum()), 'row')} with no {counts.event.trials_name}.")
        table, counts = table.take(used), replace(counts, events=counts.events[used], trials=counts.trials[used])

    group_columns, interactions = find_groups(table, groups)
    labels = {group: group_labels(table, column) for group, column in group_columns.items()}
    when = None
    with suppress(InputError):  # Times that cannot be read matter only if a covariate needs them, and then it says so.
        when = read_times(table, clock)
    recipe, columns = plan(
        table,
        labels,
        covariates=covariates,
        categorical=categorical,
        pages=page_table,
        clock=clock,
        when=when,
        notes=notes,
    )
    notes += on_timezone(table, clock, recipe.covariates)
    if counts.outcome_column in [*group_columns.values(), *(table.find(each.name) for each in recipe.covariates)]:
        raise InputError(f"Column {counts.outcome_column!r} is the outcome, so it cannot explain it too.")
    labels = _worth_fitting(labels, group_columns, counts, notes)

    # The largest group first, which is the order that the fit needs.
    by_size = sorted(labels, key=lambda group: -len(labels[group].levels))
    cell_of_row, example = distinct_rows([*(labels[group].codes for group in by_size), *columns.values()], len(table))
    by_row, days = columns, when.days if when else None
    columns = {name: column[example] for name, column in by_row.items()}
    columns = _informative(columns, recipe, table, covariates is None, notes)
    units = needed_units(table, days, labels, {name: by_row[name] for name in columns})
    cells = Cells(
        trials=np.bincount(cell_of_row, counts.trials),
        events=np.bincount(cell_of_row, counts.events),
        covariates=np.array(list(columns.values()), dtype=float).reshape(len(columns), len(example)).T,
        columns=tuple(columns),
        codes={group: found.codes[example] for group, found in labels.items()},
        levels={group: pd.Index(found.levels) for group, found in labels.items()},
        parents={},
    )
    for name, parents in interactions.items():
        if set(parents) <= set(labels):
            cells = cells.with_interaction(name, parents)
    for inner, outer in combinations(by_size, 2):
        is_free = not cells.parents and len(labels[outer].levels) > _MANY_LEVELS
        if is_free and is_constant_within(cells.codes[outer], cells.codes[inner]):
            cells = replace(cells, parents={inner: (outer,)})
    group_columns = {group: group_columns[group] for group in labels}
    truth = dict(table.cells.attrs.get("truth", {})) if table.find("true_page_deviation") else None
    recipe, daily = keeping(recipe, list(columns)), over_time(days, counts.trials, counts.events)
    return Prepared(cells, counts, cell_of_row, recipe, group_columns, checks, notes, truth, units, daily)


def new_rows(
    data: Data, read: Read, cells: Cells, recipe: Recipe, groups: dict[str, str]
) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Rows to predict: the distinct ones' covariates and level codes (-1 if unknown), and each row's place in them."""
    table, _ = read_export(data, read, [*groups.values(), *cells.columns], recipe.clock.timezone)
    labels = {group: group_labels(table, group_column(table, column, group)) for group, column in groups.items()}
    columns = follow(table, recipe, labels)
    codes = {group: cells.levels[group].get_indexer(found.levels)[found.codes] for group, found in labels.items()}
    position, example = distinct_rows([*codes.values(), *columns.values()], len(table))
    codes = {group: values[example] for group, values in codes.items()}
    for name in cells.codes.keys() - codes.keys():
        is_pair = len(parents := cells.parents.get(name, ())) == 2
        codes[name] = (
            cells.levels[name].get_indexer(pair_codes(parents, codes, cells.sizes))
            if is_pair
            else np.full(len(example), -1)
        )
    covariates = np.array([columns[name][example] for name in cells.columns], dtype=float)
    return covariates.reshape(-1, len(example)).T, codes, position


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
