"""What a component is. Sales are in standard units throughout, in which a usual change between periods is about 1."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

LOG_SCALE_SD = 1.5  # The prior sd of the log of a learned scale.


class Component(ABC):
    """Its methods take `normal`, shaped (draw, `parameters`): standard normals that it maps onto its priors."""

    @property
    @abstractmethod
    def parameters(self) -> int:
        """How many parameters it has, apart from its coefficients."""

    @abstractmethod
    def prior_sd(self, normal: np.ndarray) -> np.ndarray:
        """The prior sd of each coefficient, shaped (draw, column)."""

    @property
    def prior_mean(self) -> np.ndarray:
        """Each coefficient's prior mean. One whose mean is above zero has a fixed sd, and may not be negative."""
        return np.zeros(self.prior_sd(np.zeros((1, self.parameters))).size)

    @abstractmethod
    def rows(self, normal: np.ndarray, coefficients: np.ndarray, unit: float) -> dict[str, np.ndarray]:
        """Draws of its rows of the summary. `unit` is one standard unit, in the user's."""


@dataclass(frozen=True)
class Regression(Component):
    """Fixed `columns` (period, column). The `sd` of those that are `shrunk` is multiplied by one learned scale.

    `reported` gives a row of the summary as weights on the coefficients.
    """

    name: str
    columns: np.ndarray
    sd: np.ndarray
    shrunk: np.ndarray | bool = False
    reported: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def parameters(self) -> int:
        return int(np.any(self.shrunk))

    def prior_sd(self, normal: np.ndarray) -> np.ndarray:
        return self.sd * np.exp(LOG_SCALE_SD * normal.sum(axis=1, keepdims=True) * self.shrunk)

    def rows(self, normal: np.ndarray, coefficients: np.ndarray, unit: float) -> dict[str, np.ndarray]:
        return {name: unit * coefficients @ weights for name, weights in self.reported.items()}


class Effect(Component):
    """A component whose columns depend on its parameters, and whose sum is a lift. It is zero outside its `window`."""

    name: str
    window: slice

    @abstractmethod
    def columns(self, normal: np.ndarray) -> np.ndarray:
        """Shaped (draw, period of the window, column)."""

    @abstractmethod
    def rough_columns(self, periods: int) -> np.ndarray:
        """A few fixed columns over all the periods, the main one first, for a first look at the sales."""

    @abstractmethod
    def sized(self, noise: float, rough: float, sales: float, most: np.ndarray) -> "Effect":
        """With its priors set by the noise's sd, its own largest value at a first look, and the usual sales.

        `most` is the most that anything can have added in each period.
        """

    def added(self, normal: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """What it adds to sales, shaped (draw, period of the window)."""
        return np.einsum("dtk,dk->dt", self.columns(normal), coefficients)


@dataclass(frozen=True)
class Yardstick:
    """What priors are sized by: the observed periods, and the sd of sales in them."""

    observed: np.ndarray
    sd: float

    @property
    def vague(self) -> float:
        """A prior sd that no effect on these sales comes near."""
        return 10 * self.sd

    @property
    def moderate(self) -> float:
        """The median of a learned scale: halfway, in logs, from the noise to all the variation in sales."""
        return float(np.sqrt(self.sd))

    def single(self, name: str, column: np.ndarray, *, reported: bool) -> Regression:
        """One column, whose coefficient has a vague prior."""
        seen = column[self.observed]
        sd = seen.std() or 1.0
        shown = {name: np.array([1 / sd])} if reported else {}
        return Regression(name, ((column - seen.mean()) / sd)[:, None], np.array([self.vague]), reported=shown)


def padded(values: np.ndarray, *shape: int) -> np.ndarray:
    """With zeros up to this shape, as Stan has no ragged arrays."""
    return np.pad(values, [(0, size - has) for size, has in zip(shape, values.shape, strict=True)])


def parameter_places(free: list[bool], own: slice, left_out: np.ndarray) -> np.ndarray:
    """Where Stan finds each of a component's parameters, counting from 1. Those that are not `free` are `left_out`."""
    places = left_out.copy()
    places[free] = 1 + np.arange(own.start, own.stop)
    return places
