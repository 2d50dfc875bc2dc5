"""The saved form of this study: each record's name, and the attribute that holds each of its keys."""

from kikime.ad_effect.data.future import Future
from kikime.ad_effect.data.series import Experiment, Series
from kikime.ad_effect.data.timeline import Timeline
from kikime.ad_effect.model.design import Spec
from kikime.ad_effect.results.allocation import Allocation
from kikime.ad_effect.results.forecast import Holdout
from kikime.ad_effect.results.lift import AdEffect
from kikime.ad_effect.results.placebo import Placebo
from kikime.ad_effect.results.planning import PlannedTest
from kikime.core.writing.saving import BAYESIAN_KEYS, RESULT_KEYS, STUDY_KEYS, declare

declare(
    "ad_effect.result",
    AdEffect,
    BAYESIAN_KEYS
    | {
        "series": "series",
        "future": "future",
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
        "channels": "channels",
        "experiments": "experiments",
        "regions": "regions",
        "treated": "treated",
    },
)
declare("ad_effect.experiment", Experiment, {"channel": "channel", "cover": "cover", "lift": "lift", "sd": "sd"})
declare(
    "ad_effect.future",
    Future,
    {"exposure": "exposure", "controls": "controls", "calendar": "calendar", "planned": "planned"},
)
declare("ad_effect.timeline", Timeline, {"starts": "starts", "ends": "ends", "unit": "unit", "dated": "dated"})
declare("ad_effect.model", Spec, {"shape": "shape", "carryover": "carryover", "log": "log", "cycles": "cycles"})
declare(
    "ad_effect.placebo", Placebo, RESULT_KEYS | {"trials": "trials", "real": "real", "length": "length", "unit": "unit"}
)
declare("ad_effect.holdout", Holdout, RESULT_KEYS | {"periods": "periods", "history": "history", "unit": "unit"})
declare(
    "ad_effect.allocation",
    Allocation,
    RESULT_KEYS | {"split": "split", "gains": "gains", "periods": "periods", "unit": "unit"},
)
declare(
    "ad_effect.planned_test",
    PlannedTest,
    STUDY_KEYS
    | {"options": "options", "treated": "treated", "sales_name": "sales_name", "unit": "unit", "scope": "extent"},
)
