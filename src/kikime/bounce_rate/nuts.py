"""The Stan method: NUTS on the exact posterior, in variables that the fast method's Gaussian makes standard normal."""

from typing import Any

import numpy as np
from scipy import linalg

from kikime.bounce_rate.draws import Draws, collect, thinning
from kikime.bounce_rate.gaussian import conditional_variance, layers_given
from kikime.bounce_rate.model import SCALE_PRIOR, Model
from kikime.bounce_rate.variational import Approximation
from kikime.core import stan_runner
from kikime.core.posterior import CHAINS


def sample(model: Model, fit: Approximation, *, draws: int, harder: bool, seed: int) -> tuple[Draws, int]:
    """The draws, chain after chain, and the divergences."""
    data, rng = _data(model, fit), np.random.default_rng(seed)
    sizes = {"z_scale": data["G"], "z_rest": data["R"], "z_outer": data["J"], "z_inner": data["K"]}
    init = [{name: rng.standard_normal(size) for name, size in sizes.items() if size} for _ in range(CHAINS)]
    # The variables are standard already, so a first try adapts the step size alone, which takes few iterations.
    quick = {"num_warmup": 60, "init_buffer": 0, "window": 0, "term_buffer": 0, "stepsize": 0.3}
    settings = {"num_warmup": 400, "delta": 0.95} if harder else quick
    found, divergences = stan_runner.sample(
        "bounce_rate", data, seed=seed, init=init, num_samples=draws // CHAINS, **settings
    )
    count = draws // CHAINS * CHAINS
    z = {name: np.concatenate(found[name]) if size else np.zeros((count, 0)) for name, size in sizes.items()}
    return _effects(model, fit, data["schur"], z), divergences


def _data(model: Model, fit: Approximation) -> dict[str, Any]:
    gaussian, (fixed, others) = fit.gaussian, model.design
    has_outer, has_inner = model.outer_group is not None, model.inner_group is not None
    group_of_rest = [group + 1 for group in model.rest_slices for _ in range(model.sizes[group])]
    inner = np.repeat(np.arange(len(model.outer_of_inner)), np.diff(model.inner.starts))
    # Cells share few combinations of levels, so Stan sums the deviations once for each combination.
    combinations, combination = np.unique(np.column_stack([inner, others]), axis=0, return_inverse=True)
    single = model.trials == 1
    order = np.argsort(~single, kind="stable")
    outer_rows, inner_rows = slice(None if has_outer else 0), slice(None if has_inner else 0)
    inner_links = gaussian.inner.links[inner_rows]
    return {
        "N": len(order),
        "N1": int(single.sum()),
        "P": fixed.shape[1],
        "G": len(model.groups),
        "H": others.shape[1],
        "R": model.rest_size,
        "J": len(gaussian.outer.weight[outer_rows]),
        "K": len(gaussian.inner.weight[inner_rows]),
        "M": len(combinations),
        "trials": model.trials[order].astype(int),
        "events": model.events[order].astype(int),
        "covariates": fixed[order],
        "combination": combination.ravel()[order] + 1,
        "inner_level": combinations[:, 0] + 1,
        "outer_level": model.outer_of_inner[combinations[:, 0]] + 1,
        "rest_entry": combinations[:, 1:].T.ravel() + 1,
        "outer_group": (model.outer_group or 0) + 1,
        "inner_group": (model.inner_group or 0) + 1,
        "group_of_rest": np.array(group_of_rest, dtype=int),
        "coefficient_prior": model.fixed_prior,
        "scale_prior": SCALE_PRIOR,
        "log_scale_mode": fit.peak.mode,
        "log_scale_sd": fit.peak.sd * fit.widening,
        "schur": np.tril(gaussian.schur) + np.tril(gaussian.schur, -1).T,
        "score": gaussian.score,
        "outer_weight": gaussian.outer.weight[outer_rows],
        "outer_pull": gaussian.outer.pull[outer_rows],
        "outer_links": gaussian.outer.links[outer_rows].toarray().ravel(order="F"),
        "inner_weight": gaussian.inner.weight[inner_rows],
        "inner_pull": gaussian.inner.pull[inner_rows],
        "outer_of_inner": model.outer_of_inner[inner_rows] + 1,
        "L": inner_links.nnz,
        "link_value": inner_links.data,
        "link_column": inner_links.indices + 1,
        "link_start": inner_links.indptr + 1,
    }


def _effects(model: Model, fit: Approximation, schur: np.ndarray, z: dict[str, np.ndarray]) -> Draws:
    """Repeat the program's change of variables, since returning its results from Stan would double the output."""
    gaussian, thin = fit.gaussian, thinning(model, len(z["z_rest"]))
    sds = np.exp(fit.peak.mode + fit.peak.sd * fit.widening * z["z_scale"])
    rest = np.empty(z["z_rest"].T.shape)
    for d, noise in enumerate(z["z_rest"]):
        root = linalg.cholesky(schur + np.diag(model.rest_precision(sds[d])), lower=True, check_finite=False)
        whitened = linalg.solve_triangular(root, gaussian.score, lower=True, check_finite=False) + noise
        rest[:, d] = linalg.solve_triangular(root, whitened, lower=True, trans="T", check_finite=False)
    outer_variance, inner_variance = (
        conditional_variance(terms.weight[:, None], 0.0 if group is None else sds[::thin, group])
        for terms, group in [(gaussian.outer, model.outer_group), (gaussian.inner, model.inner_group)]
    )
    outer_noise, inner_noise = (z[name][::thin].T if z[name].size else 0 for name in ("z_outer", "z_inner"))
    layers = layers_given(gaussian, rest[:, ::thin], (outer_variance, inner_variance), (outer_noise, inner_noise))
    return collect(model, rest, sds, *layers, thin)
