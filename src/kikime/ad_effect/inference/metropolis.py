"""The fast method's inner loop: Metropolis updates of one block of parameters at a time, in Numba.

Every coefficient and state is integrated out. The blocks are the baseline, the regressions' scales, and each effect.
Proposals do not depend on the chain's state, so their columns are built beforehand, by components that this loop knows
nothing about. Index 0 of the Gram matrix, and of `sd`, is the target's.
"""

from typing import NamedTuple, cast

import numpy as np

from kikime.ad_effect.model import baseline, ridge
from kikime.core.compiled import kernel

# The first two blocks. That of part p, from 1, is 1 + p. Numba would compile a kernel anew for each plain constant.
BASELINE, SCALES = cast(int, np.int64(0)), cast(int, np.int64(1))
TRIES = 2  # The most proposals for a block in a sweep.
_FORBIDDEN = 1e6  # The log-likelihood that a wrong sign costs. Being finite, it lets a chain leave a bad start.


class Proposals(NamedTuple):
    """Proposal 0 is the chain's state. Then come `TRIES` for each sweep."""

    scales: np.ndarray  # (proposal, 3): the baseline's
    sd: np.ndarray  # (proposal, 1 + column)
    columns: np.ndarray  # Each effect's block (proposal, row, column), flattened, one after another.
    log_weight: np.ndarray  # (proposal, block): the log of prior over proposal density
    log_uniform: np.ndarray  # (proposal, block): infinite to hold the state, and NaN to pass a proposal over


class Layout(NamedTuple):
    """The fixed columns and then each effect are a part. Part p has the Gram matrix's rows from `edges[p]`."""

    fixed: np.ndarray  # (period, 1 + column): the target, then the regressions
    edges: np.ndarray
    starts: np.ndarray  # Each part's first period,
    lengths: np.ndarray  # and its number of periods.
    measured: np.ndarray  # The measurements' values. Part p's are those from
    measured_edges: np.ndarray  # here, and are the further rows of its block.
    shift: np.ndarray  # (1 + column): prior mean / variance, which is what a prior mean adds to the product with y


class _Chain(NamedTuple):
    held: np.ndarray  # (block,): the proposal that each holds
    coefficients: np.ndarray
    ratios: np.ndarray  # (proposal, block)
    positive: np.ndarray  # The coefficients that may not be negative.


@kernel
def _block(layout: Layout, proposals: Proposals, part: int, proposal: int) -> np.ndarray:
    if part == 0:
        return layout.fixed
    offset, count, rows, width = 0, len(proposals.scales), 0, 0
    for each in range(1, part + 1):
        offset += count * rows * width
        rows = layout.lengths[each] + layout.measured_edges[each + 1] - layout.measured_edges[each]
        width = layout.edges[each + 1] - layout.edges[each]
    offset += proposal * rows * width
    return proposals.columns[offset : offset + rows * width].reshape(rows, width)


@kernel
def _whitened(layout: Layout, gains: baseline.Filter, part: int, block: np.ndarray) -> np.ndarray:
    return baseline.whiten(gains, block[: layout.lengths[part]], layout.starts[part])


@kernel
def _gram_rows(
    layout: Layout, white: list[np.ndarray], part: int, block: np.ndarray, own: np.ndarray, parts: int
) -> np.ndarray:
    """A part's products with the first `parts`, if its `block` is whitened to `own`. Only shared periods count."""
    starts, edges = layout.starts, layout.edges
    rows = np.zeros((own.shape[1], edges[-1]))
    for other in range(parts):
        theirs = own if other == part else white[other]
        first, last = max(starts[part], starts[other]), min(starts[part] + len(own), starts[other] + len(theirs))
        if first >= last:
            continue
        if other == part:
            products = ridge.gram_matrix(own)
        else:
            shared = own[first - starts[part] : last - starts[part]]
            products = shared.T @ theirs[first - starts[other] : last - starts[other]]
        for a in range(len(products)):
            for b in range(products.shape[1]):
                rows[a, edges[other] + b] = products[a, b]
    for a in range(len(rows)):
        rows[a, 0] += layout.shift[edges[part] + a]
        for m, row in enumerate(block[layout.lengths[part] :]):
            rows[a, 0] += row[a] * layout.measured[layout.measured_edges[part] + m]
            for b in range(len(rows)):
                rows[a, edges[part] + b] += row[a] * row[b]
    return rows


@kernel
def _store(gram: np.ndarray, rows: np.ndarray, first: int, count: int) -> None:
    for a in range(len(rows)):
        for b in range(count):
            gram[first + a, b] = gram[b, first + a] = rows[a, b]


@kernel
def _moved_last(order: np.ndarray, at: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The factor's order without `width` columns from `at`, and with them put back just before the target."""
    without, with_them = np.zeros(len(order) - width, np.int64), np.zeros(len(order), np.int64)
    for i in range(len(without) - 1):
        without[i] = with_them[i] = order[i if i < at else i + width]
    for i in range(width):
        with_them[len(without) - 1 + i] = order[at + i]
    return without, with_them


@kernel
def sweep(
    seen: baseline.Observations, layout: Layout, proposals: Proposals, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As many sweeps as there are proposals for.

    Returns the proposal that each block holds after each sweep, the coefficients, and the log acceptance ratios.
    """
    edges, parts, sweeps = layout.edges, len(layout.starts), len(proposals.scales) // TRIES
    log_uniform, order = proposals.log_uniform, np.arange(1, edges[-1] + 1)
    order[-1] = 0
    held, sd, ratios = np.zeros(parts + 1, np.int64), proposals.sd[0].copy(), np.full(log_uniform.shape, np.nan)
    history, coefficients = np.empty((sweeps, parts + 1), np.int64), np.empty((sweeps, edges[-1] - 1))
    gains, white, gram, factor = _refilter(seen, layout, proposals, held, np.int64(0), sd, order)
    chain = _Chain(held, _drawn(factor, sd, order, rng), ratios, np.flatnonzero(layout.shift[1:]))
    for s in range(sweeps):
        first = 1 + s * TRIES
        for proposal in _tries(log_uniform, first, BASELINE):
            new_gains, new_white, new_gram, new_factor = _refilter(seen, layout, proposals, held, proposal, sd, order)
            change = ridge.log_likelihood(new_factor) + new_gains.log_determinant
            change -= ridge.log_likelihood(factor) + gains.log_determinant
            if _accepts(proposals, BASELINE, proposal, change, chain, (new_factor, sd, order), rng):
                gains, white, gram, factor = new_gains, new_white, new_gram, new_factor

        for proposal in _tries(log_uniform, first, SCALES):
            new_sd = _with_sds(sd, proposals.sd[proposal], edges[0], edges[1])
            new_factor = ridge.factorise(gram, new_sd, order)
            change = ridge.log_likelihood(new_factor) - ridge.log_likelihood(factor)
            if _accepts(proposals, SCALES, proposal, change, chain, (new_factor, new_sd, order), rng):
                sd, factor = new_sd, new_factor

        for part in range(1, parts):
            if not _tries(log_uniform, first, 1 + part):
                continue
            begin, end, at = edges[part], edges[part + 1], np.argmax(order == edges[part])
            reduced, (others, new_order) = ridge.without(factor, at, end - begin), _moved_last(order, at, end - begin)
            for proposal in _tries(log_uniform, first, 1 + part):
                block = _block(layout, proposals, part, proposal)
                own = _whitened(layout, gains, part, block)
                rows = _gram_rows(layout, white, part, block, own, parts)
                new_sd = _with_sds(sd, proposals.sd[proposal], begin, end)
                new_factor = ridge.with_block(reduced, rows, new_sd, others, begin)
                change = ridge.log_likelihood(new_factor) - ridge.log_likelihood(factor)
                if _accepts(proposals, 1 + part, proposal, change, chain, (new_factor, new_sd, new_order), rng):
                    white[part], sd, factor, order = own, new_sd, new_factor, new_order
                    _store(gram, rows, begin, edges[-1])

        drawn = _drawn(factor, sd, order, rng)
        if _wrong_signs(chain, drawn) <= _wrong_signs(chain, chain.coefficients):
            _copy(drawn, chain.coefficients)
        _copy(chain.coefficients, coefficients[s])
        for block_number in range(parts + 1):
            history[s, block_number] = held[block_number]
    return history, coefficients, ratios


@kernel
def _refilter(
    seen: baseline.Observations,
    layout: Layout,
    proposals: Proposals,
    held: np.ndarray,
    proposal: int,
    sd: np.ndarray,
    order: np.ndarray,
) -> tuple[baseline.Filter, list[np.ndarray], np.ndarray, np.ndarray]:
    """The filter, the whitened parts, the Gram matrix and its factor, at a proposal for the baseline."""
    gains, edges = baseline.kalman_filter(seen, proposals.scales[proposal]), layout.edges
    blocks = [_block(layout, proposals, part, held[1 + part]) for part in range(len(layout.starts))]
    white = [_whitened(layout, gains, part, blocks[part]) for part in range(len(blocks))]
    gram = np.empty((edges[-1], edges[-1]))
    for part in range(len(white)):
        _store(gram, _gram_rows(layout, white, part, blocks[part], white[part], part + 1), edges[part], edges[part + 1])
    return gains, white, gram, ridge.factorise(gram, sd, order)


@kernel
def _tries(log_uniform: np.ndarray, first: int, block: int) -> list[int]:
    return [proposal for proposal in range(first, first + TRIES) if not np.isnan(log_uniform[proposal, block])]


@kernel
def _with_sds(sd: np.ndarray, proposed: np.ndarray, begin: int, end: int) -> np.ndarray:
    changed = sd.copy()
    for j in range(begin, end):
        changed[j] = proposed[j]
    return changed


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def _drawn(factor: np.ndarray, sd: np.ndarray, order: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    standard = ridge.draw_coefficients(factor, rng.standard_normal(len(factor) - 1))
    coefficients = np.empty(len(standard))
    for j in range(len(standard)):
        coefficients[order[j] - 1] = standard[j] * sd[order[j]]
    return coefficients


@kernel
def _wrong_signs(chain: _Chain, coefficients: np.ndarray) -> int:
    count = 0
    for j in chain.positive:
        count += coefficients[j] < 0
    return count


@kernel
def _accepts(
    proposals: Proposals,
    block: int,
    proposal: int,
    change: float,
    chain: _Chain,
    regression: tuple[np.ndarray, np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> bool:
    """The Metropolis-Hastings rule, given the change in the log-likelihood. It records the ratio and the move.

    Where signs matter, the proposal includes coefficients drawn from its `regression`: a factor, sds and an order.
    """
    ratio = change + proposals.log_weight[proposal, block] - proposals.log_weight[chain.held[block], block]
    threshold, drawn = proposals.log_uniform[proposal, block], chain.coefficients
    wrong = _wrong_signs(chain, drawn)
    if len(chain.positive) and np.isfinite(change) and (threshold < ratio or wrong or threshold == np.inf):
        drawn = _drawn(regression[0], regression[1], regression[2], rng)
        ratio += _FORBIDDEN * (wrong - _wrong_signs(chain, drawn))
    chain.ratios[proposal, block] = ratio
    if threshold < ratio:
        chain.held[block] = proposal
        _copy(drawn, chain.coefficients)
    return threshold < ratio
