"""The Stan method: NUTS on the exact posterior, in variables that the fast method's Gaussian makes standard normal."""

from typing import Any

import numpy as np
from scipy import linalg

from kikime.bounce_rate.inference.draws import Draws, collect, thinning
from kikime.bounce_rate.inference.variational import Approximation
from kikime.bounce_rate.model.design import SCALE_PRIOR, Model
from kikime.bounce_rate.model.gaussian import conditional_variance, deviations_given
from kikime.core.posterior import CHAINS
from kikime.core.stan import runner


def sample(model: Model, fit: Approximation, *, draws: int, harder: bool, seed: int) -> tuple[Draws, int]:
    """The draws, chain after chain, and the divergences."""
    data, rng = _data(model, fit), np.random.default_rng(seed)
    sizes = {"z_scale": data["G"], "z_dense": data["R"], "z_main": data["J"], "z_nested": data["K"]}
    init = [{name: rng.standard_normal(size) for name, size in sizes.items() if size} for _ in range(CHAINS)]
    # The variables are standard already, so a first try adapts the step size alone, which takes few iterations.
    quick = {"num_warmup": 60, "init_buffer": 0, "window": 0, "term_buffer": 0, "stepsize": 0.3}
    settings = {"num_warmup": 400, "delta": 0.95} if harder else quick
    found, divergences = runner.sample(
        "bounce_rate", data, seed=seed, init=init, num_samples=draws // CHAINS, **settings
    )
    count = draws // CHAINS * CHAINS
    z = {name: np.concatenate(found[name]) if size else np.zeros((count, 0)) for name, size in sizes.items()}
    return _effects(model, fit, data["schur"], z), divergences


def _data(model: Model, fit: Approximation) -> dict[str, Any]:
    gaussian, (fixed, others) = fit.gaussian, model.design
    has_main, has_nested = model.main_group is not None, model.nested_group is not None
    group_of_dense = [group + 1 for group in model.dense_slices for _ in range(model.sizes[group])]
    nested = np.repeat(np.arange(len(model.main_of_nested)), np.diff(model.nested.starts))
    # Cells share few combinations of levels, so Stan sums the deviations once for each combination.
    combinations, combination = np.unique(np.column_stack([nested, others]), axis=0, return_inverse=True)
    single = model.trials == 1
    order = np.argsort(~single, kind="stable")
    main_rows, nested_rows = slice(None if has_main else 0), slice(None if has_nested else 0)
    nested_cross = gaussian.nested.cross[nested_rows]
    return {
        "N": len(order),
        "N1": int(single.sum()),
        "P": fixed.shape[1],
        "G": len(model.groups),
        "H": others.shape[1],
        "R": model.dense_size,
        "J": len(gaussian.main.weight[main_rows]),
        "K": len(gaussian.nested.weight[nested_rows]),
        "M": len(combinations),
        "trials": model.trials[order].astype(int),
        "events": model.events[order].astype(int),
        "covariates": fixed[order],
        "combination": combination.ravel()[order] + 1,
        "nested_level": combinations[:, 0] + 1,
        "main_level": model.main_of_nested[combinations[:, 0]] + 1,
        "dense_entry": combinations[:, 1:].T.ravel() + 1,
        "main_group": (model.main_group or 0) + 1,
        "nested_group": (model.nested_group or 0) + 1,
        "group_of_dense": np.array(group_of_dense, dtype=int),
        "coefficient_prior": model.fixed_prior,
        "scale_prior": SCALE_PRIOR,
        "log_scale_mode": fit.laplace.mode,
        "log_scale_sd": fit.laplace.sd * fit.inflation,
        "schur": np.tril(gaussian.schur) + np.tril(gaussian.schur, -1).T,
        "score": gaussian.score,
        "main_weight": gaussian.main.weight[main_rows],
        "main_response": gaussian.main.response[main_rows],
        "main_cross": gaussian.main.cross[main_rows].toarray().ravel(order="F"),
        "nested_weight": gaussian.nested.weight[nested_rows],
        "nested_response": gaussian.nested.response[nested_rows],
        "main_of_nested": model.main_of_nested[nested_rows] + 1,
        "L": nested_cross.nnz,
        "cross_value": nested_cross.data,
        "cross_column": nested_cross.indices + 1,
        "cross_start": nested_cross.indptr + 1,
    }


def _effects(model: Model, fit: Approximation, schur: np.ndarray, z: dict[str, np.ndarray]) -> Draws:
    """Repeat the program's change of variables, since returning its results from Stan would double the output."""
    gaussian, thin = fit.gaussian, thinning(model, len(z["z_dense"]))
    sds = np.exp(fit.laplace.mode + fit.laplace.sd * fit.inflation * z["z_scale"])
    dense = np.empty(z["z_dense"].T.shape)
    for d, noise in enumerate(z["z_dense"]):
        cholesky = linalg.cholesky(schur + np.diag(model.dense_precision(sds[d])), lower=True, check_finite=False)
        whitened = linalg.solve_triangular(cholesky, gaussian.score, lower=True, check_finite=False) + noise
        dense[:, d] = linalg.solve_triangular(cholesky, whitened, lower=True, trans="T", check_finite=False)
    main_variance, nested_variance = (
        conditional_variance(terms.weight[:, None], 0.0 if group is None else sds[::thin, group])
        for terms, group in [(gaussian.main, model.main_group), (gaussian.nested, model.nested_group)]
    )
    main_noise, nested_noise = (z[name][::thin].T if z[name].size else 0 for name in ("z_main", "z_nested"))
    blocks = deviations_given(gaussian, dense[:, ::thin], (main_variance, nested_variance), (main_noise, nested_noise))
    return collect(model, dense, sds, *blocks, thin)
