"""Find the event and count it: in each row, how many sessions there were and how many of them had it."""

from dataclasses import dataclass

import numpy as np

from kikime.bounce_rate.data import names
from kikime.bounce_rate.data.exports import RIGHT_EXPORT
from kikime.core.checks import Check, check
from kikime.core.errors import InputError, Option, quoted, require_choice
from kikime.core.frozen import Frozen
from kikime.core.reading import values
from kikime.core.reading.layout import name_key
from kikime.core.reading.tables import Table
from kikime.core.text import count

KINDS = ("bounces", "bounce_rate", "successes", "success_rate")


@dataclass(frozen=True)
class Event(Frozen):
    """What is modelled, in the words of a report: "bounces" in "sessions", or "clicks" in "impressions"."""

    name: str
    trials_name: str
    harmful: bool

    @property
    def rate(self) -> str:
        """The name of its rate."""
        return "bounce rate" if self.harmful else f"rate of {self.name}"


@dataclass(frozen=True)
class Counts:
    """One entry for each row of the table."""

    event: Event
    events: np.ndarray
    trials: np.ndarray
    outcome_column: str
    trials_column: str | None
    note: str
    checks: tuple[Check, ...] = ()


def count_events(table: Table, outcome: str | None, trials: str | None, outcome_kind: str | None) -> Counts:
    """Columns given as None are found by name."""
    column, kind = _find_outcome(table, outcome, outcome_kind)
    known = (*names.TRIALS, *names.SHOWN) if kind.startswith("success") else names.TRIALS
    trials_column = table.find(*known) if trials is None else table.column(trials)
    if trials_column is None and kind == "engaged" and (rate := _find_rate(table)):
        return _from_engagement(table, column, *rate)
    has_views_alone = trials_column is None and table.find(*names.SHOWN) and name_key(column) not in names.ONE_SESSION
    if has_views_alone or (trials_column is None and kind.endswith("_rate")):
        raise InputError(
            f"There is no count of sessions to set column {column!r} against; users and views will not do. Export the "
            "sessions too, or name their column with ",
            Option("trials"),
            f". {RIGHT_EXPORT}",
        )
    sessions = np.ones(len(table)) if trials_column is None else _whole(table, trials_column)
    if trials_column:
        table.refuse(trials_column, np.isnan(sessions), "every row needs a count.")
    if kind.endswith("_rate"):
        events = np.round(sessions * _rate(table, column, sessions, str(trials_column), kind))
    elif kind == "actions":
        events = (values.filled_numbers(table, column, "every visit needs its number of actions.") <= 1).astype(float)
    else:
        events = _count(table, column, sessions, trials_column, blank_is_zero=kind == "engaged")
    if trials is None and name_key(column) in names.ONE_SESSION and events.max() <= 1 < sessions.max():
        raise InputError(
            f"Column {column!r} is yes or no for one session, but {trials_column!r} looks like a count of sessions. "
            f"If each row is one session, rename {trials_column!r}. If not, give the number of bounces in each row."
        )
    if kind.startswith("engage"):
        events = sessions - events

    harmful = not kind.startswith("success")
    counted = trials_column.lower() if trials_column and not harmful else "sessions" if harmful else "rows"
    meaning = {"engage": "a session that was not engaged", "action": "a visit with one action"}.get(kind[:6])
    note = f"A bounce is {meaning or 'whatever the analytics tool counted as one'}, from column {column!r}."
    event = Event("bounces" if harmful else column, counted, harmful)
    if events.sum() in (0, sessions.sum()):
        raise InputError(f"Column {column!r} is the same for all {counted}, so there is nothing to explain.")
    note = note if harmful else f"The event is {column!r}."
    note += f" The {counted} are counted in column {trials_column!r}." if trials_column else " Each row counts once."
    return Counts(event, events, sessions, column, trials_column, note)


def _find_outcome(table: Table, outcome: str | None, kind: str | None) -> tuple[str, str]:
    require_choice("outcome_kind", kind, [None, *KINDS])
    known = {name_key(name): kind for kind, spellings in names.OUTCOMES.items() for name in spellings}
    known |= {name + suffix: kind for name, kind in known.items() if kind.endswith("_rate") for suffix in ("(%)", "%")}
    column = table.find(*known) if outcome is None else table.column(outcome)
    if column is None:
        raise InputError(
            f"There is no bounce or engagement column among {quoted(table.names, 12)}. GA4's stock reports "
            f"have none until you add Bounce rate or Engaged sessions. {RIGHT_EXPORT} For another tool's file, name "
            "the column with ",
            Option("outcome"),
            ".",
        )
    if kind is None and name_key(column) not in known:
        raise InputError(
            f"Say what column {column!r} holds with ", Option("outcome_kind"), f", one of {quoted(KINDS)}."
        )
    return column, kind or known[name_key(column)]


def _find_rate(table: Table) -> tuple[str, str] | None:
    found = ((table.find(*names.OUTCOMES[kind]), kind) for kind in ("engagement_rate", "bounce_rate"))
    return next(((column, kind) for column, kind in found if column), None)


def _from_engagement(table: Table, column: str, rate_column: str, kind: str) -> Counts:
    """Engaged sessions over their rate are the sessions, except where none was engaged."""
    engaged = np.nan_to_num(_whole(table, column))
    rate = _rate(table, rate_column, engaged, column, kind)
    rate = rate if kind == "engagement_rate" else 1 - rate
    table.refuse(rate_column, (rate == 0) & (engaged > 0), f"that does not fit {column!r}, which is above zero.")
    sessions, unknown = np.round(np.divide(engaged, rate, out=np.ones(len(rate)), where=engaged > 0)), engaged == 0
    advice = (
        f"The sessions of {count(int(unknown.sum()), 'row')} with none engaged are unknown, and were counted as one "
        "each, so the bounce rate is too low. Export Sessions too."
    )
    checks = (check("sessions known", 1 - unknown.mean(), ok=unknown.sum() <= 0.01 * sessions.sum(), advice=advice),)
    note = f"A bounce is a session that was not engaged. The sessions follow from {column!r} and {rate_column!r}."
    note += f" {advice}" * bool(unknown.any())
    return Counts(Event("bounces", "sessions", True), sessions - engaged, sessions, column, None, note, checks)


def _whole(table: Table, column: str) -> np.ndarray:
    counts = values.numbers(table, column, whole=True)
    table.refuse(
        column, (counts < 0) | (np.abs(counts - np.round(counts)) > 1e-6), "a count must be 0, 1, 2 and so on."
    )
    return np.round(counts)


def _count(table: Table, column: str, sessions: np.ndarray, trials: str | None, blank_is_zero: bool) -> np.ndarray:
    events = _whole(table, column)
    if not blank_is_zero and (events == 0).any():
        mend = "other rows say 0 or no, so this one is unknown. Fill it in or delete the row."
        table.refuse(column, np.isnan(events) & (sessions > 0), mend)
    if trials:
        table.refuse(column, events > sessions, f"that is more than {trials!r} in that row.")
    one = "that is more than the one session of a row. Name the sessions' column with "
    table.refuse(column, events > sessions, one, Option("trials"), ".")
    return np.nan_to_num(events)


def _rate(table: Table, column: str, sessions: np.ndarray, trials: str, kind: str) -> np.ndarray:
    """Fractions, unless the cells or the name have a % sign, the format is Plausible's, or most values are above 1."""
    rate = values.numbers(table, column)
    table.refuse(column, np.isnan(rate) & (sessions > 0), "a row with sessions needs a rate.")
    rate, has_signs = np.nan_to_num(rate), values.has_percent_signs(table, column)
    says_percent = "%" in name_key(column)
    if not has_signs and rate.max() <= 1 and sessions.any():
        # A spreadsheet holds 53% as 0.53 under any name, and a tool may write 0.53% as 0.53.
        is_odd_bounce = says_percent and kind != "success_rate"
        is_odd_click = not says_percent and name_key(column) in map(name_key, names.OUTCOMES["success_rate"])
        is_odd_click &= np.average(rate, weights=sessions) > 0.25 and np.median(sessions * rate) > 50
        if is_odd_bounce or is_odd_click:
            example = f"{rate.max():g}"
            problem = f"that could be {100 * rate.max():g}% or {example}%. Write the % signs, or give the counts."
            table.refuse(column, rate == rate.max(), problem)
    if not has_signs and (
        says_percent or name_key(trials) == "totalentrances" or (rate > 1).sum() > (rate > 0).sum() / 2
    ):
        rate = rate / 100
    table.refuse(column, (rate < 0) | (rate > 1), "a rate lies between 0 and 1. Write percentages with a % sign.")
    return rate
