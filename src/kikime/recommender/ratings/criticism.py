"""Checks on the ratings model. Factors are not identified, so both look at predictions alone."""

import numpy as np
from scipy import special

from kikime.core.checks import Check, check
from kikime.recommender.ratings.gibbs import Sample

_MOST_DISAGREEMENT = 0.3


def agreement(sample: Sample) -> Check:
    """How far the two chains' predictions are from their mean, in sds of the noise.

    At the limit, that adds 9% to the squared error.
    """
    first, second = sample.monitored_predictions.mean(axis=1)
    gap = np.sqrt(np.mean((first - second) ** 2)) / 2 / sample.monitored_noise_sd.mean()
    advice = "The two chains' predictions disagree. Try more sweeps, or a lower rank or order."
    return check("chains agree", gap, ok=gap < _MOST_DISAGREEMENT, advice=advice, fatal=True)


def calibration(sample: Sample, target: np.ndarray, binary: bool) -> Check:
    """The share of targets inside the 90% interval of each draw, in the worst third of the predictions.

    Under the model each draw's residuals are exactly normal, so no rows need be held out. For a 0/1 target the value
    is the largest gap between predicted and observed rates.
    """
    fitted, seen = np.concatenate(sample.monitored_predictions), target[sample.monitored]
    # Each draw sorts the rows by its own predictions, which under the model are independent of its residuals.
    third = fitted.argsort(axis=1).argsort(axis=1) * 3 // len(seen)
    if binary:
        gap, variance = seen - special.ndtr(fitted), 0.25
    else:
        gap, variance = (np.abs(seen - fitted) < 1.645 * np.concatenate(sample.monitored_noise_sd)) - 0.9, 0.09
    worst = max((gap[third == part].mean() for part in np.unique(third)), key=abs)
    ok = abs(worst) < max(0.03, 3 * np.sqrt(3 * variance / len(seen)))
    if binary:
        return check("calibration", worst, ok=ok, advice=f"Some click rates are off by {abs(worst):.0%}. Add context.")
    advice = (
        f"The 90% intervals hold {0.9 + worst:.0%} of the targets for some rows, as the errors are skewed, "
        "heavy-tailed or uneven. The predictions stand, but read the intervals as rough."
    )
    return check("calibration", 0.9 + worst, ok=ok, advice=advice)
