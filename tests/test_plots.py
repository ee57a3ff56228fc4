from dataclasses import replace
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from deap.tools import Logbook
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from sklearn.exceptions import NotFittedError

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes, live_links
from neurodiverse.problems import WORST
from tests.networks import one_neuron, random_genes
from tests.policies import ACTIONS, random_policy

NAMES = ["$x$", "$\\oops$", "a_b", "_leading", "größe", "=SUM(A1)", "*/", "a b", "1st", "lambda"]
PLOTS = [nd.plot_network, nd.plot_learning_curve, nd.plot_usage, nd.plot_front, nd.plot_signature]


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def result(problem):
    condition = nd.Condition(start="radial", trigger=nd.Interval(4))
    return nd.evolve(problem, condition=condition, generations=14, random_state=0)


@pytest.fixture(scope="module")
def model():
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
    boxes = [matplotlib.text.Text.get_window_extent(artist).padded(-1) for artist in artists]
    return any(first.overlaps(second) for first, second in combinations(boxes, 2))


def read_back(ax):
    """Read a diagram as a person would: {(from, to): (width, the key's word for its colour)}."""
    names = {text.get_position(): text.get_text() for text in ax.texts}

    def node_at(x, y):
        for box in ax.patches:
            if box.get_bbox().contains(x, y):
                lines = sorted(at for at in names if box.get_bbox().contains(*at))
                return " ".join(names[at] for at in lines)
        return names[-8, y]

    words = {to_hex(line.get_color()): label for label, line in key(ax).items()}
    lines = ax.collections[0]
    drawn = zip(lines.get_segments(), lines.get_linewidths(), lines.get_colors(), strict=True)
    return {
        (node_at(*path[0]), node_at(*path[-1])): (width, words[to_hex(colour)])
        for path, width, colour in drawn
    }


def wired(n_inputs, pairs, links):
    """A network with one output, the last pair; links are {(neuron, source): weight}."""
    genes = blank_genes(1, n_inputs, len(pairs) - 1, 1)
    genes.active[:], genes.gain[:] = True, 1
    genes.activation[0] = [ACTIVATIONS.number(activation) for activation, _ in pairs]
    genes.output[0] = [OUTPUTS.number(output) for _, output in pairs]
    for (neuron, source), weight in links.items():
        genes.linked[0, neuron, source], genes.weight[0, neuron, source] = True, weight
    return nd.Network(genes)


def test_a_small_network_can_be_read_back():
    pairs = [("scaled_distance", "sine"), ("inner_product", "identity")]
    network = wired(8, pairs, {(0, 0): 2, (0, 5): -1, (1, 8): 0.5, (1, 2): 1.5})
    network.genes.gain[0, 1] = -2
    ax = nd.plot_network(network, input_names=list("abcdefgh"), output_names=["out"])
    hidden, output = "sine of scaled_distance", "identity of inner_product"
    expected = {
        ("a", hidden): (2, "no sign"),
        ("f", hidden): (1, "no sign"),
        (hidden, output): (1, "negative"),
        ("c", output): (3, "negative"),
    }
    drawn = read_back(ax)
    assert {link: word for link, (_, word) in drawn.items()} == {
        link: word for link, (_, word) in expected.items()
    }
    widths, strengths = ([table[link][0] for link in expected] for table in (drawn, expected))
    assert np.corrcoef(widths, strengths)[0, 1] == pytest.approx(1)
    assert {"a", "c", "f", "out"} == set(texts(ax)) & {*"abcdefgh", "out"}
    assert "5 of 8 inputs unused" in texts(ax)[-1]
    assert not ax.get_title()


def test_recurrent_links_are_dashed_and_name_their_neuron():
    pairs = [("inner_product", output) for output in ("sine", "tanh", "gaussian", "identity")]
    genes = wired(4, pairs, {(1, 0): 1, (1, 3): -1, (2, 5): 1, (3, 6): 1, (3, 1): 1}).genes
    genes.active[0, 0] = False
    ax = nd.plot_network(nd.Network(genes, recurrent=True))
    styles = zip(read_back(ax), ax.collections[0].get_linestyles(), strict=True)
    assert {(a.split()[0], b.split()[0]): dashes is not None for (a, b), (_, dashes) in styles} == {
        ("x0", "tanh"): False,
        ("previous(h2)", "tanh"): True,
        ("tanh", "gaussian"): False,
        ("gaussian", "identity"): False,
        ("0", "identity"): True,
    }
    x = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert x["h2"] == x["gaussian"]
    assert key(ax)["recurrent"].is_dashed()


@pytest.mark.parametrize(
    ("actions", "names"),
    [
        ("two", ["action 6 if positive"]),
        ("four", ["action -1", "action 0", "action 1", "action 2"]),
        ("scalar", ["action"]),
    ],
)
def test_the_outputs_of_a_policy_are_its_actions(actions, names):
    ax = nd.plot_network(random_policy(ACTIONS[actions]))
    assert [text for text in texts(ax) if text.startswith("action")] == names


@pytest.mark.parametrize("activation", ACTIVATIONS.names)
def test_a_colour_says_which_way_the_input_moves_the_neuron(activation, rng):
    genes = one_neuron(activation, "identity", 3)
    genes.linked[0, 1, :3], genes.weight[0, 1, :3], genes.gain[0, 1] = True, [1, 2, -1.5], -0.7
    network, X = nd.Network(genes), rng.normal(scale=2, size=(500, 3))
    drawn = read_back(nd.plot_network(network))
    for column, step in enumerate(np.eye(3)):
        change = network.predict(X + step) - network.predict(X)
        ways = bool(change.max() > 1e-3), bool(change.min() < -1e-3)
        word = {(True, False): "positive", (False, True): "negative", (True, True): "no sign"}[ways]
        assert drawn[f"x{column}", f"identity of {activation}"][1] == word
    n_widths = len({width for width, _ in drawn.values()})
    assert n_widths == (1 if activation == "euclidean" else 3)  # its weights are positions


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 7), st.integers(1, 3))
def test_every_link_is_drawn_and_none_runs_through_a_neuron(seed, n_inputs, slots, n_outputs):
    genes = random_genes(np.random.default_rng(seed), 1, n_inputs, slots, n_outputs)
    network = nd.Network(genes)
    ax = nd.plot_network(network, matplotlib.figure.Figure(figsize=(12, 8)).add_subplot())
    paths, boxes = ax.collections[0].get_paths(), [box.get_bbox() for box in ax.patches]
    assert len(paths) == network.n_links
    assert len(boxes) == network.n_hidden + n_outputs
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    nodes = [*np.flatnonzero(genes.active), *range(slots, slots + n_outputs)]
    touched = [
        tuple(
            node for node, box in zip(nodes, boxes, strict=True) if path.intersects_bbox(box, False)
        )
        for path in paths
    ]
    expected = [
        (neuron,) if source < n_inputs else (source - n_inputs, neuron)
        for neuron, source in np.argwhere(live_links(genes)[0])
    ]
    assert sorted(touched) == sorted(expected)


def test_a_tree_is_drawn_without_crossings():
    pairs = [("inner_product", "tanh")] * 4
    links = {(source % 3, source): 1 for source in range(9) if source != 4}
    network = wired(9, pairs, links | {(3, source): 1 for source in (4, 9, 10, 11)})
    for pair in combinations(nd.plot_network(network).collections[0].get_segments(), 2):
        shared = np.linspace(max(p[0, 0] for p in pair), min(p[-1, 0] for p in pair), 200)[1:-1]
        first, second = (np.interp(shared, *path.T) for path in pair)
        assert len(set(first > second)) == 1 or np.ptp(shared) == 0


def test_sixty_inputs_are_all_named_legibly(rng):
    genes = random_genes(rng, 1, 60, 5, 1, density=1)
    genes.active[:] = True
    ax = nd.plot_network(nd.Network(genes))
    assert {f"x{i}" for i in range(60)} <= set(texts(ax))
    assert len(ax.collections[0].get_paths()) == nd.Network(genes).n_links
    assert min(text.get_fontsize() for text in ax.texts) >= 7
    assert not overlap(ax, ax.texts)


def test_a_large_network_shows_its_strongest_part_and_says_so(rng):
    genes = random_genes(rng, 1, 1000, 128, 12, density=1)
    genes.active[:] = True
    genes.linked[0, :64, 1000:] = genes.linked[0, 64:128, 1064:] = False
    genes.weight[0, :, 940:1000] *= 5
    network = nd.Network(genes)
    ax = nd.plot_network(network, input_names=[f"{'long ' * 30}{i}" for i in range(1000)])
    inputs = [text for text in texts(ax) if text.startswith("long")]
    assert sorted(int(text.split()[-1]) for text in inputs) == list(range(940, 1000))
    assert max(map(len, inputs)) == 40
    assert f"60 of 1,000 used inputs and 400 of {network.n_links:,} links" in texts(ax)[-1]
    assert not overlap(ax, ax.texts)

    entries = key(ax)
    shapes = {entries[name].get_marker(): name for name in ACTIVATIONS.names}
    colours = {to_hex(entries[name].get_facecolor()): name for name in OUTPUTS.names}
    pairs = [(shapes[dot.get_marker()], colours[dot.get_markerfacecolor()]) for dot in ax.lines]
    assert pairs == network.hidden_pairs + network.output_pairs
    ends = np.array([path[-1] for path in ax.collections[0].get_segments()])
    for dot in ax.lines:
        assert np.linalg.norm(ends - dot.get_xydata(), axis=1).min() < 3.5


def test_names_stay_plain_text(rng):
    network = nd.Network(random_genes(rng, 1, 11, 0, 10, density=1))
    with matplotlib.rc_context({"text.usetex": True}):
        ax = nd.plot_network(network, input_names=[*NAMES, "two\nlines"], output_names=NAMES)
    assert texts(ax)[-22:-1] == [*NAMES, "two lines", *NAMES]
    for text in [*ax.texts, *ax.get_legend().get_texts()]:
        assert not text.get_usetex()
        assert not text.get_parse_math()
    ax.figure.canvas.draw()


def test_a_member_of_an_estimator(model):
    ax = nd.plot_network(model, member=1)
    assert ax.get_title() == "Member 1 of an ensemble of 2"
    assert set(NAMES[:6]) <= set(texts(ax))
    alone = nd.plot_network(model.networks_[1], input_names=NAMES[:3], output_names=model.classes_)
    assert texts(ax) == texts(alone)
    for one, other in zip(*(a.collections[0].get_segments() for a in (ax, alone)), strict=True):
        np.testing.assert_array_equal(one, other)


def test_the_learning_curve(result):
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


def logbook_of(best, median):
    logbook, pool = Logbook(), nd.Pool.full()
    for gen, errors in enumerate(zip(best, median, strict=True)):
        logbook.record(gen=gen, error=errors[0], median=errors[1], pool=pool)
    return logbook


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
    assert list(bands) == list((ACTIVATIONS, OUTPUTS)[side].names) == list(key(ax))[::-1]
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


def with_front(sizes):
    sizes = np.array(sizes)
    table = {"size": sizes, "members": 1 + 9 * (sizes > 1000), "error": 0.01 + 1 / (1 + sizes)}
    return type("Model", (), {"input_names_": [], "front_": pd.DataFrame(table)})()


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


def test_the_front_of_two_objectives(result):
    errors = np.array([[-1, 9], [2, 4], [3, 5], [4, 0.5], [WORST, 0]])
    ax = nd.plot_front(replace(result, population=result.population[:5], errors=errors))
    drawn = {text.get_text(): text.xy for text in ax.texts}
    assert drawn == {"0": (9, -1), "1": (4, 2), "2": (0.5, 4)}


def test_the_signature_of_a_model_or_a_run(model, problem):
    signature = nd.sample_signature(problem, n_networks=100, n_trials=5, random_state=0)
    result = nd.evolve(problem, signature=signature, generations=0, random_state=0)
    for thing, expected in ((model, model.signature_), (result, signature)):
        np.testing.assert_array_equal(
            nd.plot_signature(thing).images[0].get_array(), expected.joint
        )

    signature.pair_error[0, :3] = WORST, 0, np.nan
    ax = nd.plot_signature(signature, show="error")
    assert texts(ax)[:3] == ["3.4e+38", "0", f"{signature.pair_error[0, 3]:.3g}"]
    assert ax.images[0].get_clim()[1] < 100
    assert not overlap(ax, [*ax.texts, *ax.get_xticklabels(), *ax.get_yticklabels()])


@pytest.mark.parametrize("plot", PLOTS)
def test_a_given_axes_is_used_and_nothing_else_changes(plot, model):
    ax = matplotlib.figure.Figure().add_subplot()
    before = dict(matplotlib.rcParams)
    assert plot(model, ax) is ax
    assert ax.has_data()
    assert not plt.get_fignums()
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("plot", PLOTS)
def test_the_wrong_thing_is_refused(plot, model):
    with pytest.raises(NotFittedError):
        plot(nd.DiverseRegressor())
    for thing in ("model.json", nd.DiverseRegressor):
        with pytest.raises(TypeError, match=f"not a {type(thing).__name__}"):
            plot(thing)
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        plot(model, [1, 2])
    assert not plt.get_fignums()


def test_bad_input_is_refused_before_a_figure_is_made(model, result):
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
