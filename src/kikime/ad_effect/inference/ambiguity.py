"""Checks on whether the data can tell what each channel does. Their advice names the test that would."""

import numpy as np

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.inference.posterior import Posterior
from kikime.ad_effect.model import baseline
from kikime.ad_effect.model.components.channel import Channel
from kikime.ad_effect.model.design import Model
from kikime.core.checks import Check, check
from kikime.core.posterior import POWER_SDS, interval
from kikime.core.text import count, listed

_TOGETHER, _STEADY, _MOSTLY_PRIOR = 0.9, 0.2, 0.6


def ambiguities(series: Series, model: Model, posterior: Posterior) -> tuple[Check, ...]:
    """Channels that move together, spend that hardly varies, and answers that are mostly prior."""
    channels = {each.name: each for each in model.effects if isinstance(each, Channel)}
    if not channels:
        return ()
    sums = {name: draws for name, draws in zip(series.exposure, posterior.sums, strict=True) if name in channels}
    spend = {name: series.exposure[name][series.observed] for name in channels}
    tested = {each.channel for each in series.experiments}

    def settle(names: list[str]) -> str:
        """Of these, test the one that is least known."""
        name = max(names, key=lambda name: sums[name].std())
        return _test_for(series, model, posterior, name, sums[name].mean() / channels[name].priors["periods_on"])

    pairs = {pair: value for pair, value in _correlations(spend).items() if not tested.intersection(pair)}
    pair = max(pairs, key=pairs.__getitem__, default=None)
    together = []
    if pair:
        advice = f"Spend on {listed(pair)} moves together, so their sum is better known than either. "
        together = [check("channels apart", pairs[pair], ok=pairs[pair] < _TOGETHER, advice=advice + settle([*pair]))]

    variation = {name: each.std() / each.mean() for name, each in spend.items()}
    steady = [name for name in channels if variation[name] < _STEADY and name not in tested]
    narrowing = {name: _width(sums[name]) / _width(_prior_sums(each)) for name, each in channels.items()}
    # The prior is broad, so an answer can be well inside it and still span most of what all the channels add.
    spans_all = {
        name: np.ptp(interval(draws)) > 0.75 * sum(map(np.mean, sums.values())) for name, draws in sums.items()
    }
    most = {name: _MOSTLY_PRIOR / (4 if spans_all[name] and len(channels) > 2 else 1) for name in channels}
    unknown = [name for name in channels if narrowing[name] > most[name] and name not in steady]
    found = [
        ("spend varies", min(variation.values()), steady, "Spend on {} hardly varies, so its lift is mostly a guess. "),
        (
            "prior's weight",
            max(narrowing.values()),
            unknown,
            "The data says little of {}: the lift leans on the prior. ",
        ),
    ]
    return *together, *(
        check(name, value, ok=not names, advice=why.format(listed(names)) + (settle(names) if names else ""))
        for name, value, names, why in found
    )


def _correlations(spend: dict[str, np.ndarray]) -> dict[tuple[str, str], float]:
    """Of the changes in spend, since the level takes up what moves slowly."""
    names, changes = list(spend), np.diff(list(spend.values()))
    changes = changes / np.linalg.norm(changes, axis=1, keepdims=True)
    return {(names[a], names[b]): changes[a] @ changes[b] for a, b in zip(*np.triu_indices(len(names), 1), strict=True)}


def _width(draws: np.ndarray) -> float:
    return float(np.ptp(interval(draws, 0.8)))


def _prior_sums(channel: Channel) -> np.ndarray:
    normal = np.random.default_rng(0).standard_normal((2000, channel.parameters))
    return channel.values(normal).size * channel.priors["periods_on"]


def _test_for(series: Series, model: Model, posterior: Posterior, name: str, effect: float) -> str:
    """The shortest pause that would show an effect of this size per period; or failing that, a regional test."""
    gains = baseline.kalman_filter(model.seen, model.scales(np.median(posterior.normal, axis=0)))
    for periods in sorted({series.timeline.periods_in(weeks) for weeks in (2, 4, 8)}):
        white = baseline.whiten(gains, np.ones((periods, 1)), max(series.known - 2 * periods, 1))
        if effect * np.linalg.norm(white) > 2 * POWER_SDS:  # Twice, as the estimate may well be double the truth.
            return (
                f"To settle it, pause {name} alone for {count(periods, series.timeline.unit)} or more, and fit again."
            )
    return f"To settle it, pause {name} in some regions (plan_test says which), and give the result as an experiment."
