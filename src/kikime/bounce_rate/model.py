"""The hierarchical logit's design, scaling and priors, laid out for elimination. Both methods use it.

    logit P(event) = intercept + covariates @ coefficients + one normal deviation for each group

The largest group is `outer`. An interaction that nests in it is `inner`. The coefficients and all other groups'
deviations make up the `rest`, which is small enough for dense algebra.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kikime.bounce_rate.cells import Cells
from kikime.core.compiled import kernel
from kikime.core.errors import require_at_most

INTERCEPT_PRIOR, COEFFICIENT_PRIOR, SCALE_PRIOR = 5.0, 2.5, 1.5  # The sds of two normals and a half-normal.
MOST_DENSE_LEVELS = 3_000


class Design(NamedTuple):
    """Each cell's row in the rest: its scaled covariates after a 1, and the positions of its other deviations."""

    fixed: np.ndarray
    others: np.ndarray


class Layer(NamedTuple):
    """A group that is eliminated. Level j holds the cells from `starts[j]`, and touches `columns[offsets[j]:...]`."""

    starts: np.ndarray
    offsets: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class Model:
    """Cells are sorted by outer and inner level; `order` gives their positions in `Cells`, and
    `inner_position` gives each of the interaction's levels its position in the inner layer.

    An absent layer has a level for each level of the one around it, no columns, and a group of None.
    """

    groups: tuple[str, ...]
    sizes: tuple[int, ...]
    order: np.ndarray
    trials: np.ndarray
    events: np.ndarray
    design: Design
    centre: np.ndarray
    scale: np.ndarray
    outer: Layer
    inner: Layer
    outer_group: int | None
    inner_group: int | None
    outer_of_inner: np.ndarray
    inner_position: np.ndarray
    rest_slices: dict[int, slice]
    rest_size: int

    @property
    def fixed_prior(self) -> np.ndarray:
        """The prior sd of the intercept and of each scaled coefficient."""
        return np.array([INTERCEPT_PRIOR, *[COEFFICIENT_PRIOR] * len(self.centre)])

    def rest_precision(self, scales: np.ndarray) -> np.ndarray:
        """The prior precision of each entry of the rest."""
        others = [np.full(self.sizes[group], scales[group]) for group in self.rest_slices]
        return np.concatenate([self.fixed_prior, *others]) ** -2.0

    def in_user_units(self, coefficients: np.ndarray) -> np.ndarray:
        """Draws of the intercept where all covariates are zero, and of log-odds per unit as given."""
        slopes = coefficients[:, 1:] / self.scale
        return np.column_stack([coefficients[:, 0] - slopes @ self.centre, slopes])


def build(cells: Cells) -> Model:
    """Scale the covariates and choose the layers."""
    groups, sizes = tuple(cells.codes), cells.sizes
    inner = next(iter(cells.parents), None)
    outer = max(cells.parents[inner] if inner else groups, key=sizes.__getitem__, default=None)
    others = [group for group in groups if group not in (inner, outer)]
    dense = sum(sizes[group] for group in others)
    require_at_most(
        dense,
        MOST_DENSE_LEVELS,
        f"levels outside the largest group, {outer!r}",
        "Merge rare levels, or use channels in place of sources.",
    )

    nothing = np.zeros(len(cells.trials), np.int32)
    outer_codes = cells.codes[outer] if outer else nothing
    inner_codes = cells.codes[inner] if inner else outer_codes
    order = np.argsort(outer_codes.astype(np.int64) << 32 | inner_codes, kind="stable")
    outer_codes, inner_codes = outer_codes[order], inner_codes[order]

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
    inner_layer = _layer(inner_codes, design, ends[-1], present=inner is not None)
    return Model(
        groups=groups,
        sizes=tuple(sizes[group] for group in groups),
        order=order,
        trials=cells.trials[order],
        events=cells.events[order],
        design=design,
        centre=centre,
        scale=scale,
        outer=_layer(outer_codes, design, ends[-1], present=outer is not None),
        inner=inner_layer,
        outer_group=groups.index(outer) if outer else None,
        inner_group=groups.index(inner) if inner else None,
        outer_of_inner=outer_codes[inner_layer.starts[:-1]],
        inner_position=np.argsort(inner_codes[inner_layer.starts[:-1]]),
        rest_slices={groups.index(group): slice(ends[at], ends[at + 1]) for at, group in enumerate(others)},
        rest_size=ends[-1],
    )


def _layer(codes: np.ndarray, design: Design, width: int, present: bool) -> Layer:
    starts = np.append(np.flatnonzero(np.diff(codes, prepend=-1)), len(codes))
    if not present:
        return Layer(starts, np.zeros(len(starts), np.int32), np.zeros(0, np.int32))
    return Layer(starts, *_touched(starts, design.others, design.fixed.shape[1], width))


@kernel
def _touched(starts: np.ndarray, others: np.ndarray, fixed: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the entries of the rest that its cells involve, in order."""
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
