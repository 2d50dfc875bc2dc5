"""The prior on carry-over, which campaigns and channels share. It is set in calendar time."""

import numpy as np

# By the days in a period: the highest carry-over, and the power of a uniform that it is multiplied by.
_DAYS, _MOST, _POWER = np.log([1, 7, 30, 91]), (0.95, 0.8, 0.5, 0.3), (1.5, 3, 3, 3)


def most_carry(days: float) -> float:
    """The highest share of an effect that may pass to the next period."""
    return float(np.interp(np.log(days), _DAYS, _MOST))


def carry_power(days: float) -> float:
    """The power that favours quick decay, where periods are long."""
    return float(np.interp(np.log(days), _DAYS, _POWER))


def tail_length(days: float) -> int:
    """The periods in which the slowest after-effect all but ends."""
    return int(np.ceil(np.log(0.006) / np.log(most_carry(days))))


def half_life(carry: np.ndarray) -> np.ndarray:
    """The periods until an after-effect halves."""
    return np.where(carry > 0, np.log(0.5) / np.log(carry.clip(1e-300)), 0)
