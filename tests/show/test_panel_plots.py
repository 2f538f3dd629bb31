"""What the plots of a screening draw, against its tables and the input."""

import numpy as np
import pytest
from drawn import artists, band, key, line, names, pairs, points
from numpy.testing import assert_allclose

import undue
from undue import plot


@pytest.fixture(scope="module")
def rows(screening, reports):
    return screening.rows().assign(region=reports["region"], lon=reports["lon"], lat=reports["lat"])


def test_series(screening, rows):
    worst = rows.loc[rows.suspicion.idxmax()]
    own, ax = rows[rows.unit == worst.unit].sort_values("period"), plot.series(screening)
    time = np.arange(48)
    assert ax.get_title("left").startswith(worst.unit)
    assert_allclose(line(ax, "reported")[1], own.cases)
    assert_allclose(line(ax, "expected")[1], own.expected)
    assert_allclose(points(ax, "suspect"), pairs(time, own.cases.where(own.flag_suspect)))
    assert line(ax, "influential")[0].tolist() == time[own.flag_generalised].tolist()
    corners = {tuple(corner) for path in artists(ax, "band")[0].get_paths() for corner in path.vertices}
    for bound in own.expected_low, own.expected_high:
        assert {tuple(corner) for corner in pairs(time - 0.5, bound)} <= corners
    assert names(ax)[0] == worst.period


def test_heatmap(screening, rows):
    ax = plot.heatmap(screening, units=10)
    units = [text.get_text() for text in ax.get_yticklabels()]
    signed = rows.assign(signed=rows.suspicion * np.sign(rows.cases - rows.expected))
    table = signed.pivot(index="unit", columns="period", values="signed")
    assert_allclose(ax.images[0].get_array().filled(np.nan), table.loc[units])
    counts = rows.groupby("unit").flag_suspect.sum()
    assert counts[units].tolist() == counts.nlargest(10).tolist()
    assert len(points(ax, "flagged")) == counts[units].sum()
    scores = plot.heatmap(screening, "influence", units=["</script>"]).images[0].get_array().filled(np.nan)
    assert_allclose(scores[0], rows[rows.unit == "</script>"].sort_values("period").score)


def test_seasons(screening, rows):
    ax, month = plot.seasons(screening), rows.period.str[-2:]
    assert_allclose(line(ax, "all")[1], rows.cooks_d_onestep.groupby(month).mean())
    by_region = rows.cooks_d_onestep.groupby([rows.region, month]).mean().unstack()
    assert key(ax)[2:] == list(by_region.index)
    assert_allclose([drawn.get_ydata() for drawn in artists(ax, "region")], by_region)
    assert "simulated" in ax.get_title("left")


def test_thresholds(screening):
    ax, table = plot.thresholds(screening), screening.thresholds()
    assert_allclose(line(ax, "curve"), table[["percentile", "mae"]].T)
    _, low, high = band(ax, "band")
    assert_allclose((high - low) / 2, table.change_se * table.mae.iloc[-1])
    assert points(ax, "chosen")[0, 1] == table.mae.min()


def test_map(screening, rows):
    (drawn,) = artists(plot.unit_map(screening), "units")
    expected = rows.groupby(["lon", "lat"]).flag_suspect.sum()
    assert dict(zip(map(tuple, drawn.get_offsets()), drawn.get_array(), strict=True)) == expected.to_dict()


def test_a_panel_too_short_for_models_says_what_is_missing(reports):
    s = undue.screen(reports[reports["month"] < "2012-03"], "facility", "month", "cases")
    assert "no coordinates" in names(plot.unit_map(s))[0]
    assert "No model" in names(plot.seasons(s))[0]
    assert "too few reports" in names(plot.thresholds(s))[0]
