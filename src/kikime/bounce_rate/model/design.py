"""The hierarchical logit's design, scaling and priors, laid out for elimination. Both methods use it.

    logit P(event) = intercept + covariates @ coefficients + one normal deviation for each group

The effects fall into three blocks. The `main` block is the largest group's deviations, and the `nested` block those of
an interaction within it; the precision of each is diagonal. The `dense` block is the coefficients and the other groups'
deviations, which are few enough for dense algebra.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kikime.bounce_rate.data.cells import Cells
from kikime.core.compiled import kernel
from kikime.core.errors import require_at_most

INTERCEPT_PRIOR, COEFFICIENT_PRIOR, SCALE_PRIOR = 5.0, 2.5, 1.5  # The sds of two normals and a half-normal.
MOST_DENSE_LEVELS = 3_000


class Design(NamedTuple):
    """Each cell's row in the dense block: a 1 and its scaled covariates, and the positions of its deviations."""

    fixed: np.ndarray
    others: np.ndarray


class Block(NamedTuple):
    """A diagonal block. Level j holds the cells from `starts[j]`, and touches `columns[offsets[j]:...]`."""

    starts: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class Model:
    """Cells are sorted by main and nested level; `order` gives their positions in `Cells`, and
    `nested_position` gives each of the interaction's levels its position in the nested block.

    An absent block has a level for each level of the one around it, no columns, and a group of None.
    """

    groups: tuple[str, ...]
    sizes: tuple[int, ...]
    order: np.ndarray
    trials: np.ndarray
    events: np.ndarray
    design: Design
    centre: np.ndarray
    scale: np.ndarray
    main: Block
    nested: Block
    main_group: int | None
    nested_group: int | None
    main_of_nested: np.ndarray
    nested_position: np.ndarray
    dense_slices: dict[int, slice]
    dense_size: int

    @property
    def fixed_prior(self) -> np.ndarray:
        """The prior sd of the intercept and of each scaled coefficient."""
        return np.array([INTERCEPT_PRIOR, *[COEFFICIENT_PRIOR] * len(self.centre)])

    def dense_precision(self, scales: np.ndarray) -> np.ndarray:
        """The prior precision of each entry of the dense block."""
        others = [np.full(self.sizes[group], scales[group]) for group in self.dense_slices]
        return np.concatenate([self.fixed_prior, *others]) ** -2.0

    def in_user_units(self, coefficients: np.ndarray) -> np.ndarray:
        """Draws of the intercept where all covariates are zero, and of log-odds per unit as given."""
        slopes = coefficients[:, 1:] / self.scale
        return np.column_stack([coefficients[:, 0] - slopes @ self.centre, slopes])


def blocks(cells: Cells) -> tuple[str | None, str | None, list[str]]:
    """The main group, the nested one, and those of the dense block."""
    nested = max(cells.parents, key=cells.sizes.__getitem__, default=None)
    main = max(cells.parents[nested] if nested else cells.codes, key=cells.sizes.__getitem__, default=None)
    return main, nested, [group for group in cells.codes if group not in (nested, main)]


def build(cells: Cells) -> Model:
    """Scale the covariates and choose the blocks."""
    groups, sizes, (main, nested, others) = tuple(cells.codes), cells.sizes, blocks(cells)
    dense = sum(sizes[group] for group in others)
    require_at_most(
        dense,
        MOST_DENSE_LEVELS,
        f"levels outside the largest group, {main!r}",
        "Merge rare levels, or use channels in place of sources.",
    )

    nothing = np.zeros(len(cells.trials), np.int32)
    main_codes = cells.codes[main] if main else nothing
    nested_codes = cells.codes[nested] if nested else main_codes
    order = np.argsort(main_codes.astype(np.int64) << 32 | nested_codes, kind="stable")
    main_codes, nested_codes = main_codes[order], nested_codes[order]

    share = cells.trials / cells.trials.sum()
    centre = share @ cells.covariates
    fixed = np.ones((len(order), 1 + len(centre)))
    fixed[:, 1:] = cells.covariates[order] - centre
    is_flag = ((cells.covariates == 0) | (cells.covariates == 1)).all(axis=0)
    scale = np.where(is_flag, 1, np.sqrt(share[order] @ fixed[:, 1:] ** 2).clip(1e-300))
    fixed[:, 1:] /= scale

    ends = np.cumsum([fixed.shape[1], *(sizes[group] for group in others)]).tolist()
    positions = np.empty((len(order), len(others)), np.int32)
    for at, group in enumerate(others):
        positions[:, at] = ends[at] + cells.codes[group][order]
    design = Design(fixed, positions)
    nested_block = _block(nested_codes, design, ends[-1], present=nested is not None)
    return Model(
        groups=groups,
        sizes=tuple(sizes[group] for group in groups),
        order=order,
        trials=cells.trials[order],
        events=cells.events[order],
        design=design,
        centre=centre,
        scale=scale,
        main=_block(main_codes, design, ends[-1], present=main is not None),
        nested=nested_block,
        main_group=groups.index(main) if main else None,
        nested_group=groups.index(nested) if nested else None,
        main_of_nested=main_codes[nested_block.starts[:-1]],
        nested_position=np.argsort(nested_codes[nested_block.starts[:-1]]),
        dense_slices={groups.index(group): slice(ends[at], ends[at + 1]) for at, group in enumerate(others)},
        dense_size=ends[-1],
    )


def _block(codes: np.ndarray, design: Design, width: int, present: bool) -> Block:
    starts = np.append(np.flatnonzero(np.diff(codes, prepend=-1)), len(codes))
    if not present:
        return Block(starts, np.zeros(len(starts), np.int32), np.zeros(0, np.int32))
    return Block(starts, *_touched(starts, design.others, design.fixed.shape[1], width))


@kernel
def _touched(starts: np.ndarray, others: np.ndarray, fixed: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the entries of the dense block that its cells involve, in order."""
    levels = len(starts) - 1
    offsets, columns = np.zeros(levels + 1, np.int32), np.empty(levels * fixed + others.size, np.int32)
    last_seen, end = np.full(width, -1), 0
    for level in range(levels):
        for column in range(fixed):
            columns[end + column] = column
        end += fixed
        for column in others[starts[level] : starts[level + 1]].ravel():
            if last_seen[column] != level:
                last_seen[column], at = level, end
                while columns[at - 1] > column:
                    columns[at], at = columns[at - 1], at - 1
                columns[at], end = column, end + 1
        offsets[level + 1] = end
    return offsets, columns[:end].copy()
