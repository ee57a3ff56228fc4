"""Changing the wiring of a network that stands for a formula. Fitting sees to its numbers.

Most changes add something that does little at first, such as a link with an exponent near 0, so
that the child starts from its parent's fit. A simple number is *released* by moving it slightly.
"""

from typing import NamedTuple

import numpy as np

from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import Genes, Indices
from neurodiverse.network.marquardt import Workspace
from neurodiverse.network.scaling import Doubles
from neurodiverse.randomness import Stream, bell, below, log_uniform, uniform
from neurodiverse.simd import WIDTH, flush_denormals, restore_denormals
from neurodiverse.symbolic.wiring import (
    EXP,
    IDENTITY,
    LOG,
    PRODUCT,
    QUARTER_TURN,
    SUM,
    Summary,
    copy_neuron,
    count_links,
    insert_before,
    is_periodic,
    layout,
    observe,
    own_genes,
    reset,
    scale_argument,
    summarise,
)

_TERM, _FACTOR, _LINK, _WRAP, _OUTPUT, _EXPONENT, _REMOVE, _REUSE, _RELEASE = range(9)
ODDS = np.array([4, 4, 2, 2, 1.5, 1, 1.5, 0.7, 1])

_EXPONENTS = (1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 2.0, 2.0, -2.0)
_OUTER_EXPONENTS = (1.0, 1.0, -1.0, -1.0, -1.0, 2.0, 0.5, -0.5, -2.0)
_SLIGHT = 1e-4
_GRAFTING, _NESTING = 0.2, 0.25  # the chances that a new part is copied, or has several neurons


class Mutator(NamedTuple):
    """What mutation draws from, and its working memory."""

    outputs: Indices  # function numbers, each as often as it should be drawn
    shares: Doubles  # cumulative, of the kinds of change
    work: Workspace
    summary: Summary
    donors: Genes  # networks whose parts may be copied


@kernel
def mutate(genes: Genes, mutator: Mutator, streams: Stream) -> None:
    """Make one or a few changes to each network, in place."""
    mode, work = flush_denormals(), mutator.work
    summarise(work, mutator.summary, 0, layout(own_genes(genes, 0))[0], len(work.tiles))
    for network, stream in enumerate(streams):
        net = own_genes(genes, network)
        for _ in range(1 + (uniform(stream) < 0.35) + (uniform(stream) < 0.1)):
            _change(genes, network, mutator, stream)
        observe(genes, network, work, mutator.summary, 1)
        _, first, last = layout(net)
        is_whole = uniform(stream) < 0.5
        for neuron in range(first, last + 1):
            _release(net, neuron, mutator.summary, is_whole, stream)
    restore_denormals(mode)


@helper
def _change(genes: Genes, network: int, mutator: Mutator, stream: Stream) -> None:
    net, summary = own_genes(genes, network), mutator.summary
    observe(genes, network, mutator.work, summary, 1)
    n_inputs, first, last = layout(net)
    neuron, kind, draw = first + below(stream, last + 1 - first), 0, uniform(stream)
    while mutator.shares[kind] < draw:
        kind += 1
    if first < 3 and kind <= _WRAP:  # there may be no room
        kind = _REMOVE
    if kind == _TERM or not count_links(net, neuron):
        if first >= 3:
            _add_term(genes, network, last if uniform(stream) < 0.3 else neuron, mutator, stream)
    elif kind == _FACTOR:
        _add_factor(genes, network, last if uniform(stream) < 0.3 else neuron, mutator, stream)
    elif kind == _LINK:
        _replace_link(genes, network, neuron, mutator, stream)
    elif kind == _WRAP or (kind == _OUTPUT and neuron == last and first >= 3):
        _wrap(genes, network, neuron, mutator, stream)
    elif kind == _OUTPUT and net.output[neuron] != IDENTITY and uniform(stream) < 0.5:
        _straighten(net, neuron, mutator.work)
    elif kind == _OUTPUT and neuron < last:
        net.output[neuron] = _draw_output(mutator, stream)
        if uniform(stream) < 0.6:
            _calibrate(genes, network, neuron, False, mutator, stream)
    elif kind == _EXPONENT and net.activation[neuron] == PRODUCT:
        source = (
            _pick_link(net, neuron, stream) if uniform(stream) < 0.6 else below(stream, n_inputs)
        )
        _set_exponent(net, neuron, source, summary, stream)
    elif kind == _REMOVE:
        source = _pick_link(net, neuron, stream)
        weight, net.weight[neuron, source] = net.weight[neuron, source], 0
        if net.activation[neuron] == PRODUCT:
            net.gain[neuron] *= summary.magnitude[source] ** weight
        elif uniform(stream) < 0.5:
            net.bias[neuron] += weight * summary.mean[source]
    elif kind == _REUSE and neuron > first:
        source = n_inputs + first + below(stream, neuron - first)
        if net.activation[neuron] == PRODUCT:
            _set_exponent(net, neuron, source, summary, stream)
        else:
            net.weight[neuron, source] += _SLIGHT * bell(stream) / summary.magnitude[source]
    else:
        _open(net, neuron, summary, stream)


@helper
def _add_term(genes: Genes, network: int, neuron: int, mutator: Mutator, stream: Stream) -> None:
    """Add a new neuron to the argument of an old one."""
    net, summary = own_genes(genes, network), mutator.summary
    n_inputs = layout(net)[0]
    magnitude = _argument_magnitude(genes, network, neuron, mutator.work)
    if net.activation[neuron] == PRODUCT:
        if uniform(stream) < 0.5:
            _open(net, neuron, summary, stream)
        _split(net, neuron, SUM)
    new = _new_neuron(genes, network, neuron, False, mutator, stream)
    share = _sign(stream) * log_uniform(stream, 0.01, 1.0)
    net.weight[neuron, n_inputs + new] = share * magnitude / summary.magnitude[n_inputs + new]
    if uniform(stream) < 0.5:
        net.bias[neuron] += _SLIGHT * magnitude


@helper
def _add_factor(genes: Genes, network: int, neuron: int, mutator: Mutator, stream: Stream) -> None:
    """Multiply the argument of an old neuron by a new one."""
    net, summary = own_genes(genes, network), mutator.summary
    if net.activation[neuron] == SUM or (net.bias[neuron] and uniform(stream) < 0.5):
        _split(net, neuron, PRODUCT)
    new = _new_neuron(genes, network, neuron, True, mutator, stream)
    source = layout(net)[0] + new
    if net.output[new] == IDENTITY or uniform(stream) < 0.25:
        _set_exponent(net, neuron, source, summary, stream)
    else:
        net.weight[neuron, source] = 1
        net.gain[neuron] /= summary.magnitude[source]
    if uniform(stream) < 0.8:
        _open(net, neuron, summary, stream)


@helper
def _replace_link(
    genes: Genes, network: int, neuron: int, mutator: Mutator, stream: Stream
) -> None:
    """Put a new neuron between an old one and one of its sources."""
    net, summary = own_genes(genes, network), mutator.summary
    new = insert_before(net, neuron, SUM if uniform(stream) < 0.5 else PRODUCT)
    source, link = _pick_link(net, neuron, stream), layout(net)[0] + new
    net.weight[new, source], net.weight[neuron, link] = 1, net.weight[neuron, source]
    net.weight[neuron, source] = 0
    observe(genes, network, mutator.work, summary, 1)
    if uniform(stream) < 0.7:
        _open(net, new, summary, stream)
    net.bias[new] += _SLIGHT * summary.magnitude[source]
    if uniform(stream) < 0.4:
        net.output[new] = _draw_output(mutator, stream)
        _calibrate(genes, network, new, False, mutator, stream)
    if net.activation[neuron] == PRODUCT and uniform(stream) < 0.3:
        _set_exponent(net, neuron, link, summary, stream)


@helper
def _wrap(genes: Genes, network: int, neuron: int, mutator: Mutator, stream: Stream) -> None:
    """Replace the argument of a neuron by a function or a power of it, times a product."""
    net, summary = own_genes(genes, network), mutator.summary
    magnitude = _argument_magnitude(genes, network, neuron, mutator.work)
    inner = _split(net, neuron, PRODUCT)
    link, is_call = layout(net)[0] + inner, uniform(stream) < 0.5
    if is_call:
        net.output[inner] = _draw_output(mutator, stream)
        _calibrate(genes, network, inner, False, mutator, stream)
    else:
        # Taking the opposite power inside keeps the fit, if there is a single product.
        power = _OUTER_EXPONENTS[2 + below(stream, len(_OUTER_EXPONENTS) - 2)]
        net.weight[neuron, link] = power
        if net.activation[inner] == PRODUCT and not net.bias[inner]:
            net.gain[inner] = 1
            for source in range(link):
                net.weight[inner, source] /= power
        observe(genes, network, mutator.work, summary, 1)
        net.bias[inner] += _sign(stream) * log_uniform(stream, 0.01, 0.5) * summary.magnitude[link]
    observe(genes, network, mutator.work, summary, 1)
    net.gain[neuron] = magnitude / summary.magnitude[link] ** net.weight[neuron, link]
    for opened in (inner, neuron):
        if uniform(stream) < 0.6:
            _open(net, opened, summary, stream)


@helper
def _new_neuron(
    genes: Genes, network: int, reader: int, is_factor: bool, mutator: Mutator, stream: Stream
) -> int:
    """Put a new neuron just before another, with any that it reads. Summarise the network."""
    net, summary = own_genes(genes, network), mutator.summary
    n_inputs, n_free, _ = layout(net)
    new, output = reader - 1, _draw_output(mutator, stream) if uniform(stream) < 0.45 else IDENTITY
    if uniform(stream) < _GRAFTING and _graft(net, reader, mutator.donors, stream):
        observe(genes, network, mutator.work, summary, 1)
        return new
    is_call, is_nested = output != IDENTITY, n_free > 3 and uniform(stream) < _NESTING
    is_peak = output == EXP and n_free > 3 and uniform(stream) < _NESTING
    is_sum = uniform(stream) < 0.35 * (is_call or is_factor) + 0.7 * (is_nested and not is_call)
    insert_before(net, reader, SUM if is_sum or is_peak else PRODUCT)
    for _ in range(1 + below(stream, 3 - is_peak) + (uniform(stream) < 0.1)):
        source = below(stream, n_inputs)
        if new >= n_free and uniform(stream) < 0.1:
            source = n_inputs + n_free - 1 + below(stream, new + 1 - n_free)
        exponent = _EXPONENTS[below(stream, len(_EXPONENTS))]
        net.weight[new, source] = _sign(stream) if net.activation[new] == SUM else exponent
    net.output[new] = output
    if is_call or is_factor or is_nested:
        _calibrate(genes, network, new, is_peak, mutator, stream)
    observe(genes, network, mutator.work, summary, 1)
    if uniform(stream) < 0.6:
        _open(net, new, summary, stream)
    if is_peak:  # exp(-x**2)
        net.output[new] = IDENTITY
        _nest(net, reader, PRODUCT, 2.0)
        net.gain[new], net.output[new] = -1, EXP
    elif is_nested and is_call:  # as in exp(x) - 1
        _nest(net, reader, SUM, 1.0)
        net.bias[new] = _sign(stream)
    if is_nested and not (is_factor or is_peak):  # as in (x - y)**2
        _nest(net, reader, PRODUCT, -1.0 if uniform(stream) < 0.25 + 0.5 * is_call else 2.0)
    observe(genes, network, mutator.work, summary, 1)
    return new


@helper
def _nest(net: Genes, reader: int, activation: int, weight: float) -> None:
    """Put a neuron just before another, and let it read the one that was there."""
    new = insert_before(net, reader, activation)
    net.weight[new, layout(net)[0] + new - 1] = weight


@helper
def _graft(net: Genes, reader: int, donors: Genes, stream: Stream) -> bool:
    """Copy a part of another network to just before a neuron, if there is room."""
    donor = own_genes(donors, below(stream, len(donors.gain)))
    n_inputs, first, last = layout(donor)
    root = first + below(stream, last + 1 - first)
    needed, n = 1 << root, 0  # a bit for each neuron
    for neuron in range(root, first - 1, -1):
        if needed >> neuron & 1:
            n += 1
            for slot in range(first, neuron):
                needed |= (donor.weight[neuron, n_inputs + slot] != 0) << slot
    if n >= layout(net)[1]:
        return False
    for _ in range(n):
        insert_before(net, reader, SUM)
    to = reader - n
    for neuron in range(first, root + 1):
        if needed >> neuron & 1:
            net.activation[to], net.output[to] = donor.activation[neuron], donor.output[neuron]
            net.gain[to], net.bias[to], link = (
                donor.gain[neuron],
                donor.bias[neuron],
                n_inputs + reader - n,
            )
            for source in range(n_inputs + neuron):
                if source < n_inputs:
                    net.weight[to, source] = donor.weight[neuron, source]
                elif needed >> (source - n_inputs) & 1:
                    net.weight[to, link], link = donor.weight[neuron, source], link + 1
            to += 1
    return True


@helper
def _calibrate(
    genes: Genes, network: int, neuron: int, is_centred: bool, mutator: Mutator, stream: Stream
) -> None:
    """Draw the scale and shift of a neuron's argument, to suit the values that it takes."""
    net, work = own_genes(genes, network), mutator.work
    observe(genes, network, work, mutator.summary, 1)
    values = work.tiles[0, layout(net)[0] + len(net.gain) + neuron]
    one, spread, most = float(values[below(stream, WIDTH)]), 0.0, 0.0
    for value in values:
        spread, most = spread + abs(value - one) / WIDTH, max(most, abs(value))
    mode, gain, bias = 1.0 if is_centred else uniform(stream), 1.0, 0.0
    if is_periodic(net, neuron):
        bias = QUARTER_TURN * below(stream, 2)
        if mode < 0.6:
            gain = log_uniform(stream, 0.3, 12.0 if mode < 0.3 else 2.0) / spread
            bias = bias if mode < 0.2 else 4 * QUARTER_TURN * uniform(stream) - gain * one
    elif net.output[neuron] == IDENTITY:
        gain, bias = log_uniform(stream, 0.1, 10.0) / most, 1.0
        if mode < 0.4:
            gain = -uniform(stream) / most
        elif mode < 0.55:
            gain, bias = 1.0, -one
    elif net.output[neuron] == LOG and mode < 0.5:
        gain, bias = log_uniform(stream, 0.5, 100.0) / most, 1.0
    elif mode < 0.15:
        gain = _sign(stream)
    elif mode < 0.7:
        gain, bias = _sign(stream) * log_uniform(stream, 0.3, 5.0) / most, 1.0 * (mode > 0.62)
    else:
        gain = _sign(stream) * log_uniform(stream, 0.3, 3.0) / spread
        bias = -gain * one
    if net.activation[neuron] == SUM:
        for source in range(net.weight.shape[1]):
            net.weight[neuron, source] *= gain
    else:
        net.gain[neuron] = gain
    net.bias[neuron] = bias


@helper
def _straighten(net: Genes, neuron: int, work: Workspace) -> None:
    """Replace a neuron's output function by the line that fits its last values."""
    at = layout(net)[0] + neuron
    activations, values = work.tiles[0, at + len(net.gain)], work.tiles[0, at]
    mean, mean_value, covariance, variance = activations.mean(), values.mean(), 0.0, 0.0
    for lane in range(WIDTH):
        covariance += (activations[lane] - mean) * (values[lane] - mean_value)
        variance += (activations[lane] - mean) ** 2
    scale_argument(net, neuron, covariance / (variance * net.gain[neuron]))
    net.output[neuron], net.bias[neuron] = IDENTITY, mean_value - mean * covariance / variance


@helper
def _split(net: Genes, neuron: int, activation: int) -> int:
    """Move a neuron's argument to a new neuron, which it then reads, and return the new one."""
    inner, output = insert_before(net, neuron, SUM), net.output[neuron]
    copy_neuron(net, inner, neuron)
    reset(net, neuron, activation)
    net.output[inner], net.output[neuron] = IDENTITY, output
    net.weight[neuron, layout(net)[0] + inner] = 1
    return inner


@helper
def _open(net: Genes, neuron: int, summary: Summary, stream: Stream) -> None:
    """Let a neuron read every input, with slight weights."""
    is_sum, magnitude = net.activation[neuron] == SUM, 1e-20
    for source, weight in enumerate(net.weight[neuron]):
        if weight and source < layout(net)[0]:
            magnitude = max(magnitude, abs(weight) * summary.magnitude[source])
    for source in range(layout(net)[0]):
        if is_sum:
            net.weight[neuron, source] += (
                _SLIGHT * bell(stream) * magnitude / summary.magnitude[source]
            )
        elif not summary.negative[source]:
            net.weight[neuron, source] += _SLIGHT * bell(stream)
    if is_sum or uniform(stream) < 0.2:
        net.bias[neuron] += _SLIGHT * magnitude


@helper
def _release(net: Genes, neuron: int, summary: Summary, is_whole: bool, stream: Stream) -> None:
    """Release a neuron's coefficients, and if `is_whole` its exponents and bias too."""
    is_sum = net.activation[neuron] == SUM
    if not is_sum:
        net.gain[neuron] *= 1 + _SLIGHT * bell(stream)
    for source, weight in enumerate(net.weight[neuron]):
        if weight and (is_sum or (is_whole and not summary.negative[source])):
            net.weight[neuron, source] *= 1 + _SLIGHT * bell(stream)
    net.bias[neuron] *= 1 + _SLIGHT * bell(stream)
    if is_whole and is_periodic(net, neuron):
        net.bias[neuron] += _SLIGHT


@helper
def _set_exponent(net: Genes, neuron: int, source: int, summary: Summary, stream: Stream) -> None:
    """Draw an exponent, and keep the product at about its size."""
    exponent = _OUTER_EXPONENTS[below(stream, len(_OUTER_EXPONENTS))]
    if summary.negative[source] and abs(exponent) < 1:
        exponent = 1 + (exponent > 0)
    net.gain[neuron] *= summary.magnitude[source] ** (net.weight[neuron, source] - exponent)
    net.weight[neuron, source] = exponent


@helper
def _argument_magnitude(genes: Genes, network: int, neuron: int, work: Workspace) -> float:
    """Return the mean size of what a neuron's output function was given last."""
    net, total = own_genes(genes, network), 0.0
    for value in work.tiles[0, layout(net)[0] + len(net.gain) + neuron]:
        total += abs(net.gain[neuron] * value + net.bias[neuron])
    return total / WIDTH if total else 1.0


@helper
def _pick_link(net: Genes, neuron: int, stream: Stream) -> int:
    """Return one of the sources of a neuron that has some."""
    left = below(stream, count_links(net, neuron))
    for source, weight in enumerate(net.weight[neuron]):
        left -= weight != 0
        if left < 0:
            return source
    return 0


@inline
def _draw_output(mutator: Mutator, stream: Stream) -> int:
    return int(mutator.outputs[below(stream, len(mutator.outputs))])


@inline
def _sign(stream: Stream) -> float:
    return 1.0 - 2 * below(stream, 2)
