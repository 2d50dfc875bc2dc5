"""The layered elimination, against plain dense algebra."""

import numpy as np
import pytest
from scipy import stats

from kikime import bounce_rate
from kikime.bounce_rate.model.design import build
from kikime.bounce_rate.model.gaussian import condition, cross_products


@pytest.mark.parametrize(
    "groups", [[], ["referrer", "page"], ["page", "referrer", "city", "page:referrer"], ["page", "city:referrer"]]
)
def test_elimination_matches_dense_algebra(groups):
    frame = bounce_rate.simulate(sessions=300, pages=12, referrers=4).assign(city=np.arange(300) % 3)
    cells = bounce_rate.fit(frame, groups=groups, covariates=["lines", "desktop"], method="fast").cells
    model, rng = build(cells), np.random.default_rng(0)
    weight, response = rng.uniform(0.1, 2, len(model.order)), rng.normal(size=len(model.order))
    design = np.column_stack(
        [model.design.fixed, *(np.eye(cells.sizes[g])[cells.codes[g][model.order]] for g in model.groups)]
    )

    gaps = []
    for scales in rng.uniform(0.2, 2, (2, len(model.groups))):
        prior = np.concatenate([model.fixed_prior, np.repeat(scales, np.array(model.sizes, int))]) ** 2
        cov = np.linalg.inv(design.T * weight @ design + np.diag(1 / prior))
        gaussian = condition(model, cross_products(model, weight, response), scales)
        mean, variance = gaussian.logits()
        np.testing.assert_allclose(mean, design @ cov @ design.T @ response, atol=1e-9)
        np.testing.assert_allclose(variance, np.diag(design @ cov @ design.T), atol=1e-9)
        marginal = stats.multivariate_normal(cov=design * prior @ design.T + np.diag(1 / weight))
        gaps.append(gaussian.log_evidence - marginal.logpdf(response / weight))
    assert gaps[0] == pytest.approx(gaps[1])
