"""What a first look shows that the model's equations do not allow for: freak periods, and noise that changes."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage, special

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.model.pilot import Pilot, first_look

_FREAK_SDS = 5.0
_UNFINISHED_SDS = 3.3


def freak_periods(series: Series, y: np.ndarray, terms: Mapping[str, np.ndarray]) -> tuple[np.ndarray, Pilot]:
    """Periods far from their neighbours, such as a store-wide sale, and a first look without them.

    The worst go first, since each bends the fit around it. An effect may rightly jump where a campaign starts or
    stops, so the periods there stay, except a peak while one runs.
    """
    observed, exposure = series.observed, np.column_stack([np.zeros(len(y)), *series.exposure.values()])
    jumps = (np.abs(np.diff(exposure, axis=0, prepend=0)) > exposure.max(axis=0) / 4).any(axis=1)
    edges, on = jumps | np.append(jumps[1:], False), series.on
    freak, pilot = np.zeros(len(y), bool), first_look(y, terms, observed)
    if np.mean(y[observed] == 0) > 0.5:  # Where most periods sell nothing, every sale stands out.
        return freak, pilot
    for _ in range(4):
        kept = observed & ~freak
        residual, jump = (y - sum(pilot.parts.values()))[kept], np.zeros(len(y))
        jump[kept] = residual - ndimage.median_filter(residual, 7, mode="mirror")
        size = np.abs(jump[kept])
        # A high quantile, since most jumps are zero in counts of 0 or 1; and a local one, since spread can grow.
        local = ndimage.percentile_filter(size, 85, size=min(91, len(size)), mode="mirror")
        sd = np.maximum(np.maximum(local, np.quantile(size, 0.85)) / 1.44, pilot.sd / 3)
        sd = np.maximum(sd, np.sort(size)[-max(6, len(size) // 25)] / 3)  # What happens often is no freak.
        sds = np.zeros(len(y))
        sds[kept] = size / sd
        runs = ndimage.label(sds > _FREAK_SDS)[0]
        sds[np.isin(runs, runs[edges]) & ~(on & (jump > 0))] = 0
        if sds.max() <= _FREAK_SDS:
            break
        freak |= sds > max(_FREAK_SDS, sds.max() / 3)
        pilot = first_look(y, terms, observed & ~freak)
    return freak, pilot


def looks_unfinished(series: Series, y: np.ndarray, terms: Mapping[str, np.ndarray], log: bool) -> bool:
    """Whether the last sales are far below a forecast from all before them."""
    earlier = series.observed
    last = np.flatnonzero(earlier)[-1]
    earlier[last] = False
    pilot = first_look(y, terms, earlier)
    forecast = pilot.fitted[last]
    # A forecast errs more than a fit does, by about the share of the data that the fit used up.
    used = min(sum(term.shape[1] for term in terms.values()) / earlier.sum(), 0.8)
    sd = pilot.sd * np.sqrt(1 + min(pilot.ratio, 1)) / np.sqrt(1 - used)
    sd *= max(1, np.sqrt(np.mean(pilot.errors[earlier][-30:] ** 2)))
    share = np.exp(y[last] - forecast) if log else y[last] / forecast if forecast > 0 else 1
    return bool(0 <= share < 0.95 and forecast - y[last] > _UNFINISHED_SDS * sd)


def changing_spread(pilot: Pilot, observed: np.ndarray, log: bool) -> np.ndarray:
    """Each period's variance over the usual one: 1 throughout, unless the errors plainly grow or shrink.

    They may follow the fitted sales, as for counts (power 1) or for percentages (power 2); and then time.
    """
    seen, fitted = np.flatnonzero(observed)[1:], pilot.fitted
    size, spread = np.abs(pilot.errors[seen]) + 1e-9, np.ones(len(observed))
    if not log and np.quantile(fitted[seen], 0.1) > 0:
        relative = np.maximum(fitted / np.median(fitted[seen]), 0.2)
        scores = [
            -np.log(np.mean(size / relative[seen] ** (power / 2))) - power / 2 * np.log(relative[seen]).mean()
            for power in (0, 1, 2)
        ]
        if 1.75 * len(seen) * (max(scores) - scores[0]) > 4:  # 1.75 makes this a normal likelihood ratio.
            spread = relative ** np.argmax(scores)
            size /= np.sqrt(spread[seen])
    if levene(size)[0] < 1e-4:
        local = ndimage.gaussian_filter1d(size, max(12, len(size) / 30), mode="reflect") / size.mean()
        spread *= np.interp(np.arange(len(observed)), seen, local.clip(0.2) ** 2)
    return spread / spread[seen].mean()


def levene(size: np.ndarray) -> tuple[float, float]:
    """Levene's test on errors' sizes in four stretches: its p-value, and the largest mean over the smallest."""
    parts = np.array_split(size, 4)
    means = np.array([part.mean() for part in parts])
    within = sum(len(part) * part.var() for part in parts) / (len(size) * size.var()) if np.ptp(size) > 0 else 1.0
    p = special.betainc((len(size) - 4) / 2, 3 / 2, min(within, 1.0))  # The F test, without importing scipy.stats.
    return p, means.max() / max(means.min(), 1e-300)
