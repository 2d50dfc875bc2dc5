"""GA4's raw event export, as the tables that the studies read."""

from kikime.ga4.recognise import is_export
from kikime.ga4.simulate import simulate
from kikime.ga4.tables import sales, sessions, sql, views

__all__ = ["is_export", "sales", "sessions", "simulate", "sql", "views"]
