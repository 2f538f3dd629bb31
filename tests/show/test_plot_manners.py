"""How the plots behave: names, awkward models, the user's axes and settings, and notebooks."""

import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from drawn import artists, key, line, names, points, render
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from patsy import dmatrix
from refusals import is_rightly_refused

import undue
from undue import plot

OF_A_FIT = [
    plot.added_variable, plot.compare, plot.component_residual, plot.cooks, plot.covratio, plot.dfbetas,
    plot.dffits, plot.exact_vs_onestep, plot.influence, plot.leave_one_out, plot.leverage, plot.qq,
    plot.residuals, plot.residuals_leverage, plot.scale_location, plot.vif, plot.with_without,
]  # fmt: skip
X = np.arange(1.0, 11)
A = pd.DataFrame({"x": X, "y": [1, 4, 6, 2, 3, 5, 6, 7, 1, 16]})


@pytest.mark.parametrize("size", [(3, 2.5), (9, 6)])
def test_names_never_overlap_or_leave_the_axes(hills, size):
    ax = Figure(size).add_subplot()
    assert plot.residuals(hills, ax=ax, labels=20) is ax
    renderer = render(ax.figure)
    boxes = [text.get_window_extent(renderer) for text in ax.texts if text.get_visible()]
    assert len(boxes) >= (20 if size[0] > 3 else 5)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.get_points())


def test_the_user_chooses_the_names(hills):
    assert names(plot.cooks(hills, labels=0)) == []
    assert names(plot.cooks(hills, labels=2)) == ["Bens of Jura", "Knock Hill"]
    assert names(plot.qq(hills, labels=["Ben Nevis"])) == ["Ben Nevis"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_stay_text(awkward):
    data = pd.DataFrame({r"$\x$": X[:8], "_$y$": A.y[:8], "g": awkward}).set_axis(awkward)
    d = undue.diagnose(r"`_$y$` ~ `$\x$`", data)
    with matplotlib.rc_context({"text.parse_math": True}):
        for ax in (
            plot.leave_one_out(d, labels=8),
            plot.residuals(d, "g", labels=8),
            plot.with_without(d, r"$\x$"),
        ):
            render(ax.figure)  # fails on \x if any text is read as mathematics
            assert set(names(ax)) in (set(awkward), {r"$\x$"})


def test_infinite_distances_are_drawn_on_the_edge():
    d = undue.diagnose("y ~ x", A.assign(y=[0, 0, 0, 0, 1, 0, 1, 1, 1, 1]), family="binomial")
    ax = plot.cooks(d)
    assert line(ax, "infinite")[0].tolist() == [4, 5]
    assert names(ax) == ["4 (infinite)", "5 (infinite)"]
    assert "no finite fit without 2 rows" in key(plot.leave_one_out(d))
    assert "2 rows with no value" in key(plot.dffits(d))


def test_an_exact_fit_says_so():
    ax = plot.cooks(undue.diagnose("y ~ x", A.assign(y=2 * X)))
    assert "fits exactly" in names(ax)[0]
    assert not artists(ax, "rows", "flagged")


def test_missing_rows_keep_the_others_in_their_places():
    d = undue.diagnose("y ~ x", A.assign(x=np.where(X == 3, np.nan, X), w=X > 1), weights="w")
    drawn = points(plot.cooks(d))
    assert drawn[:, 0].tolist() == [1, 3, 4, 5, 6, 7, 8, 9]
    assert drawn[:2, 1] == pytest.approx([0.413560, 0.0173421], rel=1e-5)


def test_groups_have_their_own_cutoffs_and_fits():
    both = pd.concat([A.assign(g="long", y=X + (-1) ** X), A[2:].assign(g="short")], ignore_index=True)
    d = undue.diagnose("y ~ x", both, by="g")
    assert key(plot.cooks(d))[0] == "cut-off 4/n = 0.4 to 0.5"
    for ax in plot.leave_one_out(d), plot.with_without(d, 17):
        assert ax.get_title("left").endswith("in short")
        x, y = line(ax, "without")
        assert y == pytest.approx(np.polyval(np.polyfit(X[2:9], A.y[2:9], 1), x))
    with pytest.raises(undue.InputError, match="from one group"):
        plot.with_without(d, [0, 17])


def test_grids(hills, screening):
    assert len(plot.overview(hills).axes) == 6
    assert "Simulated" in " ".join(ax.get_title("left").title() for ax in plot.overview(screening).axes)
    titles = [ax.get_title("left") for ax in plot.each_term(plot.added_variable, hills).axes]
    assert titles == ["Added variable: dist", "Added variable: climb"]
    assert [ax.get_xlabel() for ax in plot.each_term(plot.residuals, hills).axes] == ["dist", "climb"]


def test_mistakes_are_named(hills, screening):
    for call, message in (
        (lambda: plot.added_variable(hills, "clim"), "Did you mean 'climb'"),
        (lambda: plot.residuals(hills, "dists"), "Did you mean 'dist'"),
        (lambda: plot.cooks(hills, labels=["Knock Hil"]), "Did you mean 'Knock Hill'"),
        (lambda: plot.cooks(screening), "undue.diagnose.*Screening"),
        (lambda: plot.series(hills), "undue.screen.*Diagnostics"),
        (lambda: plot.series(screening, "Simulated 99"), "no unit"),
        (lambda: plot.overturn(hills), "undue.overturn"),
    ):
        with pytest.raises(undue.InputError, match=message):
            call()


def test_a_notebook_gets_a_picture_and_nothing_global_changes(tmp_path):
    script = """
import sys, matplotlib, undue, undue.plot
before = dict(dict.items(matplotlib.rcParams))
d = undue.diagnose("time ~ dist", undue.example("hills"))
for shown in undue.plot.cooks(d), undue.plot.each_term(undue.plot.dfbetas, d):
    assert shown._repr_mimebundle_(include=None, exclude=None)[0]["image/png"].startswith(b"\\x89PNG")
undue.report(d, sys.argv[1])
assert dict(dict.items(matplotlib.rcParams)) == before
assert "matplotlib.pyplot" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.html"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@settings(max_examples=8)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["gaussian", "poisson", "negbin", "binomial", "gamma", "quasipoisson", "quasibinomial"]),
    st.sampled_from(["y ~ 1", "y ~ x", "y ~ x + I(2 * x) + g", "y ~ x * g", "y ~ 0 + g"]),
    st.sampled_from([None, "b"]),
)
def test_any_small_model_is_drawn_or_explained(seed, family, formula, by):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 25))
    y = rng.integers(0, 2 if "binomial" in family else 4, n) + (family == "gamma")
    x = np.where(rng.random(n) < 0.1, np.nan, rng.standard_cauchy(n).round())
    data = pd.DataFrame({"x": x, "y": y, "g": rng.choice(list("abc"), n), "b": rng.integers(0, 2, n)})
    whole = data.dropna() if "x" in formula else data
    try:
        d = undue.diagnose(formula, data, family=family, by=by)
    except undue.InputError as error:
        if "like an ID" in str(error):
            assert whole.g.nunique() > 0.9 * len(whole)
        else:
            assert is_rightly_refused(
                error, np.asarray(dmatrix(formula[4:], whole)), whole.y.to_numpy(), family
            )
        return
    for draw in OF_A_FIT:
        try:
            ax = draw(d)
        except undue.InputError as error:
            # Only a model with no finite fit, in any group, may go undrawn.
            assert np.isnan(d.hat).all() or "no fit without" in str(error), draw
            assert np.isinf(d.cooks_d).any() or np.isnan(d.hat).all() or draw is plot.compare, draw
            continue
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
        assert ax.collections or ax.texts


def test_figures_are_pyplots_where_it_is_loaded_but_not_a_reports(tmp_path):
    script = """
import sys, matplotlib, undue
matplotlib.use("agg")
import matplotlib.pyplot as plt
d = undue.diagnose("time ~ dist", undue.example("hills"))
figures = [undue.plot.cooks(d).figure, undue.plot.each_term(undue.plot.dfbetas, d)]
undue.report(d, sys.argv[1])
assert [plt.figure(number) for number in plt.get_fignums()] == figures
for _ in range(22):
    last = undue.plot.cooks(d).figure
assert plt.gcf() is last
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.html"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("labels", [None, 8])
def test_a_random_residual_chooses_no_label(monkeypatch, labels):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=200), "y": (rng.random(200) < 0.1) * 1})
    named = set()
    for seed in range(4):
        monkeypatch.setattr("undue.show.plot.residual.SEED", seed)
        ax = undue.plot.residuals(undue.diagnose("y ~ x", data, family="binomial"), labels=labels)
        named.add(tuple(text.get_text() for text in ax.texts))
    assert len(named) == 1
