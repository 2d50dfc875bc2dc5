"""The saved form of this study: each record's name, and the attribute that holds each of its keys."""

from kikime.bounce_rate.data.cells import Cells
from kikime.bounce_rate.data.covariates import Recipe
from kikime.bounce_rate.data.derived import Clock
from kikime.bounce_rate.data.encoding import Covariate
from kikime.bounce_rate.data.outcome import Event
from kikime.bounce_rate.inference.draws import Draws
from kikime.bounce_rate.results.change import Change
from kikime.bounce_rate.results.drivers import BounceRate
from kikime.core.writing.saving import BAYESIAN_KEYS, declare

declare(
    "bounce_rate.result",
    BounceRate,
    BAYESIAN_KEYS
    | {
        "event": "event",
        "cells": "cells",
        "recipe": "recipe",
        "groups": "groups",
        "draws": "posterior",
        "over_time": "daily",
    },
)
declare("bounce_rate.event", Event, {"name": "name", "trials_name": "trials_name", "harmful": "harmful"})
declare(
    "bounce_rate.cells",
    Cells,
    {
        "trials": "trials",
        "events": "events",
        "covariates": "covariates",
        "columns": "columns",
        "codes": "codes",
        "levels": "levels",
        "parents": "parents",
    },
)
declare(
    "bounce_rate.recipe",
    Recipe,
    {"covariates": "covariates", "clock": "clock", "pages": "pages", "pages_group": "pages_group"},
)
declare("bounce_rate.covariate", Covariate, {"name": "name", "kind": "kind", "levels": "levels"})
declare("bounce_rate.clock", Clock, {"column": "column", "timezone": "timezone", "holidays": "holidays"})
declare(
    "bounce_rate.draws",
    Draws,
    {"coefficients": "coefficients", "sds": "scales", "deviations": "deviations", "thin": "thin"},
)
declare(
    "bounce_rate.change",
    Change,
    BAYESIAN_KEYS
    | {"event": "event", "draws": "posterior", "pages": "by_page", "over_time": "daily", "periods": "periods"},
)
