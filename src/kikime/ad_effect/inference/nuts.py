"""The Stan method: hand the model to stan/ad_effect.stan and read back its draws."""

import numpy as np
from scipy import linalg

from kikime.ad_effect.inference.fast import laplace
from kikime.ad_effect.model import kalman
from kikime.ad_effect.model.design import MOST_CARRY, Model
from kikime.core.posterior import CHAINS
from kikime.core.stan import runner

_PER_CAMPAIGN = {"sd_effect": kalman.SD_EFFECT, "burst_time": kalman.BURST_TIME, "carry_root": kalman.CARRY}


def sample(
    model: Model, *, draws: int, harder: bool, seed: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, int]:
    """Draws of the scales and of the coefficients, each shaped (chain, draw, ...), and the divergences."""
    system, priors = model.system, model.priors
    near_mode = laplace(model)
    mode = priors.scales(near_mode.mean[None])[0]
    guess, root, shares = _coefficient_shape(model, mode)
    used = {name: at for name, at in _PER_CAMPAIGN.items() if priors.free[at]}
    data = {
        "T": len(model.target),
        "C": system.exposure.shape[1],
        "K": len(guess),
        "sales": model.target,
        "regressors": model.regressors,
        "coefficient_guess": guess,
        "coefficient_root": root,
        "variance_shares": shares,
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
        {"sd_both": np.hypot(*start[:2]), "angle": np.arctan2(start[1], start[0]), "z": rng.standard_normal(len(guess))}
        | {name: start[at::3] for name, at in used.items()}
        for start in starts
    ]
    settings = {"num_warmup": 500, "delta": 0.99} if harder else {"num_warmup": 200, "delta": 0.85}
    fit, divergences = runner.sample("ad_effect", data, seed=seed, init=init, num_samples=draws // CHAINS, **settings)

    scales = np.zeros((*fit["sd_noise"].shape, len(priors.size)))
    scales[..., kalman.SD_NOISE], scales[..., kalman.SD_LEVEL] = fit["sd_noise"], fit["sd_level"]
    for name, at in used.items():
        scales[..., at::3] = fit[name]
    scales[..., kalman.CARRY :: 3] = MOST_CARRY * scales[..., kalman.CARRY :: 3] ** 2
    return scales, guess + (fit["z"] * np.sqrt(_variances(scales) @ shares.T)) @ root.T, divergences


def _variances(scales: np.ndarray) -> np.ndarray:
    return np.stack(
        [np.ones(scales.shape[:-1]), scales[..., kalman.SD_NOISE] ** 2, scales[..., kalman.SD_LEVEL] ** 2], axis=-1
    )


def _coefficient_shape(model: Model, mode: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coefficients' mean, the axes of their covariance, and how its size along each follows `_variances`.

    A drift is pinned down when the level is still, and loose when it wanders. Without the last part, that is a funnel.
    """
    points = np.tile(mode, (3, 1))
    points[1, kalman.SD_NOISE] /= 4
    points[2, kalman.SD_LEVEL] /= 4
    factors = [kalman.collapse(model.system, scales, model.columns)[1] for scales in points]
    roots = [np.linalg.inv(factor[:-1, :-1]).T for factor in factors]
    covs = [root @ root.T for root in roots]
    axes = linalg.eigh(covs[2], covs[0])[1]
    sizes = np.array([np.diag(axes.T @ cov @ axes) for cov in covs])
    shares = np.linalg.solve(_variances(points), sizes).T.clip([1e-3, 0, 0])
    return roots[0] @ factors[0][-1, :-1], np.linalg.inv(axes).T, shares
