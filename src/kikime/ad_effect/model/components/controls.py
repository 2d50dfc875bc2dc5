"""Control series, of which there may be more than there are periods.

Each is standardised. Their mean gets a vague prior, and each one's own coefficient a normal prior of a learned scale.
Columns are rotated to the controls' principal axes, which loses nothing under that prior, and merges collinear ones.
"""

from dataclasses import dataclass, field

import numpy as np

from kikime.ad_effect.model.components.base import Regression, Yardstick


@dataclass(frozen=True, kw_only=True)
class Controls(Regression):
    """`axes` (axis, control) are the principal axes that the data has, and `sds` the controls' own sds."""

    axes: np.ndarray
    sds: dict[str, float] = field(default_factory=dict)

    def rows(self, normal: np.ndarray, coefficients: np.ndarray, unit: float) -> dict[str, np.ndarray]:
        each = coefficients[:, :1] / len(self.sds) + coefficients[:, 1:] @ self.axes
        if 0 < len(self.axes) < len(self.sds):  # Along the other axes, the posterior is the prior.
            prior = np.random.default_rng(0).standard_normal(each.shape) * self.prior_sd(normal)[:, -1:]
            each += prior - prior @ self.axes.T @ self.axes
        return {name: unit * each[:, at] / sd for at, (name, sd) in enumerate(self.sds.items())}


def controls(series: dict[str, np.ndarray], yardstick: Yardstick) -> list[Regression]:
    """One component for all the controls, if there are any."""
    if not series:
        return []
    columns = np.column_stack(list(series.values()))
    seen = columns[yardstick.observed]
    sds = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1)
    columns = (columns - seen.mean(axis=0)) / sds
    _, sizes, axes = np.linalg.svd(columns, full_matrices=False)
    axes = axes[(sizes > 1e-8 * sizes[0]) & (len(series) > 1)]
    return [
        Controls(
            name="the controls",
            columns=np.column_stack([columns.mean(axis=1), columns @ axes.T]),
            sd=np.append(yardstick.vague, np.full(len(axes), yardstick.moderate / np.sqrt(len(series)))),
            shrunk=np.arange(1 + len(axes)) > 0,
            axes=axes,
            sds=dict(zip(series, sds, strict=True)),
        )
    ]


def tracks(series: dict[str, np.ndarray], y: np.ndarray, observed: np.ndarray) -> bool:
    """Whether five controls or more each move closely with the sales."""
    if len(series) < 5:
        return False
    columns = np.array([y, *series.values()])[:, observed]
    columns -= columns.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(columns, axis=1)
    return bool(np.sum(columns[1:] @ columns[0] > 0.5 * norms[1:] * norms[0]) >= 5)
