"""The ad-effect answer in sentences, computed from the draws."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kikime.ad_effect.data.series import Series
from kikime.core.posterior import interval
from kikime.core.text import amount, chance, count, listed

LINGERS, BORROWED, NONE, UNCLEAR = "lingers", "borrowed", "none", "unclear"
_SLIGHT = 0.15  # An after-effect below this share of one period's effect, or of the gross lift, counts as none.
_LIKELY = 0.75


def after_effect(samples: Mapping[str, np.ndarray], campaign: str) -> tuple[str, float]:
    """The likeliest kind of a campaign's after-effect, or that it is unclear; and that kind's probability."""
    lingers, borrowed = (np.mean(samples[f"{row}[{campaign}]"] > _SLIGHT) for row in ("carryover", "borrowed"))
    chances = {LINGERS: lingers, BORROWED: borrowed, NONE: 1 - lingers - borrowed}
    kind = max(chances, key=chances.__getitem__)
    return kind if chances[kind] >= _LIKELY else UNCLEAR, float(chances[kind])


def peaks_caveat(peaks: Mapping[str, float], lift: np.ndarray, series: Series) -> list[str]:
    """How much of the lift is a few unusual periods, if that is enough to matter."""
    total = sum(peaks.values())
    if series.is_rate or total <= max(0.05 * abs(lift.mean()), lift.std() / 2):
        return []
    names = sorted(peaks, key=lambda name: -peaks[name])
    dates, unit = listed(names if len(names) <= 3 else [*names[:2], "others"]), series.timeline.unit
    which = f"one unusual {unit}" if len(names) == 1 else f"{len(names)} unusual {unit}s"
    return [f"About {amount(total)} of it is {which} ({dates}); if something else caused that, name it in events."]


@dataclass(frozen=True)
class Wording:
    """Every sentence fits dates on which ads were switched off as well as ones on which they ran."""

    series: Series
    samples: Mapping[str, np.ndarray]

    @property
    def subject(self) -> str:
        """What the sentences are about."""
        series = self.series
        kinds = {"channel": len(series.channels) * series.is_mix, "campaign": len(series.flighted)}
        if len(series.exposure) == 1:
            return "the spend" if series.is_mix else "the campaign"
        return "the " + listed([count(number, kind) for kind, number in kinds.items() if number])

    def _figures(self, row: str) -> tuple[str, str, str]:
        """The mean and the interval's ends, rounded alike. A rate in fractions changes by percentage points."""
        draws, series = self.samples[row], self.series
        is_fraction = series.is_rate and np.nanmax(np.abs(series.sales)) <= 1 and "%" not in series.sales_name
        mean, lower, upper = np.array([draws.mean(), *interval(draws)]) * (100 if is_fraction else 1)
        texts = [amount(value, max(-lower, upper)) for value in (mean, lower, upper)]
        return texts[0] + " percentage points" * bool(is_fraction), texts[1], texts[2] + " points" * bool(is_fraction)

    def answer(self, still_running: bool) -> str:
        """The lift with its interval."""
        lift, name = self.samples["lift"], self.series.sales_name
        (lower, upper), (mean, low, high) = interval(lift), self._figures("lift")
        percent = f", or {self.samples['lift_percent'].mean():+.1f}%" if "lift_percent" in self.samples else ""
        when = " on average" * self.series.is_rate + " to date" * still_running
        if lower > 0 and not self.series.is_rate:
            claim = f"{self.subject.capitalize()} added about {mean} to {name}{when}"
        elif lower > 0 or upper < 0:
            claim = f"With {self.subject}, {name} changed by about {mean}{when}"
        else:
            claim = f"There is no clear effect of {self.subject} on {name}{when}: the estimate is {mean}"
        odds = chance(float(np.mean(lift > 0)))
        answer = f"{claim}{percent} (95% interval {low} to {high}); the chance that the lift is positive is {odds}."
        gross = self.samples.get("gross_lift", lift)
        if np.mean(np.abs(gross - lift) > _SLIGHT * np.abs(gross)) > 0.5:
            mean, low, high = self._figures("gross_lift")
            answer += f" That is net of a swing back in later sales; the gross lift was {mean} ({low} to {high})."
        return answer

    def returns(self) -> list[str]:
        """What the channels return in sales: all of a few, or the best and the worst of many."""
        if not self.series.channels or self.series.is_rate:
            return []
        draws = {
            name: self.samples[f"lift[{name}]"] / self.series.exposure[name].sum() for name in self.series.channels
        }
        names, texts = sorted(draws, key=lambda name: -draws[name].mean()), {}
        for name in names:
            lower, upper = interval(draws[name])
            mean, low, high = (amount(each, 10 * upper) for each in (draws[name].mean(), lower, upper))
            texts[name] = f"{mean} on {name} ({low} to {high})"
        if len(names) > 5:
            return [f"Each 1 spent brought sales of between {texts[names[-1]]} and {texts[names[0]]}."]
        return [f"Each 1 spent brought sales of {listed(list(texts.values()))}."]

    def after_effects(self) -> tuple[str, ...]:
        """A sentence for each campaign."""
        sentences, unit = [], self.series.timeline.unit
        for name in self.series.campaigns:
            kind, odds = after_effect(self.samples, name)
            life, share = (np.median(self.samples[f"{row}[{name}]"]) for row in ("half_life", "borrowed"))
            halves = f"{life:.1f} {unit}s" if life >= 1 else f"under one {unit}"
            sure = f"(chance {chance(odds)})"
            sentences.append(
                {
                    LINGERS: f"The effect of {name} lingers {sure}, and halves in {halves}. Its lift counts that.",
                    BORROWED: (
                        f"About {share:.0%} of the effect of {name} is borrowed from later sales {sure}. Its lift is "
                        "net of that."
                    ),
                    NONE: f"The effect of {name} stops when it does, with little or no after-effect {sure}.",
                    UNCLEAR: (
                        f"The data does not show whether the effect of {name} stops, lingers, or is borrowed from "
                        "later sales. The interval allows for each."
                    ),
                }[kind]
            )
        return tuple(sentences)

    def decision(self) -> str:
        """What the answer supports doing."""
        (lower, upper), (_, low, high) = interval(self.samples["lift"]), self._figures("lift")
        if lower > 0 and self.series.is_rate:
            return f"Work out what a rise of {low} to {high} is worth to you, and compare that with the cost."
        if lower > 0:
            return (
                f"Compare the cost with your margin on these sales. Below the margin on {low}, {self.subject} very "
                f"likely paid off; above the margin on {high}, very likely not."
            )
        if upper < 0:
            return (
                "If these dates mark a pause in the ads, the fall is what the ads were bringing in: compare your "
                "margin on it with the spend that you saved. If they mark a campaign, find out what else changed then."
            )
        return (
            f"This is not proof of no effect: the change may be anywhere from {low} to {high}. If that range matters "
            "to you, test again, with a control region where nothing changes."
        )
