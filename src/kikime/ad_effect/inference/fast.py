"""The fast method: Metropolis sampling of the few parameters, with everything else integrated out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kikime.ad_effect.inference import metropolis
from kikime.ad_effect.inference.metropolis import BASELINE, TRIES
from kikime.ad_effect.inference.proposal import Nearby, Proposal
from kikime.ad_effect.model import baseline
from kikime.ad_effect.model.design import Model
from kikime.core.posterior import CHAINS
from kikime.core.writing.progress import Progress

_BATCH_VALUES, _BATCH_SWEEPS = 12_000_000, 250  # Proposals' columns are built in batches of at most this size.
_SEARCH_SWEEPS, _MOST_SEARCHES = 36, 12
_WARM_UP, _SHORT_WARM_UP, _MOST_WARM_UPS = 50, 20, 4
_LEAST_EFFORT = 0.2  # The share of its proposals that a block considers, however well it mixes.
_FAR_SWEEPS, _NEAR_SWEEPS = 24, 3
_CROWDED = 500_000  # In the work of a sweep over the effects.


class _Batch(NamedTuple):
    """Draws of the parameters and the coefficients; and the proposals, with their log acceptance ratios.

    The first axis is the chain.
    """

    normal: np.ndarray
    coefficients: np.ndarray
    proposed: np.ndarray
    log_ratios: np.ndarray


def _layout(model: Model) -> metropolis.Layout:
    windows = [slice(0, len(model.target)), *(each.window for each in model.effects)]
    measured = [[each.value for each in model.measurements if each.effect == at] for at in range(-1, len(windows) - 1)]
    shift = model.prior_mean / model.prior_sd(np.zeros((1, model.parameters)))[0] ** 2
    own_square = shift @ model.prior_mean + sum(each.value**2 for each in model.measurements)
    return metropolis.Layout(
        fixed=np.ascontiguousarray(np.column_stack([model.target, model.fixed_columns])),
        edges=np.array([0, *(1 + columns.start for _, _, columns in model.effect_places), 1 + model.width]),
        starts=np.array([window.start for window in windows]),
        lengths=np.array([window.stop - window.start for window in windows]),
        measured=np.concatenate(measured, dtype=float),
        measured_edges=np.cumsum([0, *map(len, measured)]),
        shift=np.append(own_square, shift),
    )


class Chains:
    """Warmed-up chains that can be run on. `normal` and `coefficients` hold their draws, shaped (chain, draw, ...).

    Proposals are independent of the state, which mixes best where they fit. But a chain sticks at a point that they
    miss, so once that may be happening, short spells of nearby proposals come between them.
    """

    def __init__(self, model: Model, rng: np.random.Generator, progress: Progress) -> None:
        self._model, self._rng, self._progress = model, rng, progress
        places, self._layout = model.effect_places, _layout(model)
        self._blocks = [slice(0, baseline.PARAMETERS), slice(baseline.PARAMETERS, places[0][1].start)]
        self._blocks += [own for _, own, _ in places]
        # Among many effects, a second try at the baseline costs little, and each effect matters less to the others.
        self._is_crowded = self._may_stick = len(places) * model.width**2 > _CROWDED
        self._effort = np.ones(len(self._blocks))
        self._proposals, state = self._search()
        self._effort[2:] = 0.5 if self._is_crowded else 1
        self._states, self._length = np.tile(state, (CHAINS, 1)), 0
        self.normal, self.coefficients = np.empty((CHAINS, 0, model.parameters)), np.empty((CHAINS, 0, model.width))
        warm_up = _SHORT_WARM_UP if self._is_crowded or self._proposals[BASELINE].is_exact else _WARM_UP
        for _ in range(_MOST_WARM_UPS):
            self.run(warm_up)
            acceptance = self._adapt()
            self.forget(warm_up)
            if acceptance[BASELINE] > 0.5 and min(acceptance.values()) > 0.3:
                break
            self._may_stick = True

    def run(self, sweeps: int) -> None:
        """Add this many draws to each chain."""
        values = CHAINS * TRIES * int(self._layout.lengths[1:] @ np.diff(self._layout.edges)[1:])
        most = int(np.clip(_BATCH_VALUES // values, 1, _FAR_SWEEPS if self._may_stick else _BATCH_SWEEPS))
        normal, coefficients, left, near = [self.normal], [self.coefficients], sweeps, False
        while left:
            count = min(left, max(1, most * _NEAR_SWEEPS // _FAR_SWEEPS) if near else most)
            batch = self._sweep(self._states, count, self._near() if near else self._proposals)
            normal.append(batch.normal)
            coefficients.append(batch.coefficients)
            self._states, left, near = normal[-1][:, -1], left - count, self._may_stick and not near
        self.normal, self.coefficients = np.hstack(normal), np.hstack(coefficients)
        self._last_run, self._length = sweeps, self._length + sweeps

    def extend(self) -> None:
        """Run on for a quarter as long again, with better proposals, and most effort on the blocks that mix worst."""
        self._adapt()
        # Each parameter's autocorrelation time, from the variance of batch means.
        recent = self.normal[:, -self._last_run :]
        batch = max(1, recent.shape[1] // 10)
        means = recent[:, : recent.shape[1] // batch * batch].reshape(-1, batch, recent.shape[2]).mean(axis=1)
        times = batch * means.var(axis=0) / self.normal.var(axis=(0, 1)).clip(1e-300)
        need = np.array([times[block].max(initial=0) for block in self._blocks]) * self._effort
        self._effort = (1.5 * need / need.max(initial=1e-300)).clip(_LEAST_EFFORT, 1)
        self._may_stick |= bool(times.max() > 5)
        self.run(max(self._length // 4, 10))

    def forget(self, count: int) -> None:
        """Take each chain's first draws as warm-up."""
        self.normal, self.coefficients = self.normal[:, count:], self.coefficients[:, count:]

    def _adapt(self) -> dict[int, float]:
        """Refit the proposals to the draws so far. Returns the share of each block's recent updates that moved it."""
        moved = np.mean(np.diff(self.normal[:, -self._last_run :], axis=1) != 0, axis=(0, 1))
        acceptance = {
            at: moved[self._blocks[at].start] / (1 - (1 - self._effort[at]) ** TRIES) for at in self._proposals
        }
        draws = np.concatenate(self.normal)
        for at, proposal in self._proposals.items():
            self._proposals[at] = proposal.refitted(draws[:, self._blocks[at]], acceptance[at])
        return acceptance

    def _near(self) -> dict[int, Nearby]:
        return {at: each.near(self._states[:, self._blocks[at]], self._rng) for at, each in self._proposals.items()}

    def _search(self) -> tuple[dict[int, Proposal], np.ndarray]:
        """Find the posterior by adaptive importance sampling of each block, with the others held. Also gives a draw."""
        state, sd = self._model.guess, np.ones(self._model.parameters)
        # The first look says more of the baseline, the longer the series.
        sd[: baseline.PARAMETERS] = np.array([2, 20, 12]) / np.sqrt(self._model.observed.sum()) + [0.03, 0.3, 0.2]
        proposals = {
            at: Proposal.gaussian(state[block], np.diag(sd[block].clip(max=1) ** 2))
            for at, block in enumerate(self._blocks)
            if len(sd[block])
        }
        for search in range(_MOST_SEARCHES):
            batch = self._sweep(state[None], _SEARCH_SWEEPS, proposals, hold=True)
            for at, proposal in proposals.items():
                tried = slice(TRIES, None, TRIES) if at == BASELINE else slice(1, None)
                points = batch.proposed[0, tried, self._blocks[at]]
                proposals[at], weights = proposal.searched(points, batch.log_ratios[0, tried, at])
                state[self._blocks[at]] = points[self._rng.choice(len(points), p=weights)]
            is_near = [each.worth > 0 for each in proposals.values()]
            if search and is_near[BASELINE] and np.mean(is_near) > 0.8:
                break
        return proposals, state

    def _sweep(
        self, states: np.ndarray, sweeps: int, sources: Mapping[int, Proposal | Nearby], *, hold: bool = False
    ) -> _Batch:
        """All chains' proposals are built together, as NumPy's overhead would otherwise be half the time."""
        model, rng, shape = self._model, self._rng, (len(states), 1 + TRIES * sweeps)
        proposed, block_of = np.repeat(states[:, None], shape[1], axis=1), np.zeros(model.parameters, int)
        flat = proposed.reshape(-1, model.parameters)
        log_weight, log_uniform = np.zeros((*shape, len(self._blocks))), np.full((*shape, len(self._blocks)), np.nan)
        for at, source in sources.items():
            block = self._blocks[at]
            drawn = source.draw(len(flat) - len(states), rng)
            proposed[:, 1:, block], block_of[block] = drawn.reshape(len(states), -1, drawn.shape[1]), at
            log_weight[..., at] = source.log_weight(flat[:, block]).reshape(shape)
            log_uniform[..., at] = np.inf if hold else -rng.standard_exponential(shape)
            log_uniform[..., at][rng.random(shape) > self._effort[at]] = np.nan
        log_uniform[:, 1::TRIES, BASELINE] += 0 if self._is_crowded and not hold else np.nan
        safe = flat.clip(-8, 8)  # The prior all but rejects what lies beyond, where its maps would overflow.
        scales, sd = model.scales(safe), np.hstack([np.ones((len(flat), 1)), model.prior_sd(safe)])
        columns = np.hstack([model.block(at, safe).reshape(len(states), -1) for at in range(len(model.effects))])
        by_chain = zip(
            np.split(scales, len(states)), np.split(sd, len(states)), columns, log_weight, log_uniform, strict=True
        )
        found = [metropolis.sweep(model.seen, self._layout, metropolis.Proposals(*each), rng) for each in by_chain]
        held, coefficients, log_ratios = map(np.stack, zip(*found, strict=True))
        self._progress.advance(sweeps * len(states))
        normal = np.take_along_axis(safe.reshape(proposed.shape), held[..., block_of], axis=1)
        return _Batch(normal, coefficients, proposed, log_ratios)
