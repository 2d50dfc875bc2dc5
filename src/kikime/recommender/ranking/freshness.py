"""Freshness: what an article's recent reads and age say about its next reads, with weights learned from the log."""

from dataclasses import dataclass

import numpy as np

from kikime.recommender.data.log import DAILY_READS, Log

HALF_LIVES = {"hour": 1 / 24, "6 hours": 0.25, "day": 1.0, "week": 7.0}
TERMS = (
    *(f"log reads, half-life {name}" for name in HALF_LIVES),
    "log reads, ever",
    "log age",
    "not yet read",
    "taste",
)
# Where a log is too short to say, newer and busier articles, and those to a reader's taste, come first.
PRIOR_WEIGHTS = np.array([0.1, 0.1, 0.2, 0.1, 0.4, -0.5, 0.0, 3.0])
_FLOOR = 0.05  # Added before each log: reads, or days of age.


class Trend:
    """The freshness terms at any time. It sorts the log once, so that each time costs only its recent reads."""

    def __init__(self, log: Log) -> None:
        assert log.day is not None
        order = np.argsort(log.day, kind="stable")
        self._day, self._item = log.day[order], log.item[order]
        reader_day = log.user.astype(np.int64) << 24 | (log.day // 1 - self._day[0] // 1).astype(np.int64)
        _, position, reads = np.unique(reader_day, return_inverse=True, return_counts=True)
        self._weight = np.minimum(1, DAILY_READS / reads)[position[order]]
        self._published = log.items["published"].to_numpy()
        self._first_read, self._first_real_read = np.full((2, len(log.items)), np.inf)
        np.minimum.at(self._first_read, self._item, self._day)
        # A crawler that digs up an old article must not make it look new.
        np.minimum.at(self._first_real_read, self._item[self._weight > 0.5], self._day[self._weight > 0.5])

    def reads(self, at: float, half_life: float) -> np.ndarray:
        """Each article's reads up to `at`, halved for each half-life since."""
        first, last = np.searchsorted(self._day, [at - 20 * half_life, at], side="right")
        decayed = self._weight[first:last] * np.exp2((self._day[first:last] - at) / half_life)
        return np.bincount(self._item[first:last], decayed, len(self._published))

    def available(self, at: float) -> np.ndarray:
        """Articles that have been read or published by then, and unread ones with no publication time."""
        undated = np.isnan(self._published) & np.isinf(self._first_read)
        return (np.fmin(self._published, self._first_read) <= at) | undated

    def terms(self, at: float) -> np.ndarray:
        """Every term but taste, shaped (article, term). An article of unknown age is as old as the log."""
        reads = [self.reads(at, half_life) for half_life in (*HALF_LIVES.values(), np.inf)]
        born = np.fmin(self._published, self._first_real_read)
        age = at - np.where(born <= at, born, min(self._day[0], at))
        return np.column_stack([*np.log(np.array([*reads, age]) + _FLOOR), self._first_read > at])


@dataclass(frozen=True)
class Choices:
    """One window's readers, and the articles that they could have chosen.

    `offset` is minus infinity where a reader had read the article, and otherwise the log of how many articles a
    sampled one stands for. `chosen` sums the terms of what they did read, with a weight of 1 for each reader.
    """

    terms: np.ndarray
    taste: np.ndarray
    offset: np.ndarray
    chosen: np.ndarray


def learn(windows: list[Choices]) -> tuple[np.ndarray, np.ndarray, bool]:
    """A softmax regression with a normal prior around `PRIOR_WEIGHTS`: the weights, their sds, and if it settled.

    Each evaluation is a pass over all the choices, and the sds need the Hessian anyway. So this takes Newton steps,
    and stops at a tenth of a posterior sd from the mode, a rule that SciPy's optimisers do not offer.
    """

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = (
            np.sum((weights - PRIOR_WEIGHTS) ** 2) / 2,
            weights - PRIOR_WEIGHTS,
            np.eye(len(weights)),
        )
        for window in windows:
            score = (
                window.offset
                + (window.terms @ weights[:-1]).astype(np.float32)
                + np.float32(weights[-1]) * window.taste
            )
            top = score.max(axis=1, keepdims=True)
            share = np.exp(score - top)
            total = share.sum(axis=1, keepdims=True, dtype=float)
            share = share / total
            weighted_taste = share * window.taste
            expected = np.column_stack([share @ window.terms, weighted_taste.sum(axis=1)])
            squares = np.empty_like(hessian)
            squares[:-1, :-1] = window.terms.T * share.sum(axis=0) @ window.terms
            squares[-1] = squares[:, -1] = np.append(
                weighted_taste.sum(axis=0) @ window.terms, np.vdot(weighted_taste, window.taste)
            )
            loss += np.sum(top + np.log(total)) - window.chosen @ weights
            gradient += expected.sum(axis=0) - window.chosen
            hessian += squares - expected.T @ expected
        return float(loss), gradient, hessian

    weights, (loss, gradient, hessian) = PRIOR_WEIGHTS, objective(PRIOR_WEIGHTS)
    step_size = 1.0
    for _ in range(40):
        step = np.linalg.solve(hessian, gradient)
        if settled := step @ gradient < 0.02:
            break
        trial = objective(weights - step_size * step)
        if trial[0] < loss:
            weights, (loss, gradient, hessian), step_size = weights - step_size * step, trial, 1.0
        else:
            step_size /= 3
    return weights, np.sqrt(np.diag(np.linalg.inv(hessian))), bool(settled)
