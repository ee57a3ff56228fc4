"""Learning curves, usage, fronts and signatures."""

from dataclasses import replace

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.problems import WORST
from tests.plotted import (
    classifier,
    growing_run,
    key,
    logbook_of,
    overlap,
    texts,
    with_front,
)
from tests.plotted import close_figures as close_figures


def test_the_learning_curve(problem):
    result = growing_run(problem)
    ax = nd.plot_learning_curve(result)
    best, median, *marks = ax.lines
    np.testing.assert_array_equal(best.get_xydata().T, result.logbook.select("gen", "error"))
    np.testing.assert_array_equal(median.get_ydata(), result.logbook.select("median"))
    sizes = np.array([len(pool) for pool in result.logbook.select("pool")])
    grown = np.flatnonzero(np.diff(sizes)) + 1
    assert len(grown) == 3
    assert [mark.get_xdata()[0] for mark in marks] == grown.tolist()
    ticks = {t.get_position()[0]: int(t.get_text()) for t in ax.child_axes[0].get_xticklabels()}
    assert ticks == dict(zip(grown, sizes[grown], strict=True))


def test_a_median_that_always_equals_the_best_is_left_out():
    for median, labels in [([WORST, 2, 1], ["best"]), ([WORST, 3, 1], ["best", "median"])]:
        ax = nd.plot_learning_curve(logbook_of([WORST, 2, 1], median))
        assert [line.get_label() for line in ax.lines] == list(key(ax)) == labels


@pytest.mark.parametrize(
    ("best", "median", "scale"),
    [
        ([1, 0.1, 0.01], [2, 1, 0.1], "log"),
        ([1, 0.1, 0.01], [WORST, WORST / 2, WORST], "log"),
        ([1, 0.1, 0.01], [1e20, 1, 0.1], "log"),
        ([1, 0.1, 0], [WORST, 1, 0.1], "linear"),
        ([-1, -5, -9], [1e20, -1, -3], "linear"),
        ([0], [0], "linear"),
    ],
)
def test_the_curve_of_the_best_is_always_in_view(best, median, scale):
    ax = nd.plot_learning_curve(logbook_of(best, median))
    ax.figure.canvas.draw()
    bottom, top = ax.get_ylim()
    assert ax.get_yscale() == scale
    assert bottom < min(best) <= max(best) < top < 5


@pytest.mark.parametrize(("show", "side"), [("activations", 0), ("outputs", 1)])
def test_usage_ends_at_the_shares_of_the_last_population(problem, show, side):
    result = nd.evolve(problem, generations=3, random_state=0)
    ax = nd.plot_usage(result, show=show)
    names = [pair[side] for network in result.population for pair in network.hidden_pairs]
    bands = {band.get_label(): band for band in ax.patches}
    assert list(bands) == list(getattr(result.pool.functions, show)) == list(key(ax))[::-1]
    assert len({band.get_facecolor() for band in bands.values()}) == len(bands)
    for name, band in bands.items():
        top, _, floor = band.get_data()
        assert top[-1] - floor[-1] == pytest.approx(names.count(name) / len(names))
        assert key(ax)[name].get_facecolor() == band.get_facecolor()
    np.testing.assert_allclose(top, 1)
    assert ax.texts
    for text in ax.texts:
        top, _, floor = bands[text.get_text()].get_data()
        x, y = text.get_position()
        assert floor[round(x)] < y < top[round(x)]


@pytest.mark.parametrize(
    ("sizes", "scale"),
    [([3], "linear"), ([*range(1, 16), 900, 50_000], "log"), ([0, 2, 9, 4000], "symlog")],
)
def test_points_on_a_front_bear_their_row_numbers(sizes, scale):
    model = with_front(sizes)
    ax = nd.plot_front(model)
    points = list(model.front_[["size", "error"]].itertuples(index=False, name=None))
    assert {int(text.get_text()): text.xy for text in ax.texts} == dict(enumerate(points))
    assert [tuple(xy) for dots in ax.collections for xy in dots.get_offsets()] == points
    assert all(ax.viewLim.contains(*point) for point in points)
    assert ax.get_xscale() == scale
    assert not overlap(ax, ax.texts)


def test_the_front_of_two_objectives(problem):
    result = growing_run(problem)
    errors = np.array([[-1, 9], [2, 4], [3, 5], [4, 0.5], [WORST, 0]])
    ax = nd.plot_front(replace(result, population=result.population[:5], errors=errors))
    drawn = {text.get_text(): text.xy for text in ax.texts}
    assert drawn == {"0": (9, -1), "1": (4, 2), "2": (0.5, 4)}


def test_the_signature_of_a_model_or_a_run(problem):
    model = classifier()
    signature = nd.sample_signature(problem, n_networks=100, n_trials=5, random_state=0)
    result = nd.evolve(problem, condition="JSI", signature=signature, generations=0, random_state=0)
    for thing, expected in ((model, model.signature_), (result, signature)):
        np.testing.assert_array_equal(
            nd.plot_signature(thing).images[0].get_array(), expected.joint
        )

    signature.pair_error[0, :3] = WORST, 0, np.nan
    ax = nd.plot_signature(signature, show="error")
    assert texts(ax)[:3] == ["3.4e+38", "0", f"{signature.pair_error[0, 3]:.3g}"]
    assert ax.images[0].get_clim()[1] < 100
    assert not overlap(ax, [*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels()])
