"""Hold out sessions, and ask whether the group effects help to predict them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.inference.posterior import fit_fast, sample
from kikime.bounce_rate.results.marginal import predicted
from kikime.core.compiled import one_blas_thread
from kikime.core.errors import InputError
from kikime.core.frozen import Frozen

_HELD_OUT = 0.2
_BINS = 10


@dataclass(frozen=True)
class Scored(Frozen):
    """One model's predictions on the held-out sessions."""

    roc: np.ndarray
    calibration: pd.DataFrame
    figures: dict[str, float]


def compare(cells: Cells, seed: int) -> dict[str, Scored]:
    """Refit with and without the groups on 80% of the sessions, by the fast method, and score the other 20%."""
    rng = np.random.default_rng(seed)
    events, others = (
        rng.binomial(total.astype(int), _HELD_OUT) for total in (cells.events, cells.trials - cells.events)
    )
    train = replace(cells, events=cells.events - events, trials=cells.trials - events - others)
    if not all(total.any() for total in (events, others, train.events, train.trials - train.events)):
        raise InputError("There are too few sessions to hold some out.")
    scored = {}
    for name, fitted in {
        "with groups": train,
        "without groups": replace(train, codes={}, levels={}, parents={}),
    }.items():
        with one_blas_thread():
            draws = sample(fit_fast(fitted), method="fast", draws=1000, seed=seed).draws
            rate = predicted(cells.covariates, cells.codes, draws).clip(1e-12, 1 - 1e-12)
        curve, calibration = roc(rate, events, others), _calibration(rate, events, events + others)
        figures = {
            "auc": area(curve),
            "auc_in_sample": area(roc(rate, train.events, train.trials - train.events)),
            "log_loss": -(events @ np.log(rate) + others @ np.log1p(-rate)) / (events + others).sum(),
            "calibration_error": np.average(
                (calibration["observed"] - calibration["predicted"]).abs(), weights=calibration["sessions"]
            ),
        }
        scored[name] = Scored(curve[:, :: max(1, curve.shape[1] // 2000)], calibration, figures)
    return scored


def roc(rate: np.ndarray, events: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The false and the true positive rate as the threshold falls. Tied predictions move together."""
    rank = np.unique(-rate.round(7), return_inverse=True)[1]
    return np.array([np.append(0, np.bincount(rank, total).cumsum()) / total.sum() for total in (others, events)])


def area(curve: np.ndarray) -> float:
    """The area under a ROC curve."""
    return float(np.trapezoid(curve[1], curve[0]))


def _calibration(rate: np.ndarray, events: np.ndarray, trials: np.ndarray) -> pd.DataFrame:
    order = np.argsort(rate, kind="stable")
    tenth = np.minimum(_BINS * (trials[order].cumsum() - trials[order] / 2) // trials.sum(), _BINS - 1).astype(int)
    sessions, expected, seen = (np.bincount(tenth, values[order]) for values in (trials, trials * rate, events))
    used = sessions > 0
    return pd.DataFrame(
        {
            "sessions": sessions[used],
            "predicted": expected[used] / sessions[used],
            "observed": seen[used] / sessions[used],
        }
    )
