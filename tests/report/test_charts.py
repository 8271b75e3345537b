import pytest

from ernie_vil_ft.report.charts import coverage_chart
from ernie_vil_ft.report.score_tables import observed_shares


def curve(*points):
    return [{"threshold": 1 - coverage, "coverage": coverage, "precision": precision} for coverage, precision in points]


@pytest.mark.parametrize(("lowest", "floor"), [(1.0, "96%"), (0.87, "85%"), (0.3, "20%"), (0.0, "0%")])
def test_the_precision_axis_starts_just_below_the_curve(lowest, floor):
    chart = coverage_chart(curve((0.5, 1.0), (1.0, lowest)))
    assert chart.y_ticks[0] == (chart.frame.top, "100%")
    assert chart.y_ticks[-1] == (chart.frame.bottom, floor)
    (points,) = chart.curves.values()
    assert all(chart.frame.top <= y <= chart.frame.bottom for _, y in points)


def test_each_precision_gets_its_widest_coverage():
    shares = observed_shares(curve((0.2, 0.96), (0.4, 0.93), (0.6, 0.95), (1.0, 0.85)))
    assert {share["precision"]: share["coverage"] for share in shares} == {0.8: 1.0, 0.9: 0.6, 0.95: 0.6, 0.99: 0}
