"""Push the posterior through the real traffic: rates, excess events and percentage points."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.data.covariates import Recipe
from kikime.bounce_rate.inference.draws import Draws
from kikime.bounce_rate.inference.variational import gauss_hermite
from kikime.core.posterior import interval

_WORK = 30_000_000  # Cells times draws, past which fewer of the draws are used.
_BATCH = 200_000
WORST = 10


def fewer(draws: Draws, wanted: int) -> Draws:
    """About this many draws, with the coefficients and the deviations in step."""
    step = max(1, len(draws.scales[:: draws.thin]) // wanted)
    deviations = {group: np.ascontiguousarray(values[:, ::step]) for group, values in draws.deviations.items()}
    return Draws(draws.coefficients[:: draws.thin * step], draws.scales[:: draws.thin * step], deviations, 1)


def affordable(cells: Cells) -> int:
    """How many draws to put through every cell."""
    return max(100, _WORK // len(cells.trials))


def logits(covariates: np.ndarray, codes: Mapping[str, np.ndarray], draws: Draws) -> Iterator[tuple[slice, np.ndarray]]:
    """Batches of logits, shaped (cell, draw). An unknown level, coded -1, adds nothing."""
    size = max(1, _BATCH // len(draws.coefficients))
    for start in range(0, len(covariates), size):
        part = slice(start, start + size)
        logit = (draws.coefficients[:, 0] + covariates[part] @ draws.coefficients[:, 1:].T).astype(np.float32)
        for group, deviations in draws.deviations.items():
            rows = deviations[codes[group][part]]
            rows[codes[group][part] < 0] = 0
            logit += rows
        yield part, logit


def rate(logit: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logit / 2)) / 2  # NumPy vectorises tanh, and SciPy does not vectorise expit.


def predicted(covariates: np.ndarray, codes: Mapping[str, np.ndarray], draws: Draws) -> np.ndarray:
    """Each row's probability, averaged over the posterior and, for an unknown level, over its group's population."""
    coefficients = draws.coefficients.mean(axis=0)
    mean = coefficients[0] + covariates @ coefficients[1:]
    variance = np.concatenate([logit.var(axis=1) for _, logit in logits(covariates, codes, fewer(draws, 100))]).astype(
        float
    )
    for (group, deviations), sds in zip(draws.deviations.items(), draws.scales.T, strict=True):
        known = codes[group] >= 0
        mean += known * deviations.mean(axis=1, dtype=float)[codes[group]]
        variance += ~known * np.mean(sds**2)
    sd = np.sqrt(variance)
    return np.sum(
        [mass * special.expit(mean + node * sd) for node, mass in zip(*gauss_hermite(15), strict=True)], axis=0
    )


def level_draws(
    cells: Cells, draws: Draws, group: str, units: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of each level's expected events, and of how many more that is than a typical level would have.

    A typical level has the same traffic, average values of the level's own covariates, and no deviation, whether its
    own or in an interaction. With `units`, the sums are over those in place of the levels; -1 leaves a cell out.
    """
    draws, codes = fewer(draws, affordable(cells)), cells.codes[group]
    own = cells.belongs_to(group) & (group not in cells.parents)
    described = np.zeros((cells.sizes[group], own.sum()))
    described[codes] = cells.covariates[:, own]
    effect = draws.deviations[group] + (
        (described - described.mean(axis=0)) @ draws.coefficients[:, 1:][:, own].T
    ).astype(np.float32)
    kept = slice(None) if units is None else units >= 0
    units, trials = (codes if units is None else units)[kept], cells.trials[kept].astype(np.float32)
    every = {name: each[kept] for name, each in cells.codes.items()}
    expected, typical = np.zeros((2, units.max() + 1, effect.shape[1]))
    for part, logit in logits(cells.covariates[kept], every, draws):
        levels, position = np.unique(units[part], return_inverse=True)
        totals = csr_array((trials[part], (position, np.arange(len(position)))))
        expected[levels] += totals @ rate(logit)
        logit -= effect[every[group][part]]
        for name, parents in cells.parents.items():
            if group in parents:
                logit -= draws.deviations[name][every[name][part]]
        typical[levels] += totals @ rate(logit)
    return expected, expected - typical


def explanation(
    cells: Cells, draws: Draws, group: str, level: int, kinds: Mapping[str, pd.Categorical], *, harmful: bool
) -> pd.DataFrame:
    """One level's excess, split in each of some ways. `kinds` gives each cell's part under each."""
    tables, is_own = [], cells.codes[group] == level
    for by, parts in kinds.items():
        present, units = np.unique(parts.codes[is_own], return_inverse=True)
        every = np.full(len(is_own), -1)
        every[is_own] = units
        expected, excess = level_draws(cells, draws, group, every)
        trials, events = (np.bincount(units, each[is_own]) for each in (cells.trials, cells.events))
        harm = excess if harmful else -excess
        table = {
            "by": by,
            "part": parts.categories[present],
            "sessions": trials.astype(int),
            "raw_rate": events / trials,
        }
        table |= {"typical_rate": (expected - excess).mean(axis=1) / trials, "excess": harm.mean(axis=1)}
        table |= dict(zip(["lower", "upper"], interval(harm.T), strict=True))
        tables.append(pd.DataFrame(table).sort_values("excess", ascending=False))
    return pd.concat(tables, ignore_index=True)


def level_table(cells: Cells, draws: Draws, group: str, *, harmful: bool, ranked: np.ndarray) -> pd.DataFrame:
    """For each level: its traffic, raw and shrunken rate, deviation, and excess of harm, with 95% intervals."""
    trials, events = (np.bincount(cells.codes[group], values) for values in (cells.trials, cells.events))
    expected, excess = level_draws(cells, draws, group)
    harm = excess if harmful else -excess
    worst = np.zeros(len(trials))
    if ranked.any():
        cut = np.partition(harm[ranked], -min(WORST, ranked.sum()), axis=0)[-min(WORST, ranked.sum())]
        worst[ranked] = (harm[ranked] >= cut).mean(axis=1)
    table = {"sessions": trials.astype(int), "raw_rate": events / trials}
    for name, values in {
        "rate": expected / trials[:, None],
        "deviation": draws.deviations[group],
        "excess": harm,
    }.items():
        lower, upper = interval(values.T)
        table |= {name: values.mean(axis=1, dtype=float), f"{name}_lower": lower, f"{name}_upper": upper}
    return pd.DataFrame(table | {"probability_worst_ten": worst}, index=cells.levels[group].rename(group))


def percentage_points(cells: Cells, draws: Draws, recipe: Recipe) -> dict[str, np.ndarray]:
    """Draws of each covariate's effect on the rate, averaged over all sessions.

    For a flag or a level, that is everyone having it against everyone at the reference. For a number it is the slope.
    """
    draws = fewer(draws, max(100, _WORK // (2 * len(cells.trials))))
    slopes, share = draws.coefficients[:, 1:].T, (100 * cells.trials / cells.trials.sum()).astype(np.float32)
    points = np.zeros(slopes.shape)
    for part, logit in logits(cells.covariates, cells.codes, draws):
        chance = rate(logit)
        steepness = share[part] @ (chance * (1 - chance))
        for covariate in recipe.covariates:
            own = [cells.columns.index(name) for name in covariate.columns if name in cells.columns]
            if covariate.kind == "number":
                points[own] += slopes[own] * steepness
                continue
            single = slopes[own].astype(np.float32)
            reference = logit - cells.covariates[part][:, own].astype(np.float32) @ single
            points[own] += [share[part] @ rate(reference + slope) for slope in single] - share[part] @ rate(reference)
    return dict(zip(cells.columns, points, strict=True))
