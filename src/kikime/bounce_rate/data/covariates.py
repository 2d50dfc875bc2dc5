"""Choose the covariates and where each comes from, in a recipe that `predict` follows again on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.derived import DERIVED, Clock, NeedsTimezone, When, derive
from kikime.bounce_rate.data.encoding import Covariate, describe, encode, encode_flag
from kikime.bounce_rate.data.groups import group_column, group_labels
from kikime.core.errors import InputError, Option, as_list, require_at_most, suggestion
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.layout import name_key
from kikime.core.reading.tables import Table
from kikime.core.text import count

MOST_COLUMNS = 100


@dataclass(frozen=True)
class Recipe(Frozen):
    """`pages` holds the joined table's numeric columns, indexed by the levels of `pages_group`."""

    covariates: tuple[Covariate, ...]
    clock: Clock
    pages: pd.DataFrame
    pages_group: str


def plan(
    table: Table,
    groups: dict[str, values.Labels],
    *,
    covariates: Any,
    categorical: Any,
    pages: Table | None,
    clock: Clock,
    when: When | None,
    notes: list[str],
) -> tuple[Recipe, dict[str, np.ndarray]]:
    """Decide what each covariate is. Returns the recipe, and the numeric columns of the table's own rows."""
    as_category = {name_key(name) for name in as_list(categorical)}
    pages_group, key = _join_key(pages, groups)
    offered = [pages.column(name) for name in pages.names if name != key] if pages else []
    if covariates is None:
        usable = [name for name in offered if pages and _is_usable(pages, name, notes)]
        wanted = list({name_key(name): name for name in [*names.COVARIATES, *usable, *as_list(categorical)]}.values())
    else:
        wanted = list(dict.fromkeys(map(str, as_list(covariates))))
    joined = [name for name in wanted if pages and pages.find(name) and not table.find(name)]
    try:
        derived = derive(table, [name for name in wanted if not table.find(name)], clock, when)
    except NeedsTimezone as error:
        if covariates is not None or clock.column:
            raise
        notes.append(f"Left out holiday and daytime. {error}")
        derived = derive(table, ["desktop", "returning"], clock)

    planned = []
    for name in wanted:
        if name in joined and pages:
            planned.append(describe(pages, name, as_category))
        elif table.find(name):
            if name_key(name) in map(name_key, names.DEFINES_BOUNCE):
                raise InputError(f"Column {name!r} is part of how a bounce is defined, so it cannot explain one.")
            planned.append(describe(table, name, as_category))
        elif name in derived:
            planned.append(Covariate(name, "flag", ("unknown",) * bool(np.isnan(derived[name]).any())))
        elif covariates is not None or name not in names.COVARIATES:
            _refuse_missing(name, [*table.names, *offered])
    require_at_most(
        sum(len(each.columns) for each in planned),
        MOST_COLUMNS,
        "covariate columns",
        "Give a category with many levels as a group.",
    )

    by_page = pd.DataFrame()
    if pages and joined:
        by_page = _page_columns(
            pages, key, [each for each in planned if each.name in joined], groups[pages_group], notes
        )
    recipe = Recipe(tuple(planned), clock, by_page, pages_group)
    return recipe, _columns(table, recipe, derived, groups)


def follow(table: Table, recipe: Recipe, groups: dict[str, values.Labels]) -> dict[str, np.ndarray]:
    """The numeric columns of new rows."""
    absent = [each.name for each in recipe.covariates if not table.find(each.name)]
    return _columns(table, recipe, derive(table, absent, recipe.clock), groups)


def keeping(recipe: Recipe, columns: list[str]) -> Recipe:
    """The recipe without covariates that were left out, so that `predict` does not ask for them."""
    return replace(recipe, covariates=tuple(each for each in recipe.covariates if set(each.columns) & set(columns)))


def _refuse_missing(name: str, known: list[str]) -> None:
    if name in DERIVED:
        raise InputError(
            f"There is no column {name!r}, and none to derive it from. For a time column, give ", Option("time"), "."
        )
    raise InputError(f"There is no column {name!r}. {suggestion(name, [*known, *DERIVED])}")


def _join_key(pages: Table | None, groups: dict[str, values.Labels]) -> tuple[str, str]:
    if pages is None:
        return "", ""
    if not groups:
        raise InputError("A pages table needs a group to join on.")
    group = next((name for name in groups if pages.find(name, *names.GROUPS.get(name, ()))), next(iter(groups)))
    return group, group_column(pages, group)


def _is_usable(pages: Table, column: str, notes: list[str]) -> bool:
    """A title or an address describes one page alone, and would only repeat the page's own effect."""
    is_text = not values.looks_numeric(pages, column)
    unique = is_text and len(values.labels(pages, column).levels) > max(2, min(20, len(pages) / 2))
    if unusable := unique or name_key(column) in map(name_key, names.DEFINES_BOUNCE):
        notes.append(
            f"Left out {column!r} of the pages table: {'too many values' if unique else 'it defines a bounce'}."
        )
    return not unusable


def _page_columns(
    pages: Table, key: str, planned: list[Covariate], used: values.Labels, notes: list[str]
) -> pd.DataFrame:
    addresses = group_labels(pages, key)
    columns = {name: column for each in planned for name, column in encode(pages, each).items()}
    frame = pd.DataFrame(columns, dtype=float).set_axis(addresses.levels.to_numpy(dtype=object)[addresses.codes])
    differs = frame.index.duplicated() & ~frame.reset_index(names="").duplicated().to_numpy()
    pages.refuse(key, differs, "the pages table has this page twice, with different values.")
    frame = frame[~frame.index.duplicated()]
    if (missing := ~used.levels.isin(frame.index)).all():
        raise InputError(
            f"The pages table matches no page: it has {frame.index[0]!r}, and the data has {used.levels[0]!r}."
        )
    if missing.any():
        notes.append(f"The pages table lacks {count(int(missing.sum()), 'page')}; they get its average values.")
    return frame


def _columns(
    table: Table, recipe: Recipe, derived: dict[str, np.ndarray], groups: dict[str, values.Labels]
) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for each in recipe.covariates:
        if table.find(each.name):
            columns |= encode(table, each)
        elif each.name in derived:
            columns |= encode_flag(each, derived[each.name])
        elif set(each.columns) <= set(recipe.pages.columns):
            codes, levels = groups[recipe.pages_group]
            known = recipe.pages[each.columns].reindex(levels).fillna(recipe.pages.mean())
            columns |= {name: known[name].to_numpy()[codes] for name in each.columns}
        else:
            _refuse_missing(each.name, table.names)
    return columns
