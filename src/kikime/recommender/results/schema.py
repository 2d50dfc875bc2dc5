"""The saved form of this study: each record's name, and the attribute that holds each of its keys."""

from kikime.core.writing.saving import RESULT_KEYS, STUDY_KEYS, declare
from kikime.recommender.data.fields import Field
from kikime.recommender.data.log import Log
from kikime.recommender.data.targets import Target
from kikime.recommender.ranking.ranker import Ranker
from kikime.recommender.ranking.taste import Taste
from kikime.recommender.results.backtest import Backtest
from kikime.recommender.results.ratings import Ratings
from kikime.recommender.results.shelf import Shelf

declare("recommender.result", Shelf, STUDY_KEYS | {"log": "log", "ranker": "ranker"})
declare(
    "recommender.log",
    Log,
    {
        "user": "user",
        "item": "item",
        "views": "views",
        "day": "day",
        "end": "end",
        "users": "users",
        "items": "items",
        "integer_ids": "integer_ids",
        "columns": "columns",
    },
)
declare(
    "recommender.ranker",
    Ranker,
    {
        "taste": "taste",
        "half_lives": "half_lives",
        "weights": "weights",
        "sds": "sds",
        "settled": "settled",
        "readers": "readers",
    },
)
declare("recommender.taste", Taste, {"articles": "articles", "shares": "shares"})
declare(
    "recommender.backtest",
    Backtest,
    RESULT_KEYS | {"scores": "scores", "visitors": "visitors", "lists": "lists", "design": "design"},
)
declare(
    "recommender.ratings",
    Ratings,
    RESULT_KEYS
    | {
        "target": "target",
        "fields": "fields",
        "rank": "rank",
        "order": "order",
        "rows": "rows",
        "parameters": "parameters",
        "intercept": "intercept",
        "noise_sd": "noise_sd",
        "examples": "examples",
        "layers": "layers",
    },
)
declare(
    "recommender.target",
    Target,
    {
        "name": "name",
        "binary": "binary",
        "centre": "centre",
        "scale": "scale",
        "lowest": "lowest",
        "highest": "highest",
    },
)
declare(
    "recommender.field",
    Field,
    {"column": "column", "kind": "kind", "levels": "levels", "centre": "centre", "scale": "scale"},
)
