"""Write the simulated example files. Usage: python data/rebuild.py [folder]"""

import sys
from pathlib import Path

from kikime import ad_effect, bounce_rate, recommender

BLOG = {"articles": 80, "days": 60}
EXAMPLES = {
    "sales": ad_effect.simulate(),
    "mix": ad_effect.simulate_mix(),
    "regions": ad_effect.simulate_regions(days=120, regions=10, treated=2),
    "sessions": bounce_rate.simulate(sessions=2400, pages=80, referrers=12),
    "redesign": bounce_rate.simulate_change(sessions=9000, pages=14, changed=4, effect=-0.7)
    .drop(columns="referrer")
    .groupby(["page", "date", "redesigned", "true_page_deviation"], as_index=False)
    .sum(),
    "views": recommender.simulate(readers=150, reads=3000, **BLOG),
    "articles": recommender.simulate_articles(**BLOG),
}

folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
for name, frame in EXAMPLES.items():
    frame.round(dict.fromkeys(frame.select_dtypes(float), 4)).to_csv(folder / f"simulated_{name}.csv", index=False)
