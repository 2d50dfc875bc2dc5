"""Public holidays, and the days on which a country does not work."""

from collections import Counter
from typing import Any

import holidays as holiday_calendars
import numpy as np

from kikime.core.errors import InputError

# Britain's own list lacks the days that Scotland does not share, and Japan's public one lacks most of the New Year.
_USUAL_PART, _ALSO = {"GB": "ENG", "UK": "ENG"}, {"JP": ("public", "bank")}


def _calendar(days: np.ndarray, country: str) -> Any:
    first, last = np.array([days.min(), days.max()]).astype("datetime64[Y]").astype(int) + 1970
    code, _, part = str(country).upper().partition("-")
    try:
        return holiday_calendars.country_holidays(
            code, subdiv=part or _USUAL_PART.get(code), years=range(first, last + 1), categories=_ALSO.get(code)
        )
    except NotImplementedError as error:
        raise InputError(f"holidays must be a country code such as 'JP' or 'US-CA', not {country!r}.") from error


def public_holidays(days: np.ndarray, country: str) -> np.ndarray:
    """Whether each day is a public holiday in a country ("JP") or in a part of one ("US-CA"). Sundays are not."""
    calendar = _calendar(days := days.astype("datetime64[D]"), country)
    yearly = Counter((day.year, name) for day, name in calendar.items())
    return np.isin(days, np.array([day for day in calendar if yearly[day.year, calendar[day]] < 30], "datetime64[D]"))


def days_off(days: np.ndarray, country: str | None) -> np.ndarray:
    """The country's weekends and holidays, less its make-up workdays. With no country, Saturdays and Sundays."""
    if not country:
        return ~np.is_busday(days)
    calendar, span = _calendar(days, country), np.arange(days.min(), days.max() + np.timedelta64(1, "D"))
    return np.array([not calendar.is_working_day(day) for day in span.tolist()])[(days - span[0]).astype(int)]
