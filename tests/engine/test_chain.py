import brute_force
import numpy as np
import pytest

from undue.engine import blocks
from undue.engine.chain import refit_in_turn
from undue.engine.families import family_of
from undue.engine.regression import Regression


def assert_equals_brute_force(found, x, y, family, link, w, offset, masks):
    k = None if family == "negbin" else np.inf
    expected = [brute_force.fit(x[m], y[m], family, link, w[m], offset[m], k)[0] for m in masks]
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize(
    ("family", "link"), [("negbin", "log"), ("binomial", "logit"), ("gaussian", "identity")]
)
def test_each_models_chain_equals_refits(family, link):
    x, y, w, offset = brute_force.simulate(0, family, link, 260, 3, weighted=True, with_offset=True)
    rng = np.random.default_rng(0)
    groups, rank = rng.integers(2, size=260), np.argsort(np.argsort(-y))
    masks = [rng.random(260) < 0.8, *(rank >= gone for gone in (0, 2, 2, 5, 9))]
    regression = Regression.from_arrays(x, y, family_of(family), weights=w, offset=offset, groups=groups)
    for model, found in enumerate(refit_in_turn(regression, masks)):
        assert_equals_brute_force(
            found, x, y, family, link, w, offset, [m & (groups == model) for m in masks]
        )


def test_a_model_of_several_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "block_rows", lambda columns: 64)
    x, y, w, offset = brute_force.simulate(1, "negbin", "log", 200, 3)
    masks = [np.arange(200) % 50 > gone for gone in range(3)]
    (found,) = refit_in_turn(Regression.from_arrays(x, y, family_of("negbin")), masks)
    assert_equals_brute_force(found, x, y, "negbin", "log", w, offset, masks)


def test_a_link_that_loses_rank_or_separates_has_no_estimate_for_that_term():
    x, y, w, offset = brute_force.simulate(2, "negbin", "log", 60, 2)
    row = np.arange(60)
    x, y[:2] = np.column_stack([x, row < 2]), (7, 0)
    masks = [row >= 2, row >= 1, row != 5]
    (found,) = refit_in_turn(Regression.from_arrays(x, y, family_of("negbin")), masks)
    assert np.isnan(found[:2, 2]).all()
    assert_equals_brute_force(found[:2, :2], x[:, :2], y, "negbin", "log", w, offset, [masks[0]] * 2)
    assert_equals_brute_force(found[2:], x, y, "negbin", "log", w, offset, masks[2:])


def test_the_chain_reaches_the_poisson_limit():
    y = np.array([4, 5, 5, 6, 5, 4, 6, 5, 5, 30, 19.0])
    x, masks = np.column_stack([np.ones(11), np.arange(11) % 3]), [y < 99, y < 30, y < 19]
    (found,) = refit_in_turn(Regression.from_arrays(x, y, family_of("negbin")), masks)
    assert_equals_brute_force(found, x, y, "negbin", "log", np.ones(11), np.zeros(11), masks)
