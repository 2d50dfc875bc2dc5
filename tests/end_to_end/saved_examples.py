"""One small result of each type. Run this to write the fixtures of a new format version; never rewrite old ones."""

import json
import sys
from pathlib import Path

import pandas as pd

import kikime
from kikime import ad_effect, bounce_rate, recommender

SESSIONS = pd.DataFrame({"page": ["/post/1", "/new"], "referrer": "site1.example", "desktop": [1, 0]})
PAIRS = pd.DataFrame({"user": [1, 2, 999], "item": [3, 5, 5]})


def results():
    sales = ad_effect.simulate(periods=80, start=55, effect=[8] * 10)
    lift = ad_effect.fit(sales, shape="constant", carryover=False, method="fast", draws=1000)
    sessions = bounce_rate.simulate(sessions=600, pages=6, referrers=3)
    views = recommender.simulate(readers=40, articles=20, days=30, reads=900)
    shelf = recommender.fit(views, items=recommender.simulate_articles(articles=20, days=30))
    weeks = ad_effect.simulate_mix(weeks=60)
    test = {"channel": "search", "dates": "2023-03", "lift": 55_000, "sd": 9_000}
    mix = ad_effect.fit(weeks, campaigns=["tv", "search"], experiments=test, shape="constant", draws=1000)
    return {
        "mix": mix,
        "allocation": mix.allocate(),
        "holdout": mix.holdout(),
        "planned_test": ad_effect.plan_test(ad_effect.simulate_regions(days=40, regions=3), region="region", lengths=7),
        "ad_effect": lift,
        "placebo": lift.placebo(trials=3),
        "bounce_rate": bounce_rate.fit(
            sessions, groups="page:referrer", covariates="desktop", method="fast", draws=200
        ),
        "change": bounce_rate.change(
            bounce_rate.simulate_change(sessions=900, pages=12),
            on="2026-07-01",
            changed="/post/2",
            method="fast",
            draws=200,
        ),
        "shelf": shelf,
        "backtest": shelf.backtest(),
        "ratings": recommender.fit_ratings(views, rank=2, sweeps=60),
    }


def figures(name, result):
    """What a user would get from a result, as JSON."""
    extra = {
        "ad_effect": lambda: result.periods().drop(columns="date").iloc[::10],
        "mix": lambda: result.returns(),
        "bounce_rate": lambda: pd.concat([result.ranking(), pd.DataFrame({"p": result.predict(SESSIONS)})]),
        "shelf": lambda: result.recommend([1, 2, "new"], n=2).drop(columns="why"),
        "ratings": lambda: result.predict_interval(PAIRS),
    }.get(name, pd.DataFrame)()
    return [json.loads(table.to_json(orient="split", date_format="iso")) for table in (result.summary(), extra)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, result in results().items():
        result.save(folder / f"{name}.kikime")
        (folder / f"{name}.json").write_text(json.dumps(figures(name, kikime.load(folder / f"{name}.kikime"))) + "\n")
