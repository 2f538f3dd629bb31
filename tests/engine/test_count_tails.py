"""The quick routes to a count's tails, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import undue
from undue.analysis.outliers import tested as outlier_statistics
from undue.engine.estimators.glm.chance import _far_tail
from undue.engine.estimators.glm.residuals import SummedCounts

LAWS = {
    0.0: stats.poisson,
    0.4: lambda mean: stats.nbinom(2.5, 2.5 / (2.5 + mean)),
    3.0: lambda mean: stats.nbinom(1 / 3, 1 / (1 + 3 * mean)),
    -1 / 400: lambda mean: stats.binom(400, mean / 400),
}


def counts(quadratic):
    rng = np.random.default_rng(0)
    mean, y = np.exp(rng.uniform(-4, 5, 3000)), np.floor(np.exp(rng.uniform(-1, 5, 3000)))
    variance = mean + quadratic * mean**2
    return SummedCounts(value=y, mean=mean, variance=variance, quadratic=np.full(len(y), quadratic))


@pytest.mark.parametrize("quadratic", LAWS)
def test_summed_tails(quadratic):
    law, share = counts(quadratic), np.linspace(0, 1, 3000)
    true, y, upper = LAWS[quadratic](law.mean), law.value, law.value > law.mean
    expected = np.where(upper, true.sf(y) + share * true.pmf(y), true.cdf(y - 1) + (1 - share) * true.pmf(y))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(law.own_tail(upper, share), expected, rtol=1e-6, atol=1e-200)


@pytest.mark.parametrize("quadratic", [0.4, 3.0, -1 / 400])
def test_far_tails_are_right_wherever_they_are_given(quadratic):
    law = counts(quadratic + 1e-12)  # off the poles of the gamma function, as a fitted law is
    with np.errstate(all="ignore"):
        tails = _far_tail(law, law.value)
    given = tails > 1e-200
    assert given.sum() > 300
    np.testing.assert_allclose(tails[given], LAWS[quadratic](law.mean).sf(law.value - 1)[given], rtol=3e-3)


@pytest.mark.parametrize("family", ["poisson", "negbin", "quasipoisson"])
def test_a_few_rows_are_tested_as_they_are_among_all(family):
    rng = np.random.default_rng(2)
    x = np.c_[np.ones(90), rng.normal(size=90)]
    y = rng.poisson(np.exp(1 + x[:, 1] / 2) * rng.gamma(3, 1 / 3, 90))
    y[7] = 60
    d, rows = undue.from_arrays(x, y, family=family), np.array([40, 7, 3])
    np.testing.assert_allclose(
        outlier_statistics(d, rows), np.array(outlier_statistics(d))[:, rows], rtol=1e-5
    )
