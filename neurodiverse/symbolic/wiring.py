"""Networks that stand for formulas: editing one, bringing it to its plain form, and its cost.

A neuron is a *sum* (an inner product with gain 1) or a *product* (a power product), and the output
neuron has no output function. Hidden neurons fill the last slots, and a link exists if its weight
is not 0. A number that is exactly *simple*, such as a coefficient of 1 or an exponent of 1/2, costs
less than others and is not fitted.
"""

from typing import NamedTuple

import numpy as np

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.jit import helper, inline
from neurodiverse.network import Floats, Genes
from neurodiverse.network.evaluator import make_plan
from neurodiverse.network.marquardt import Workspace, squared_error
from neurodiverse.simd import WIDTH, lane_sum, load

SUM, PRODUCT = map(ACTIVATIONS.builtin_number, ("inner_product", "power_product"))
IDENTITY, SINE, COSINE, EXP, LOG, ABSOLUTE = map(
    OUTPUTS.builtin_number, ("identity", "sine", "cosine", "exp", "log", "absolute")
)

CONSTANT_COST, CALL_COST = 2.0, 1.0
"""What a fitted number and a function add to a formula's size, to give its cost."""

QUARTER_TURN = float(np.float32(np.pi / 2))


class Summary(NamedTuple):
    """What is known of each input, and then of each neuron. All have the shape (n_sources + 1,)."""

    mean: Floats
    magnitude: Floats  # the root mean square
    negative: Floats  # the share of the rows
    size: Floats  # as a formula


@inline
def own_genes(genes: Genes, i: int) -> Genes:
    """Return a view of one network's genes, without the first axis."""
    neurons = genes.activation[i], genes.output[i], genes.gain[i], genes.bias[i], genes.shape[i]
    return Genes(genes.active[i], *neurons, genes.linked[i], genes.weight[i], genes.centre[i])


@inline
def layout(net: Genes) -> tuple[int, int, int]:
    """Return one network's number of inputs, its first neuron, and its output neuron."""
    first = last = len(net.active)
    while first and net.active[first - 1]:
        first -= 1
    return net.weight.shape[1] - last, first, last


@inline
def is_periodic(net: Genes, neuron: int) -> bool:
    """Tell whether a neuron's output is a sine or a cosine."""
    return bool(net.output[neuron] == SINE or net.output[neuron] == COSINE)


@inline
def simple_weight(net: Genes, neuron: int, weight: float) -> float:
    """Return the simple weight that is nearest to one, which may be 0 for a product."""
    return float(np.rint(2 * weight) / 2 if net.activation[neuron] == PRODUCT else np.sign(weight))


@inline
def simple_bias(net: Genes, neuron: int, bias: float) -> float:
    """Return the simple bias that is nearest to one."""
    if is_periodic(net, neuron):
        return float(np.float32(np.rint(bias / QUARTER_TURN) * QUARTER_TURN))
    return float(np.sign(bias))


@inline
def count_links(net: Genes, neuron: int) -> int:
    """Return how many sources a neuron reads."""
    n = 0
    for weight in net.weight[neuron]:
        n += weight != 0
    return n


@helper
def reset(net: Genes, neuron: int, activation: int) -> None:
    """Leave a neuron without links, bias and output function."""
    net.activation[neuron], net.output[neuron] = activation, IDENTITY
    net.gain[neuron], net.bias[neuron], net.shape[neuron] = 1, 0, 1
    net.weight[neuron, :] = 0


@helper
def copy_neuron(net: Genes, to: int, neuron: int) -> None:
    """Overwrite a neuron with another."""
    net.activation[to], net.output[to] = net.activation[neuron], net.output[neuron]
    net.gain[to], net.bias[to] = net.gain[neuron], net.bias[neuron]
    for source in range(net.weight.shape[1]):
        net.weight[to, source] = net.weight[neuron, source]


@helper
def insert_before(net: Genes, reader: int, activation: int) -> int:
    """Put a blank neuron just before another, and return it. The first slot must be free."""
    _, first, _ = layout(net)
    for neuron in range(first, reader):
        _move(net, neuron - 1, neuron)
    net.active[first - 1] = True
    reset(net, reader - 1, activation)
    return reader - 1


@helper
def plan(genes: Genes, network: int, work: Workspace) -> None:
    """Link what has a weight, and plan the network."""
    net = own_genes(genes, network)
    for neuron in range(layout(net)[1], len(net.gain)):
        is_linked = False
        for source in range(net.weight.shape[1]):
            net.linked[neuron, source] = net.weight[neuron, source] != 0
            is_linked |= net.linked[neuron, source]
        if not is_linked and net.activation[neuron] == PRODUCT:  # an empty product is 1
            net.bias[neuron] += net.gain[neuron]
            net.activation[neuron], net.gain[neuron] = SUM, 1
    make_plan(genes, network, work.plan, 0)


@helper
def summarise(work: Workspace, summary: Summary, start: int, stop: int, n_tiles: int) -> None:
    """Describe some inputs or neurons by their values in the first tiles."""
    for value in range(start, stop):
        total = squares = negative = 0.0
        for tile in work.tiles[:n_tiles]:
            x = load(tile, value)
            total, squares, negative = total + x, squares + x * x, negative + 1.0 * (x < 0)
        n = n_tiles * WIDTH
        summary.mean[value], summary.negative[value] = lane_sum(total) / n, lane_sum(negative) / n
        summary.magnitude[value] = np.sqrt(lane_sum(squares) / n)


@helper
def observe(genes: Genes, network: int, work: Workspace, summary: Summary, n_tiles: int) -> float:
    """Run a network on the first tiles, summarise its neurons, and return its sum of squares."""
    plan(genes, network, work)
    error = squared_error(genes, network, work, n_tiles)
    n_inputs, first, last = layout(own_genes(genes, network))
    summarise(work, summary, n_inputs + first, n_inputs + last + 1, n_tiles)
    return error


@helper
def simplify(genes: Genes, network: int, work: Workspace, summary: Summary) -> None:
    """Merge nested sums and products, and fix numbers that others make up for. Plan the result."""
    net = own_genes(genes, network)
    observe(genes, network, work, summary, 1)
    n_inputs, first, last = layout(net)
    for neuron in range(first, last + 1):
        for slot in range(first, neuron):
            if net.weight[neuron, n_inputs + slot]:
                _merge(net, neuron, slot, summary.mean[n_inputs + slot])
        _unwrap(net, neuron)
    for slot in range(first, last):
        _normalise(net, slot, summary)
    _drop_unread(net)
    plan(genes, network, work)


@helper
def measure(net: Genes, summary: Summary) -> tuple[float, float]:
    """Return a network's size as a formula, as `expressions.size` counts it, and its cost."""
    n_inputs, first, last = layout(net)
    extra = 0.0
    for neuron in range(first, last + 1):
        is_product, gain, bias = (
            net.activation[neuron] == PRODUCT,
            net.gain[neuron],
            net.bias[neuron],
        )
        size, n = 0.0, 0
        for source, weight in enumerate(net.weight[neuron]):
            if weight:
                slot = source - n_inputs
                absorbs = not is_product and slot >= 0 and _is_monomial(net, slot)
                absorbs = absorbs and count_links(net, slot) > 1
                size += summary.size[source] + (weight != 1) * (2 - absorbs)
                extra += CONSTANT_COST * (weight != simple_weight(net, neuron, weight))
                n += 1
        is_simple = bias == simple_bias(net, neuron, bias)
        has_bias = bias != 0 and not (is_simple and is_periodic(net, neuron))
        if is_product:
            size += (gain != 1) + (n > 1 or gain != 1) + 2 * has_bias
        else:
            size += has_bias + (n + has_bias != 1)
        is_call = net.output[neuron] != IDENTITY
        summary.size[n_inputs + neuron] = size + is_call
        extra += CONSTANT_COST * ((abs(gain) != 1) + (not is_simple)) + CALL_COST * is_call
    return summary.size[-1], summary.size[-1] + extra


@inline
def _is_monomial(net: Genes, neuron: int) -> bool:
    is_product = net.activation[neuron] == PRODUCT
    return bool(is_product and net.output[neuron] == IDENTITY and net.bias[neuron] == 0)


@inline
def _move(net: Genes, to: int, neuron: int) -> None:
    """Move a hidden neuron to a free slot."""
    n_inputs = net.weight.shape[1] - len(net.active)
    copy_neuron(net, to, neuron)
    net.weight[neuron, :] = 0
    for weights in net.weight:
        weights[n_inputs + to], weights[n_inputs + neuron] = weights[n_inputs + neuron], 0


@helper
def scale_argument(net: Genes, neuron: int, factor: float) -> None:
    """Multiply the argument of a neuron's output function."""
    net.bias[neuron] *= factor
    if net.activation[neuron] == PRODUCT:
        net.gain[neuron] *= factor
    else:
        for source in range(net.weight.shape[1]):
            net.weight[neuron, source] *= factor


@helper
def _merge(net: Genes, reader: int, slot: int, mean: float) -> None:
    """Take into a neuron what it can of a hidden one that it reads."""
    link = net.weight.shape[1] - len(net.active) + slot
    weights, own = net.weight[reader], net.weight[slot]
    weight, is_product, n = weights[link], net.activation[reader] == PRODUCT, count_links(net, slot)
    is_plain, is_sum = net.output[slot] == IDENTITY, net.activation[slot] == SUM
    if n == 0 or net.gain[slot] == 0 or (abs(mean) == 1 and not is_plain):  # or it is saturated
        weights[link] = 0
        if is_product:
            net.gain[reader] *= mean**weight
        else:
            net.bias[reader] += mean * weight
    elif is_plain and not is_product and (is_sum or _count_readers(net, link) == 1):
        net.bias[reader] += weight * net.bias[slot]
        if is_sum:
            weights[link] = 0
            for source in range(link):
                weights[source] += weight * own[source]
        else:
            net.bias[slot] = 0
    elif is_plain and is_product and net.bias[slot] == 0 and (n == 1 or not is_sum):
        weights[link] = 0
        net.gain[reader] *= (own.sum() if is_sum else net.gain[slot]) ** weight
        for source in range(link):
            weights[source] += weight * ((own[source] != 0) if is_sum else own[source])
    elif is_product and net.output[slot] == EXP and _count_readers(net, link) == 1:
        scale_argument(net, slot, weight)
        weights[link] = 1


@helper
def _unwrap(net: Genes, neuron: int) -> None:
    """Simplify a neuron that only scales and shifts one source."""
    n_inputs, weights = net.weight.shape[1] - len(net.active), net.weight[neuron]
    if count_links(net, neuron) != 1:
        return
    source = 0
    while weights[source] == 0:
        source += 1
    if net.activation[neuron] == PRODUCT:
        if weights[source] != 1:
            return
        net.activation[neuron], weights[source], net.gain[neuron] = SUM, net.gain[neuron], 1
    slot = source - n_inputs
    if slot >= 0 and net.output[slot] == IDENTITY and _count_readers(net, source) == 1:
        factor, bias, output = weights[source], net.bias[neuron], net.output[neuron]
        copy_neuron(net, neuron, slot)
        net.weight[slot, :] = 0
        scale_argument(net, neuron, factor)
        net.bias[neuron] += bias
        net.output[neuron] = output


@helper
def _normalise(net: Genes, slot: int, summary: Summary) -> None:
    """Make one of a hidden neuron's numbers simple, if its readers can make up for that."""
    link = net.weight.shape[1] - len(net.active) + slot
    output, weights, factor = net.output[slot], net.weight[slot], 1.0
    if output in (IDENTITY, ABSOLUTE):
        factor = _leading_coefficient(net, slot, summary)
        for source in range(link * (net.activation[slot] == SUM)):
            weights[source] /= np.float32(factor)
        net.gain[slot] /= np.float32(factor if net.activation[slot] == PRODUCT else 1)
        net.bias[slot] /= np.float32(factor)
    elif output == EXP and abs(net.bias[slot]) < 30:
        factor, net.bias[slot] = np.exp(net.bias[slot]), 0
    elif output == LOG and net.activation[slot] == PRODUCT and net.bias[slot] == 0:
        factor = 0.0
        for weight in weights:
            factor = max(factor, abs(weight))
        for source in range(link):
            weights[source] /= np.float32(factor)
        net.gain[slot] **= 1 / factor
    summary.magnitude[link] /= factor
    for reader in range(slot + 1, len(net.gain)):
        if net.activation[reader] == SUM:
            net.weight[reader, link] *= factor
        elif factor != 1:
            net.gain[reader] *= factor ** net.weight[reader, link]


@inline
def _leading_coefficient(net: Genes, slot: int, summary: Summary) -> float:
    """Return the size of a large term's coefficient; if possible, one that is 1 already."""
    link, bias = net.weight.shape[1] - len(net.active) + slot, abs(net.bias[slot])
    leading, most = bias, bias * (4 if bias == 1 else 0.5)
    if net.activation[slot] == PRODUCT:
        gain = abs(net.gain[slot])
        variance = max(summary.magnitude[link] ** 2 - summary.mean[link] ** 2, 0)
        term = np.sqrt(variance + (summary.mean[link] - net.bias[slot]) ** 2)
        leading = gain if not bias or term * (4 if gain == 1 else 1) > most else bias
    else:
        for source in range(link):
            weight = abs(net.weight[slot, source])
            term = weight * summary.magnitude[source] * (1 + 3 * (weight == 1))
            if weight and term > most:
                leading, most = weight, term
    return leading if leading else 1.0


@inline
def _count_readers(net: Genes, source: int) -> int:
    n = 0
    for weights in net.weight:
        n += weights[source] != 0
    return n


@helper
def _drop_unread(net: Genes) -> None:
    n_inputs, first, free = layout(net)
    for slot in range(free - 1, first - 1, -1):
        net.active[slot] = False
        if not _count_readers(net, n_inputs + slot):
            net.weight[slot, :] = 0
            continue
        free -= 1
        net.active[free] = True
        if free != slot:
            _move(net, free, slot)
