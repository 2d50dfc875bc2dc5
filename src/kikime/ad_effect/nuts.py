"""The Stan method: hand the model to stan/ad_effect.stan and read back its draws."""

import numpy as np

from kikime.ad_effect import kalman
from kikime.ad_effect.fast import laplace
from kikime.ad_effect.model import MOST_CARRY, Model
from kikime.core import stan_runner
from kikime.core.posterior import CHAINS

_PER_CAMPAIGN = {"sd_effect": kalman.SD_EFFECT, "burst_time": kalman.BURST_TIME, "carry_root": kalman.CARRY}


def sample(
    model: Model, *, draws: int, harder: bool, seed: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    """Draws of the scales and of the coefficients, each shaped (chain, draw, ...), and the divergences."""
    system, priors = model.system, model.priors
    near_mode = laplace(model)
    _, factor = kalman.collapse(system, priors.scales(near_mode.mean[None])[0], model.columns)
    root = np.linalg.inv(factor[:-1, :-1]).T
    guess = root @ factor[-1, :-1]
    used = {name: at for name, at in _PER_CAMPAIGN.items() if priors.free[at]}
    data = {
        "T": len(model.target),
        "C": system.exposure.shape[1],
        "K": len(guess),
        "sales": model.target,
        "regressors": model.regressors,
        "coefficient_guess": guess,
        "coefficient_root": root,
        **system._replace(observed=system.observed.astype(int), live=system.live + 1)._asdict(),
        **{f"has_{name}": int(name in used) for name in _PER_CAMPAIGN},
        "noise_prior": priors.size[kalman.SD_NOISE],
        "level_prior": priors.size[kalman.SD_LEVEL],
        "effect_prior": priors.size[kalman.SD_EFFECT :: 3],
        "burst_prior": priors.size[kalman.BURST_TIME :: 3],
        "most_carry": MOST_CARRY,
    }
    starts = priors.scales(near_mode.draw(CHAINS, rng).clip(-3, 3))
    starts[:, kalman.CARRY :: 3] = np.sqrt(starts[:, kalman.CARRY :: 3] / MOST_CARRY)
    init = [
        {"sd_noise": start[0], "sd_level": start[1], "z": rng.standard_normal(len(guess))}
        | {name: start[at::3] for name, at in used.items()}
        for start in starts
    ]
    settings = {"num_warmup": 500, "delta": 0.97} if harder else {"num_warmup": 200, "delta": 0.85}
    fit, divergences = stan_runner.sample(
        "ad_effect", data, seed=seed, init=init, num_samples=draws // CHAINS, **settings
    )

    scales = np.zeros((*fit["sd_noise"].shape, len(priors.size)))
    scales[..., kalman.SD_NOISE], scales[..., kalman.SD_LEVEL] = fit["sd_noise"], fit["sd_level"]
    for name, at in used.items():
        scales[..., at::3] = fit[name]
    scales[..., kalman.CARRY :: 3] = MOST_CARRY * scales[..., kalman.CARRY :: 3] ** 2
    return scales, guess + fit["z"] @ root.T, divergences
