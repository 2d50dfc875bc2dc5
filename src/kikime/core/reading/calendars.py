"""Public holidays."""

import holidays as holiday_calendars
import numpy as np

from kikime.core.errors import InputError


def public_holidays(days: np.ndarray, country: str) -> np.ndarray:
    """Whether each day is a public holiday in a country ("JP") or in a part of one ("US-CA")."""
    days = days.astype("datetime64[D]")
    years = np.array([days.min(), days.max()]).astype("datetime64[Y]").astype(int) + 1970
    code, _, region = str(country).upper().partition("-")
    try:
        calendar = holiday_calendars.country_holidays(code, subdiv=region or None, years=range(years[0], years[1] + 1))
    except NotImplementedError as error:
        raise InputError(f"holidays must be a country code such as 'JP' or 'US-CA', not {country!r}.") from error
    return np.isin(days, np.array(list(calendar), dtype="datetime64[D]"))
