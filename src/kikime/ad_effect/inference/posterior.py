"""Run either method until its chains have mixed, and judge the result."""

from dataclasses import dataclass

import numpy as np

from kikime.ad_effect.inference import nuts
from kikime.ad_effect.inference.fast import Chains
from kikime.ad_effect.model.design import Model
from kikime.core.checks import Check, all_sound, convergence, try_harder_once
from kikime.core.posterior import CHAINS
from kikime.core.writing.progress import Progress

_FAST_DRAWS, _STAN_DRAWS, _MOST_KEPT = 1000, 2400, 4000
_MOST_EXTENSIONS = 16
_FAR_APART = 1.05  # Past this R-hat, the early draws are taken as warm-up.
_FEW_EFFECTS = 6
_STAN_WORK = 150_000
_MEND = "Try more draws, the constant shape, or fewer campaigns and controls."


@dataclass(frozen=True)
class Posterior:
    """Draws of the parameters and of the coefficients, chain after chain, each shaped (draw, ...).

    `sums` (effect, draw) is what each effect adds in all, in standard units.
    """

    normal: np.ndarray
    coefficients: np.ndarray
    sums: np.ndarray
    checks: tuple[Check, ...]


def suits_stan(model: Model) -> bool:
    """Whether Stan would take about a minute at most. Its work is the filter, the effects and a Cholesky factor."""
    if model.prior_mean.any():  # A channel's curve trades off steeply against its size, and Stan's steps are short.
        return False
    reach = sum(effect.window.stop - effect.window.start for effect in model.effects)
    return 20 * (len(model.target) + reach) + len(model.target) * model.width + model.width**3 / 3 <= _STAN_WORK


def infer(model: Model, method: str, *, draws: int | None, seed: int) -> Posterior:
    """Sample the posterior. The fast method runs on until it has mixed, and Stan tries harder once."""
    if method == "fast":
        return _fast(model, draws, seed)
    pilot = sketch(model, seed, draws=800)

    def attempt(harder: bool) -> Posterior:
        count = (draws or _STAN_DRAWS) * (3 if harder else 1)
        found = nuts.sample(model, (pilot.normal, pilot.coefficients), draws=count, harder=harder, seed=seed)
        return _judged(model, found.normal, found.coefficients, found.divergences)

    return try_harder_once(attempt)


def sketch(model: Model, seed: int, draws: int) -> Posterior:
    """A short run of the fast method, unjudged."""
    with Progress("Sampling", "sweeps") as progress:
        chains = Chains(model, np.random.default_rng(seed), progress)
        chains.run(draws // CHAINS)
    normal, coefficients = np.concatenate(chains.normal), np.concatenate(chains.coefficients)
    return Posterior(normal, coefficients, _sums(model, normal, coefficients), ())


def _fast(model: Model, draws: int | None, seed: int) -> Posterior:
    with Progress("Sampling", "sweeps") as progress:
        chains = Chains(model, np.random.default_rng(seed), progress)
        chains.run((draws or _FAST_DRAWS) // CHAINS)
        for extensions_left in reversed(range(_MOST_EXTENSIONS + 1)):
            length = chains.normal.shape[1]
            kept = np.linspace(0, length - 1, min(length, (draws or _MOST_KEPT) // CHAINS)).round().astype(int)
            posterior = _judged(model, chains.normal[:, kept], chains.coefficients[:, kept], None)
            if all_sound(posterior.checks) or not extensions_left:
                break
            chains.extend()
            if posterior.checks[0].value > _FAR_APART:
                chains.forget(length // 2)
    return posterior


def _judged(model: Model, normal: np.ndarray, coefficients: np.ndarray, divergences: int | None) -> Posterior:
    """Judge the parameters, and each effect's sum. Among many effects, their own parameters count through that."""
    normal, coefficients = np.concatenate(normal), np.concatenate(coefficients)
    sums = _sums(model, normal, coefficients)
    count = model.parameters if len(sums) <= _FEW_EFFECTS else model.effect_places[0][1].start
    judged = np.vstack([normal.T[:count], *sums, *[np.sum(sums, axis=0)] * (len(sums) > 1)])
    chains = judged.reshape(len(judged), CHAINS, -1)
    return Posterior(normal, coefficients, sums, convergence(chains, chains[count:], divergences, _MEND))


def _sums(model: Model, normal: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    places = model.effect_places
    return np.array([each.added(normal[:, own], coefficients[:, columns]).sum(axis=1) for each, own, columns in places])
