"""Things to plot, and ways to read a plot back."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from deap.tools import Logbook
from matplotlib import pyplot as plt
from matplotlib.text import Text

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes

NAMES = ["$x$", "$\\oops$", "a_b", "_leading", "größe", "=SUM(A1)", "*/", "a b", "1st", "lambda"]


@pytest.fixture(autouse=True)
def close_figures():
    plt.close("all")
    yield
    plt.close("all")


@cache
def growing_run(problem):
    condition = nd.Condition(start="radial", trigger=nd.Interval(4))
    return nd.evolve(problem, condition=condition, generations=14, random_state=0)


@cache
def classifier():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=NAMES[:3])
    y = np.array(NAMES[3:6])[X.to_numpy().argmax(axis=1)]
    return nd.DiverseClassifier(n_members=2, max_hidden=3, effort=0.2, random_state=0).fit(X, y)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def key(ax):
    legend = ax.get_legend()
    labels = [text.get_text() for text in legend.get_texts()]
    return dict(zip(labels, legend.legend_handles, strict=True))


def overlap(ax, artists):
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(artist).padded(-1) for artist in artists]
    return any(first.overlaps(second) for first, second in combinations(boxes, 2))


def wired(n_inputs, pairs, links):
    """A network with one output, the last pair; links are {(neuron, source): weight}."""
    genes = blank_genes(1, n_inputs, len(pairs) - 1, 1)
    genes.active[:], genes.gain[:] = True, 1
    genes.activation[0] = [ACTIVATIONS.number(activation) for activation, _ in pairs]
    genes.output[0] = [OUTPUTS.number(output) for _, output in pairs]
    for (neuron, source), weight in links.items():
        genes.linked[0, neuron, source], genes.weight[0, neuron, source] = True, weight
    return nd.Network(genes)


def logbook_of(best, median):
    logbook, pool = Logbook(), nd.Pool.full()
    for gen, errors in enumerate(zip(best, median, strict=True)):
        logbook.record(gen=gen, error=errors[0], median=errors[1], pool=pool)
    return logbook


def with_front(sizes):
    sizes = np.array(sizes)
    table = {"size": sizes, "members": 1 + 9 * (sizes > 1000), "error": 0.01 + 1 / (1 + sizes)}
    return type("Model", (), {"input_names_": [], "front_": pd.DataFrame(table)})()
