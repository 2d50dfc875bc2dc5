"""Run either method, and judge the result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.inference import criticism, nuts
from kikime.bounce_rate.inference.draws import Draws, from_approximation
from kikime.bounce_rate.inference.variational import Approximation, approximate
from kikime.bounce_rate.model.design import Model, build
from kikime.core.checks import Check, convergence, try_harder_once
from kikime.core.posterior import CHAINS

_STAN_WORK = 300_000
_MEND = "Try more draws, or fewer groups and covariates."


@dataclass(frozen=True)
class Fitted:
    """Cells with their model and the fast method's fit, from which Stan starts too."""

    cells: Cells
    model: Model
    approximation: Approximation

    @cached_property
    def residuals(self) -> criticism.Residuals:
        """What the checks look at."""
        return criticism.residuals(self.cells, self.model, self.approximation)

    @property
    def suits_stan(self) -> bool:
        """Whether Stan would take under five minutes."""
        # In cells: levels are dear to return, and the dense block is factored at every step.
        work = len(self.cells.trials) + 8 * sum(self.model.sizes) + self.model.dense_size**2
        return work <= _STAN_WORK


@dataclass(frozen=True)
class Posterior:
    """Draws, and whether they can be relied on."""

    draws: Draws
    checks: tuple[Check, ...]


def fit_fast(cells: Cells) -> Fitted:
    """The fast method, trying harder once."""
    model = build(cells)
    return Fitted(cells, model, try_harder_once(lambda harder: approximate(model, harder)))


def sample(fitted: Fitted, method: str, *, draws: int | None, seed: int) -> Posterior:
    """Draws by either method."""
    if method == "fast":
        count = (draws or 4000) // CHAINS * CHAINS
        found = from_approximation(fitted.model, fitted.approximation, count, np.random.default_rng(seed))
        return Posterior(found, fitted.approximation.checks)

    def attempt(harder: bool) -> Posterior:
        count = (draws or 4000) * (2 if harder else 1)
        found, divergences = nuts.sample(fitted.model, fitted.approximation, draws=count, harder=harder, seed=seed)
        judged = np.column_stack([found.coefficients, found.scales]).T
        chains = judged.reshape(len(judged), CHAINS, -1)
        return Posterior(found, convergence(chains, chains, divergences, _MEND))

    return try_harder_once(attempt)
