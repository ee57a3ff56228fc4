from itertools import combinations

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import live_links
from tests.networks import one_neuron, random_genes
from tests.plotted import NAMES, classifier, key, overlap, texts, wired
from tests.plotted import close_figures as close_figures
from tests.policies import ACTIONS, random_policy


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
    genes.linked[0, 1, :3], genes.weight[0, 1, :3], genes.gain[0, 1] = True, [1, 2, -1.4], -0.7
    network, X = nd.Network(genes), rng.normal(scale=2, size=(500, 3))
    drawn = read_back(nd.plot_network(network))
    for column, step in enumerate(np.eye(3)):
        change = network.predict(X + step) - network.predict(X)
        ways = bool(change.max() > 1e-3), bool(change.min() < -1e-3)
        word = {(True, False): "positive", (False, True): "negative", (True, True): "no sign"}[ways]
        assert drawn[f"x{column}", f"identity of {activation}"][1] == word
    n_widths = len({width for width, _ in drawn.values()})
    assert n_widths == (1 if activation == "euclidean" else 3)  # its weights are positions


def test_an_activation_that_works_in_place_gets_the_right_colours(registries):
    def running_total(x, w, c, n):
        total = x[0]
        total *= w[0]
        for i in range(1, n):
            total += w[i] * x[i]
        return total

    nd.register_activation(running_total)
    drawn = read_back(
        nd.plot_network(wired(2, [("running_total", "tanh")], {(0, 0): 1, (0, 1): -2}))
    )
    assert {source: word for (source, _), (_, word) in drawn.items()} == {
        "x0": "positive",
        "x1": "negative",
    }


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 7), st.integers(1, 3))
def test_every_link_is_drawn_and_none_runs_through_a_neuron(seed, n_inputs, slots, n_outputs):
    genes = random_genes(np.random.default_rng(seed), 1, n_inputs, slots, n_outputs)
    network = nd.Network(genes)
    ax = nd.plot_network(network, Figure(figsize=(12, 8)).add_subplot())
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
    outputs = *OUTPUTS.names[:5], *OUTPUTS.names[-5:]  # as many as there are colours
    genes = random_genes(rng, 1, 1000, 128, 12, density=1, functions=ACTIVATIONS.names + outputs)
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
    colours = {to_hex(entries[name].get_facecolor()): name for name in outputs}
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


def test_a_member_of_an_estimator():
    model = classifier()
    ax = nd.plot_network(model, member=1)
    assert ax.get_title() == "Member 1 of an ensemble of 2"
    assert set(NAMES[:6]) <= set(texts(ax))
    alone = nd.plot_network(model.networks_[1], input_names=NAMES[:3], output_names=model.classes_)
    assert texts(ax) == texts(alone)
    for one, other in zip(*(a.collections[0].get_segments() for a in (ax, alone)), strict=True):
        np.testing.assert_array_equal(one, other)
