"""One record for every check, and one verdict on convergence for every fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from kikime.core import posterior

MOST_RHAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True)
class Check:
    """What was measured, how it went, and what to do about it.

    "fail" means that the computation cannot be trusted, and withholds the answer. "warn" means that the model may
    not suit the data.
    """

    name: str
    value: float
    verdict: Literal["pass", "warn", "fail"]
    advice: str


def check(name: str, value: float, *, ok: bool | np.bool_, advice: str, fatal: bool = False) -> Check:
    """A check whose advice is given only if it is needed."""
    if ok:
        return Check(name, float(value), "pass", "Nothing to do.")
    return Check(name, float(value), "fail" if fatal else "warn", advice)


def all_sound(checks: Iterable[Check]) -> bool:
    """Whether no check failed."""
    return all(record.verdict != "fail" for record in checks)


def convergence(chains: np.ndarray, answers: np.ndarray, divergences: int | None, mend: str) -> tuple[Check, ...]:
    """Judge draws shaped (quantity, chain, draw) by the worst of them, and the `answers` by their tails too.

    `divergences` is None for a sampler that has none.
    """
    rhat, ess, tail = posterior.rhat(chains).max(), posterior.bulk_ess(chains).min(), posterior.tail_ess(answers).min()
    found = [
        ("R-hat", rhat, rhat <= MOST_RHAT, f"The chains disagree (R-hat {rhat:.3f}, above {MOST_RHAT})."),
        ("ESS", ess, ess >= LEAST_ESS, f"There are too few independent draws ({ess:.0f}, under {LEAST_ESS})."),
        (
            "tail ESS",
            tail,
            tail >= LEAST_ESS,
            f"Too few draws set the intervals' ends ({tail:.0f}, under {LEAST_ESS}).",
        ),
    ]
    if divergences is not None:
        found.append(("divergences", divergences, divergences == 0, f"Stan diverged on {divergences} of its draws."))
    return tuple(check(name, value, ok=ok, advice=f"{why} {mend}", fatal=True) for name, value, ok, why in found)


class Judged(Protocol):
    """Anything that carries checks."""

    @property
    def checks(self) -> tuple[Check, ...]: ...


def try_harder_once[Fit: Judged](attempt: Callable[[bool], Fit]) -> Fit:
    """Call `attempt(harder=False)`, and once more with `True` if a check failed."""
    first = attempt(False)
    return first if all_sound(first.checks) else attempt(True)
