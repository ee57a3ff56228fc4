"""Between the user's units, in which formulas are written, and those in which networks compute."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from neurodiverse.functions import OUTPUTS
from neurodiverse.network import Genes
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, Variable, add, call, divided, multiply
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.wiring import PRODUCT, layout, own_genes

_FAR = 100  # standard deviations from 0, beyond which float32 would blur the differences


class Units(NamedTuple):
    """The columns that networks read, and the origin and the unit of each and of the target."""

    columns: Sequence[int]
    inputs: Sequence[tuple[float, float]]
    target: tuple[float, float]

    @classmethod
    def choose(cls, sample: Sample, columns: Sequence[int]) -> Self:
        """Choose units in which the values suit float32."""
        inputs = [_origin_and_unit(sample.columns[column]) for column in columns]
        return cls(columns, inputs, (0, 1) if sample.is_logit else _origin_and_unit(sample.targets))

    def apply(self, sample: Sample) -> tuple[Doubles, Doubles]:
        """Return the inputs, of shape (n_rows, n_columns), and the targets in these units."""
        origins, units = np.transpose(self.inputs)
        inputs = (sample.columns[self.columns].T - origins) / units
        return inputs, (sample.targets - self.target[0]) / self.target[1]

    def expression(self, genes: Genes, network: int) -> Expression:
        """Return what a network of sums and products computes, in the user's units."""
        net = own_genes(genes, network)
        n_inputs, first, last = layout(net)
        values = {
            i: add([(add([(Variable(column), 1)], -origin), 1 / unit)])
            for i, (column, (origin, unit)) in enumerate(
                zip(self.columns, self.inputs, strict=True)
            )
        }
        for neuron in range(first, last + 1):
            parts = [(values[i], w) for i, w in enumerate(net.weight[neuron].tolist()) if w]
            if net.activation[neuron] == PRODUCT:
                parts = [(multiply(parts), float(net.gain[neuron]))]
            argument = add(parts, float(net.bias[neuron]))
            values[n_inputs + neuron] = call(OUTPUTS[net.output[neuron]].short_name, argument)
        origin, unit = self.target
        return add([(divided(values[n_inputs + last], 1 / unit), 1)], origin)


def _origin_and_unit(values: Doubles) -> tuple[float, float]:
    """Return 0 and 1 if possible, since a law's numbers are simple in the user's own units."""
    mean, spread, origin = values.mean(), values.std(), 0.0
    if abs(mean) > _FAR * spread:
        origin = round(float(mean), -int(np.log10(spread) // 1) - 1)
    sizes = np.abs(values - origin)
    return origin, 1000.0 ** round(np.log10(np.median(sizes[sizes > 0])) / 3)
