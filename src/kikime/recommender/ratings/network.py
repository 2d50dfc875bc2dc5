"""A neural factorization machine (He and Chua, 2017) that keeps dropout on, as a Bayesian network by dropout does.

    prediction = sum of x_i w_i + layers(sum over pairs of x_i x_j v_i * v_j)

A draw is the network at one late epoch with one dropout mask folded into its weights, so predicting needs only NumPy.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.sparse import csr_array

from kikime.core.errors import InputError
from kikime.core.writing.progress import Progress
from kikime.recommender.data.fields import SPARE
from kikime.recommender.ratings.gibbs import CHAINS, KEPT_VALUES, Sample, expected

_WIDTHS, _DROPOUT = (200, 100), 0.3
_BATCH, _STEP, _DECAY = 512, 3e-3, 0.5
_HELD_OUT, _MOST_HELD_OUT, LEAST_ROWS = 0.1, 2_000, 200
_DRAWS, _PATIENCE = 32, 5  # For each chain.


def forward(summed: Any, squared: Any, layers: Sequence[Any], drop: Callable[[Any], Any] = lambda each: each) -> Any:
    """From each row's sums of its levels' parameters, and of their squares. It takes NumPy's arrays or JAX's."""
    hidden = (summed[:, :-1] ** 2 - squared[:, :-1]) / 2
    for depth, layer in enumerate(layers):
        hidden = (drop(hidden * (hidden > 0)) if depth else hidden) @ layer[:-1] + layer[-1]
    return summed[:, -1] + hidden[:, 0]


def predict(design: csr_array, parameters: np.ndarray, layers: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's prediction under each draw, shaped (draw, row). Draws in a row share one of the `parameters`."""
    squares, found = design.power(2), []
    for at, levels in enumerate(parameters):
        sums, each = (design @ levels, squares @ levels**2), len(layers[0]) // len(parameters)
        found += [forward(*sums, [layer[d] for layer in layers]) for d in range(at * each, (at + 1) * each)]
    return np.array(found)


def sample(
    design: csr_array, edges: np.ndarray, target: np.ndarray, *, binary: bool, rank: int, sweeps: int, seed: int
) -> Sample:
    """Train two networks for up to half of `sweeps` epochs each. Some rows are held out, to stop by and to check on."""
    if len(target) < LEAST_ROWS:
        raise InputError(f"A network needs {LEAST_ROWS} rows, and there are {len(target)}. Use the default model.")
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(target))
    held, rows = np.split(order, [min(int(_HELD_OUT * len(target)), _MOST_HELD_OUT)])
    most = int(np.clip(KEPT_VALUES // (design.shape[1] * (rank + 1) * CHAINS), 1, _DRAWS))
    chains, unseen = [], np.bincount(design[rows].indices, minlength=design.shape[1]) == 0
    with Progress("Training", "epochs") as progress:
        for chain in range(CHAINS):
            epochs = _train(design[rows], target[rows], binary, rank, 2 * seed + chain)
            chains.append(
                _best_stretch(epochs, design[held], target[held], binary, max(sweeps // CHAINS, 2), most, progress)
            )
    size = min(map(len, chains))
    kept = [each for chain in chains for each in chain[-size:]]
    parameters = np.array([levels for levels, _ in kept]) * ~unseen[:, None]
    for first, last in pairwise(edges):  # An unknown level is an average one, or any known one.
        parameters[:, last - SPARE] = parameters[:, first : last - SPARE].mean(axis=1) if last - first > SPARE else 0
        parameters[:, last - 1] = parameters[
            np.arange(len(kept)), rng.integers(first, max(last - SPARE, first + 1), len(kept))
        ]
    layers = [np.repeat(each, -(-_DRAWS // size), axis=0) for each in zip(*(layers for _, layers in kept), strict=True)]
    for layer in layers[1:]:
        layer[:, :-1] *= (rng.random((*layer[:, :-1].shape[:2], 1)) > _DROPOUT) / (1 - _DROPOUT)

    # The checks judge what a user gets: each chain's mean on the held-out rows, with the whole spread.
    latent = predict(design[held], parameters, layers)
    sharpness = _calibrated(latent, target[held], binary)[1]
    for each in (latent, parameters[..., -1], layers[-1]):
        each *= sharpness
    means = expected(latent.reshape(CHAINS, -1, len(held)), binary).mean(axis=1, keepdims=True)
    error = 1.0 if binary else float(np.sqrt(np.mean((means.mean(axis=(0, 1)) - target[held]) ** 2)))
    noise = 1.0 if binary else np.sqrt(max(error**2 - latent.var(axis=0).mean(), error**2 / 4))
    means = special.ndtri(means.clip(1e-3, 1 - 1e-3)) if binary else means
    draws = np.zeros(len(latent)), np.full(len(latent), noise)
    return Sample(parameters, *draws, held, means, np.full((CHAINS, 1, 1), error), tuple(layers))


def _calibrated(latent: np.ndarray, target: np.ndarray, binary: bool) -> tuple[float, float]:
    """The draws' held-out loss, and the factor on them that gives it. A network grows too sure of clicks."""
    if not binary:
        return float(np.mean((latent.mean(axis=0) - target) ** 2)), 1.0

    def log_loss(factor: float) -> float:
        return float(-np.log(special.ndtr(factor * (2 * target - 1) * latent).mean(axis=0).clip(1e-4)).mean())

    found = optimize.minimize_scalar(log_loss, bounds=(0.3, 1.2), options={"xatol": 0.01})
    return float(found.fun), float(found.x)


def _best_stretch(
    epochs: Any, design: csr_array, target: np.ndarray, binary: bool, length: int, most: int, progress: Progress
) -> list[Any]:
    """Go on while the average of the later epochs gets better on the held-out rows. Returns those epochs."""
    recent: list[Any] = []
    predictions, best, lowest, waited = [], recent, np.inf, 0
    for epoch, (levels, layers) in zip(range(length), epochs, strict=False):
        recent = [*recent, (levels, layers)][-min(most, 1 + 3 * epoch // 4) :]
        predictions.append(predict(design, levels[None], [each[None] for each in layers])[0])
        loss = _calibrated(np.array(predictions[-len(recent) :]), target, binary)[0]
        best, lowest, waited = (recent, loss, 0) if loss < lowest else (best, lowest, waited + 1)
        progress.advance(1)
        if waited > _PATIENCE + epoch // 5:
            break
    return best or recent


def _train(design: csr_array, target: np.ndarray, binary: bool, rank: int, seed: int) -> Any:
    """The parameters after each epoch of AdamW, without end."""
    try:
        import jax  # An extra, and slow to import.
        import jax.numpy as jnp
        import optax
    except ImportError as error:
        raise InputError(
            "The network needs JAX and Optax. Install kikime's extra: pip install 'kikime[network]'."
        ) from error
    rng, lengths = np.random.default_rng(seed), np.diff(design.indptr)
    is_used = np.arange(lengths.max()) < lengths[:, None]
    level, value = np.zeros(is_used.shape, np.int32), np.zeros(is_used.shape, np.float32)
    level[is_used], value[is_used] = design.indices, design.data
    sizes, batch = (rank, *_WIDTHS, 1), int(np.clip(len(target) // 40, 16, max(_BATCH, len(target) // 400)))
    layers = [
        np.vstack([rng.normal(0, np.sqrt(2 / ins) / (1 + 9 * (outs == 1)), (ins, outs)), np.zeros(outs)])
        for ins, outs in pairwise(sizes)
    ]
    weights = jax.tree.map(jnp.float32, (rng.normal(0, 0.01, (design.shape[1], rank + 1)), layers))
    optimiser = optax.adamw(_STEP, weight_decay=_DECAY)

    def loss(weights: Any, level: Any, value: Any, target: Any, key: Any) -> Any:
        keys = iter(jax.random.split(key, len(_WIDTHS) + 1))

        def drop(hidden: Any) -> Any:
            return hidden * jax.random.bernoulli(next(keys), 1 - _DROPOUT, hidden.shape) / (1 - _DROPOUT)

        terms = drop(weights[0][level]) * value[..., None]
        latent = forward(terms.sum(axis=1), (terms**2).sum(axis=1), weights[1], drop)
        return (
            -jax.scipy.special.log_ndtr((2 * target - 1) * latent).mean()
            if binary
            else ((latent - target) ** 2).mean() / 2
        )

    @jax.jit
    def epoch(state: Any, rows: Any, key: Any, data: Any) -> Any:
        def step(state: Any, given: Any) -> tuple[Any, None]:
            gradient = jax.grad(loss)(state[0], *(each[given[0]] for each in data), given[1])
            change, moments = optimiser.update(gradient, state[1], state[0])
            return (optax.apply_updates(state[0], change), moments), None

        return jax.lax.scan(step, state, (rows, jax.random.split(key, len(rows))))[0]

    state, data = (weights, optimiser.init(weights)), tuple(map(jnp.asarray, (level, value, target.astype(np.float32))))
    while True:
        rows = rng.permutation(len(target))[: len(target) // batch * batch].reshape(-1, batch)
        state = epoch(state, rows, jax.random.key(rng.integers(2**31), impl="rbg"), data)
        yield jax.tree.map(np.asarray, state[0])
