"""The fitted ratings model: predictions for any rows, with intervals."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from kikime.core import values
from kikime.core.errors import require_level
from kikime.core.posterior import interval
from kikime.core.result import Result
from kikime.core.saving import saved
from kikime.core.tables import Data, Read, read_table
from kikime.core.text import amount, count, listed
from kikime.recommender import machine
from kikime.recommender.fields import Field, edges, encode
from kikime.recommender.gibbs import SPARE, as_sparse

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATCH = 50_000


@saved
@dataclass(frozen=True)
class Target:
    """What is predicted. The model sees (target - centre) / scale, and predictions stay within the seen range."""

    name: str
    binary: bool
    centre: float
    scale: float
    lowest: float
    highest: float


@saved
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ratings(Result):
    """Kept draws of a factorization machine. `parameters` is (draw, level, pair factors + triple factors + 1)."""

    target: Target
    fields: tuple[Field, ...]
    rank: int
    order: int
    rows: int
    parameters: np.ndarray
    intercept: np.ndarray
    noise_sd: np.ndarray
    examples: pd.DataFrame

    def predict(self, rows: Data, *, read: Read = None) -> np.ndarray:
        """The expected target, or the click probability, in each row.

        An unknown reader or article is taken as an average one, with a warning; `predict_interval` labels those rows.
        """
        design, unknown = self._encode(rows, read)
        if strangers := int(unknown.iloc[:, :2].any(axis=1).sum()):
            warnings.warn(
                f"{count(strangers, 'row')} with an unknown reader or article got a fallback prediction; "
                "the basis column of predict_interval() says which.",
                stacklevel=2,
            )
        return self._mean(design)

    def predict_interval(self, rows: Data, level: float = 0.9, *, read: Read = None) -> pd.DataFrame:
        """`mean`, `lower` and `upper` for a new target in each row (for a 0/1 target, for its probability).

        `basis` is "personal", or names the unknown values for which the row got a fallback.
        """
        require_level(level)
        design, unknown = self._encode(rows, read)
        mean = self._mean(design)
        # For the spread, an unknown level is a fresh draw from its field's prior.
        spread = design.copy()
        spread.indices += np.isin(spread.indices, edges(self.fields)[1:] - SPARE)
        if self.target.binary:
            lower, upper = np.hstack([special.ndtr(interval(part, level)) for part in self._latent(spread)])
        else:
            sd = np.sqrt(
                np.concatenate([part.var(axis=0) for part in self._latent(spread)]) + np.mean(self.noise_sd**2)
            )
            half = special.ndtri((1 + level) / 2) * sd * self.target.scale
            lower, upper = np.clip([mean - half, mean + half], self.target.lowest, self.target.highest)
        patterns, pattern = np.unique(unknown.to_numpy() @ 2 ** np.arange(unknown.shape[1]), return_inverse=True)
        strange = [[name for bit, name in enumerate(unknown) if code >> bit & 1] for code in patterns]
        basis = np.array(
            [f"fallback: unknown {listed(names)}" if names else "personal" for names in strange], dtype=object
        )
        table = pd.DataFrame({"mean": mean, "lower": lower, "upper": upper, "basis": basis[pattern]})
        return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table

    def _encode(self, rows: Data, read: Read) -> tuple[csr_array, pd.DataFrame]:
        return encode(read_table(rows, read, expected=[field.column for field in self.fields]), self.fields)

    def _latent(self, design: csr_array) -> Iterator[np.ndarray]:
        """Batches of predictions in standard units, shaped (draw, row)."""
        shape = shape_of(self.rank, self.order)
        for start in range(0, design.shape[0], _BATCH):
            yield (
                machine.predict(as_sparse(design[start : start + _BATCH]), self.parameters, shape)
                + self.intercept[:, None]
            )

    def _mean(self, design: csr_array) -> np.ndarray:
        link = special.ndtr if self.target.binary else np.asarray
        mean = np.concatenate([link(part).mean(axis=0) for part in self._latent(design)])
        return np.clip(self.target.centre + self.target.scale * mean, self.target.lowest, self.target.highest)

    def summary(self) -> pd.DataFrame:
        """For each field: its levels, the sd of their biases in the target's units, and the size of their factors."""
        rows = {}
        for field, first in zip(self.fields, edges(self.fields), strict=False):
            own = self.parameters[:: max(1, len(self.parameters) // 10), first : first + len(field.levels)]
            rows[field.column] = {
                "kind": field.kind,
                "levels": len(field.levels),
                "sd_bias": float(own[..., -1].std(axis=1).mean()) * self.target.scale if own.size else 0.0,
                "rms_factor": float(np.sqrt(np.mean(own[..., :-1] ** 2))) if own[..., :-1].size else 0.0,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def plot(self, kind: str = "fit", rows: Data | None = None) -> "Figure":
        """Predicted against actual, on a sample of the fitted rows, or on `rows` that have the target."""
        from kikime.core.plotting import draw
        from kikime.recommender.plots import fit

        if rows is None:
            return draw({"fit": fit}, kind, self, self.examples, "fitted rows")
        table = read_table(rows, expected=[self.target.name])
        actual = values.filled_numbers(table, table.column(self.target.name), "every row needs a target to plot.")
        pairs = pd.DataFrame({"actual": actual, "predicted": self._mean(encode(table, self.fields)[0])})
        return draw({"fit": fit}, kind, self, pairs, "held-out rows")

    def _answer(self) -> str:
        model = f"An order-{self.order} factorization machine, fitted to {count(self.rows, 'row')},"
        if self.target.binary:
            return f"{model} predicts the probability of {self.target.name}."
        if self.target.lowest == self.target.highest:
            return f"Every row has {self.target.name} of {self.target.lowest:g}, so there is nothing to predict."
        noise = self.noise_sd * self.target.scale
        mean, low, high = (amount(value) for value in (noise.mean(), *interval(noise)))
        return (
            f"{model} predicts {self.target.name} up to a noise of sd {mean} (95% interval {low} to {high}), against "
            f"{amount(self.target.scale)} with no model."
        )


def shape_of(rank: int, order: int) -> machine.Shape:
    """How a level's parameters are laid out."""
    return machine.Shape(rank * (order >= 2), rank * (order >= 3))
