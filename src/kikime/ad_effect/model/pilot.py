"""A first look at the series: a level and a regression, by least squares. It sizes the priors and finds what is odd."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kikime.ad_effect.model import baseline

RATIOS = (0.01, 0.06, 0.2, 0.6, 2.0)  # Of the level's step to the noise.


@dataclass(frozen=True)
class Pilot:
    """Arrays are (period,). `parts` holds each term's fit, and `errors` the standardised one-step forecast errors.

    `sd` is that of the changes in level plus noise, over the square root of 2. `score` is the log-likelihood.
    """

    parts: dict[str, np.ndarray]
    level: np.ndarray
    errors: np.ndarray
    sd: float
    ratio: float
    score: float

    @property
    def fitted(self) -> np.ndarray:
        """The level and all the terms."""
        return self.level + sum(self.parts.values())


def first_look(
    y: np.ndarray, terms: Mapping[str, np.ndarray], observed: np.ndarray, ratios: Sequence[float] = RATIOS
) -> Pilot:
    """Generalised least squares at the best of some `ratios`, by restricted likelihood. Terms are (period, column)."""
    seen, y = baseline.observations(observed, np.ones(len(y))), np.where(observed, y, 0)
    columns, fits = np.column_stack([*terms.values(), y]), []
    for ratio in ratios:
        gains = baseline.kalman_filter(seen, np.array([ratio, 1, 0], float))
        white = baseline.whiten(gains, columns, 0)
        gram = white.T @ white
        sizes, axes = np.linalg.eigh(gram[:-1, :-1])
        sizes, axes = sizes[sizes > 1e-8], axes[:, sizes > 1e-8]
        coefficients = axes @ (gram[-1, :-1] @ axes / sizes)
        errors, free = white @ np.append(-coefficients, 1), max(observed.sum() - 1 - len(sizes), 1)
        noise = max(np.sqrt(errors @ errors / free), 1e-4 * y[observed].std())
        score = gains.log_determinant - free * np.log(noise)
        fits.append((score - np.log(sizes).sum() / 2, score, ratio, noise, coefficients, errors))
    _, score, ratio, noise, coefficients, errors = max(fits, key=lambda fit: fit[0])
    split = np.split(coefficients, np.cumsum([term.shape[1] for term in terms.values()]))
    parts = {name: term @ each for (name, term), each in zip(terms.items(), split, strict=False)}
    level = baseline.draw_level(seen, np.array([ratio, 1, 0], float), y - sum(parts.values()), np.zeros(len(y)))
    return Pilot(parts, level, errors / noise, float(noise * np.sqrt(1 + ratio**2 / 2)), ratio, float(score))
