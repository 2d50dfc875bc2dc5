"""The saved form of this study: each record's name, and the attribute that holds each of its keys."""

from kikime.ad_effect.data.series import Series
from kikime.ad_effect.data.timeline import Timeline
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.placebo import Placebo
from kikime.core.writing.saving import BAYESIAN_KEYS, RESULT_KEYS, declare

declare(
    "ad_effect.result",
    AdEffect,
    BAYESIAN_KEYS
    | {
        "series": "series",
        "model": "spec",
        "draws": "posterior",
        "periods": "by_period",
        "breakdown": "breakdown",
        "caveats": "caveats",
        "judged_by_placebo": "judged_by_placebo",
    },
)
declare(
    "ad_effect.series",
    Series,
    {
        "timeline": "timeline",
        "sales_name": "sales_name",
        "sales": "sales",
        "trading": "trading",
        "is_rate": "is_rate",
        "exposure": "exposure",
        "controls": "controls",
        "calendar": "calendar",
        "truth": "truth",
    },
)
declare("ad_effect.timeline", Timeline, {"starts": "starts", "ends": "ends", "unit": "unit", "dated": "dated"})
declare("ad_effect.model", Spec, {"shape": "shape", "carryover": "carryover", "log": "log", "cycles": "cycles"})
declare(
    "ad_effect.placebo", Placebo, RESULT_KEYS | {"trials": "trials", "real": "real", "length": "length", "unit": "unit"}
)
