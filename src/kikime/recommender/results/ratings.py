"""The fitted ratings model: predictions for any rows, with intervals."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from kikime.core.errors import require_choice, require_level
from kikime.core.posterior import interval
from kikime.core.reading import Data, Read
from kikime.core.result import Result
from kikime.core.text import amount, count, listed
from kikime.recommender.data.fields import SPARE, Field, edges
from kikime.recommender.data.targets import Target, held_out_rows, new_rows
from kikime.recommender.ratings import machine, network
from kikime.recommender.ratings.gibbs import as_sparse, expected

if TYPE_CHECKING:  # Matplotlib is slow to import, and a fit does not need it.
    from matplotlib.figure import Figure

_BATCH = 50_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ratings(Result):
    """Kept draws of a factorization machine. `parameters` is (draw, level, pair factors + triple factors + 1).

    A network has `layers` too.
    """

    target: Target
    fields: tuple[Field, ...]
    rank: int
    order: int
    rows: int
    parameters: np.ndarray
    intercept: np.ndarray
    noise_sd: np.ndarray
    examples: pd.DataFrame
    layers: tuple[np.ndarray, ...]

    def predict(self, rows: Data, *, read: Read = None) -> np.ndarray:
        """The expected target, or the click probability, in each row.

        An unknown reader or article is taken as an average one, with a warning; `predict_interval` labels those rows.
        """
        design, unknown = new_rows(rows, read, self.fields)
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
        design, unknown = new_rows(rows, read, self.fields)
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

    def _latent(self, design: csr_array) -> Iterator[np.ndarray]:
        """Batches of predictions in standard units, shaped (draw, row)."""
        ranks = machine.ranks_of(self.rank, self.order)
        for start in range(0, design.shape[0], _BATCH):
            part = design[start : start + _BATCH]
            if self.layers:
                yield network.predict(part, self.parameters, self.layers)
            else:
                yield machine.predict(as_sparse(part), self.parameters, ranks) + self.intercept[:, None]

    def _mean(self, design: csr_array) -> np.ndarray:
        mean = np.concatenate([expected(part, self.target.binary).mean(axis=0) for part in self._latent(design)])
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
        from kikime.recommender.results import plots  # Slow to import.

        require_choice("kind", kind, ["fit"])
        if rows is None:
            return plots.fit(self.examples, self.target.name, "fitted rows")
        design, actual = held_out_rows(rows, self.fields, self.target)
        pairs = pd.DataFrame({"actual": actual, "predicted": self._mean(design)})
        return plots.fit(pairs, self.target.name, "held-out rows")

    def _answer(self) -> str:
        kind = "A neural" if self.layers else f"An order-{self.order}"
        model = f"{kind} factorization machine, fitted to {count(self.rows, 'row')},"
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
