"""The grouping columns, such as page and referrer, and the interactions between them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from kikime.bounce_rate.data import names
from kikime.core.errors import InputError, Option, as_list, quoted, require_at_most
from kikime.core.reading import values
from kikime.core.reading.addresses import plain_addresses
from kikime.core.reading.tables import Table


def find_groups(table: Table, groups: Any) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """Each group's column, and each interaction's two groups."""
    if groups is None:
        columns = {role: found for role, known in names.GROUPS.items() if (found := table.find(*known))}
        if not columns and not table.find(*names.TIME):
            raise InputError(
                f"There is no landing page or source column among {quoted(table.names, 12)}. Name one with ",
                Option("groups"),
                ".",
            )
        return columns, {}
    columns = {}
    interactions: dict[str, tuple[str, ...]] = {}
    for group in map(str, as_list(groups)):
        parts = (group,) if table.find(group) else tuple(group.split(":"))
        if len(set(parts)) != len(parts) or len(parts) > 2:
            raise InputError(f"An interaction joins two different groups, as 'page:referrer' does; {group!r} does not.")
        columns |= {part: group_column(table, part) for part in parts}
        interactions |= {group: parts} if len(parts) == 2 else {}
    require_at_most(len(columns), 4, "groups", "Give those with few levels as covariates.")
    return columns, interactions


def group_column(table: Table, *spellings: str) -> str:
    """A group's column under any of these names, or under an analytics tool's name for the last."""
    return table.find(*spellings, *names.GROUPS.get(spellings[-1], ())) or table.column(spellings[0])


def group_labels(table: Table, column: str) -> values.Labels:
    """A group's levels. Addresses that differ only by tracking parameters or a trailing slash are one level."""
    found = values.labels(table, column)
    return found.renamed(plain_addresses(found.levels.mask(found.levels == "", names.NOT_SET))).sorted()


def pair_codes(parents: Sequence[str], codes: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> np.ndarray:
    """One number for each pair of levels, and -1 where either level is unknown."""
    first, second = (codes[parent].astype(np.int64) for parent in parents)
    return np.where((first < 0) | (second < 0), -1, first * sizes[parents[1]] + second)


def plain_page(page: object) -> str:
    """One name, as its level is written."""
    return str(plain_addresses(values.labels_of(pd.Series([page])).levels)[0])
