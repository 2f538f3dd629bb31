import brute_force
import numpy as np
import pytest

from undue.engine.likelihood.condense import NODES, condensed
from undue.engine.run import blocks
from undue.engine.solve import warm_refits
from undue.engine.solve.warm_refits import refit_subsets


def chain(x, y, masks):
    """The coefficients for each mask of one series."""
    return refit_subsets(x, y, np.zeros(len(y)), np.array([masks]))[0]


def assert_equals_brute_force(found, x, y, masks, offset=None):
    offset = np.zeros(len(y)) if offset is None else offset
    expected = [
        brute_force.fit(x[m], y[m], "negbin", "log", np.ones(m.sum()), offset[m], None)[0] for m in masks
    ]
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("scale", [1, 300])
def test_each_series_equals_refits_with_none_from_scratch(scale, monkeypatch):
    x, y, _, offset = brute_force.simulate(0, "negbin", "log", 260, 3, with_offset=True)
    rng = np.random.default_rng(0)
    y = np.floor(scale * (y + rng.random(260)))
    own, rank = rng.random((2, 260)) < 0.7, np.argsort(np.argsort(-y))
    masks = [rng.random(260) < 0.8, *(rank >= gone for gone in (0, 1, 2, 2, 4, 5, 7, 9, 12))]
    kept = own[:, None] & masks
    fresh, solve = [], warm_refits.solve
    monkeypatch.setattr(warm_refits, "solve", lambda *given: fresh.append(given) or solve(*given))
    found = refit_subsets(x, y, offset, kept)
    assert len(fresh) == 1
    assert (found[:, 3] == found[:, 4]).all()
    assert_equals_brute_force(found.reshape(-1, 3), x, y, kept.reshape(-1, 260), offset)


def test_a_model_of_several_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "block_rows", lambda columns: 64)
    x, y, *_ = brute_force.simulate(1, "negbin", "log", 200, 3)
    masks = [np.arange(200) % 50 > gone for gone in range(3)]
    assert_equals_brute_force(chain(x, y, masks), x, y, masks)


@pytest.mark.parametrize("gone", [2, 1], ids=["loses rank", "separates"])
def test_a_term_that_loses_its_estimate_breaks_no_other_link(gone):
    x, y, *_ = brute_force.simulate(2, "negbin", "log", 60, 2)
    row = np.arange(60)
    x, y[:2] = np.column_stack([x, row < 2]), (7, 0)
    masks = [row != 4, row >= gone, row != 5]
    found = chain(x, y, masks)
    assert np.isnan(found[1, 2])
    assert_equals_brute_force(found[1:2, :2], x[:, :2], y, [row >= 2])
    assert_equals_brute_force(found[::2], x, y, masks[::2])


def test_the_chain_reaches_the_poisson_limit():
    y = np.array([4, 5, 5, 6, 5, 4, 6, 5, 5, 30, 19.0])
    x, masks = np.column_stack([np.ones(11), np.arange(11) % 3]), [y < 99, y < 30, y < 19]
    assert_equals_brute_force(chain(x, y, masks), x, y, masks)


@pytest.mark.parametrize("alpha", [0, 1e-5, 1e-2, 10])
def test_condensed_counts_give_the_same_sums(alpha):
    rng = np.random.default_rng(3)
    counts = np.sort(8 + np.floor(np.exp(rng.normal([[3], [7], [12]], [[1], [3], [1]], (3, 400)))))
    counts[0, -1] = 1e12
    frequency = rng.poisson(1, (3, 2, 400)) * 1.0
    nodes, weights = condensed(counts, frequency, 8)
    assert nodes.shape[1] < 5 * NODES and nodes.min() >= 8
    for part in (lambda y: y * np.log1p(alpha * y), lambda y: y**2 / (1 + alpha * y)):
        expected = np.vecdot(frequency, part(counts)[:, None])
        np.testing.assert_allclose(np.vecdot(weights, part(nodes)[:, None]), expected, rtol=1e-11)
