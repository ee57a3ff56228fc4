"""What all the plots have in common."""

import matplotlib
import numpy as np
import pytest
from deap.tools import Logbook
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import neurodiverse as nd
from neurodiverse.problems import WORST
from tests.plotted import classifier, growing_run, logbook_of, wired, with_front
from tests.plotted import close_figures as close_figures

PLOTS = [nd.plot_network, nd.plot_learning_curve, nd.plot_usage, nd.plot_front, nd.plot_signature]


@pytest.mark.parametrize("plot", PLOTS)
def test_a_given_axes_is_used_and_nothing_else_changes(plot):
    model = classifier()
    ax = Figure().add_subplot()
    before = dict(matplotlib.rcParams)
    assert plot(model, ax) is ax
    assert ax.has_data()
    assert not plt.get_fignums()
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("plot", PLOTS)
def test_the_wrong_thing_is_refused(plot):
    model = classifier()
    with pytest.raises(NotFittedError):
        plot(nd.DiverseRegressor())
    for thing in ("model.json", nd.DiverseRegressor):
        with pytest.raises(TypeError, match=f"not a {type(thing).__name__}"):
            plot(thing)
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        plot(model, [1, 2])
    assert not plt.get_fignums()


def test_bad_input_is_refused_before_a_figure_is_made(problem):
    model = classifier()
    result = growing_run(problem)
    broken = wired(1, [("inner_product", "tanh")], {(0, 0): np.nan})
    for plot, thing, options, message in [
        (nd.plot_network, model, {"member": 2}, "from 0 to 1, not 2"),
        (nd.plot_network, model, {"max_links": 0}, "max_links"),
        (nd.plot_network, model, {"input_names": ["a"]}, "has 1 names, but needs 3"),
        (nd.plot_network, model, {"output_names": "abc"}, "list of names"),
        (nd.plot_network, broken, {}, "not finite"),
        (nd.plot_learning_curve, Logbook(), {}, "empty"),
        (nd.plot_learning_curve, logbook_of([WORST], [WORST]), {}, "finite error"),
        (nd.plot_usage, logbook_of([1], [1]), {}, "lacks 'usage'"),
        (nd.plot_usage, result, {"show": "pairs"}, "Unknown show"),
        (nd.plot_front, result, {}, "this run has 1"),
        (nd.plot_front, with_front([]), {}, "empty"),
        (nd.plot_signature, result, {}, "no signature"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            plot(thing, **options)
    assert not plt.get_fignums()
