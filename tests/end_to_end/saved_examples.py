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
    return {
        "ad_effect": lift,
        "placebo": lift.placebo(trials=3),
        "bounce_rate": bounce_rate.fit(
            sessions, groups="page:referrer", covariates="desktop", method="fast", draws=200
        ),
        "shelf": shelf,
        "backtest": shelf.backtest(),
        "ratings": recommender.fit_ratings(views, rank=2, sweeps=60),
    }


def figures(name, result):
    """What a user would get from a result, as JSON."""
    extra = {
        "ad_effect": lambda: result.periods().drop(columns="date").iloc[::10],
        "bounce_rate": lambda: pd.concat([result.ranking(), pd.DataFrame({"p": result.predict(SESSIONS)})]),
        "shelf": lambda: result.recommend([1, 2, "new"], n=2),
        "ratings": lambda: result.predict_interval(PAIRS),
    }.get(name, pd.DataFrame)()
    return [json.loads(table.to_json(orient="split")) for table in (result.summary(), extra)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, result in results().items():
        result.save(folder / f"{name}.kikime")
        (folder / f"{name}.json").write_text(json.dumps(figures(name, kikime.load(folder / f"{name}.kikime"))) + "\n")
