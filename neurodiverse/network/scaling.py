"""Converting between the user's units and the numbers of order one that neurons work with."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.floating]
Doubles = NDArray[np.float64]

# The search does about as well on a column within these bounds as on a standardised one.
_LARGEST_RMS, _LEAST_RANGE, _MOST_RANGES_FROM_ZERO = 4.0, 0.5, 2.0
_ROUNDING = 16 * np.finfo(np.float64).eps
_NORMAL_WIDTH = 3.29  # standard deviations from the 5th to the 95th percentile


@dataclass(frozen=True)
class Scaling:
    """How networks convert their inputs and outputs, in float64.

    Neurons read ``(x - input_centre) / input_scale``, and a prediction is
    ``output * output_scale + output_centre``.

    Attributes
    ----------
    input_centre, input_scale : tuple of float, of length n_inputs
    output_centre, output_scale : tuple of float, of length n_outputs
    """

    input_centre: tuple[float, ...]
    input_scale: tuple[float, ...]
    output_centre: tuple[float, ...]
    output_scale: tuple[float, ...]

    def check_ends(self, n_inputs: int, n_outputs: int) -> None:
        """Require a centre and a scale for each input and output, since kernels check no bounds."""
        if list(map(len, vars(self).values())) != [n_inputs] * 2 + [n_outputs] * 2:
            raise ValueError(f"The scaling does not fit {n_inputs} inputs and {n_outputs} outputs.")

    def scale_inputs(self, inputs: Numbers) -> Doubles:
        """Return what neurons read, given an array of shape (..., n_inputs)."""
        return np.asarray(np.subtract(inputs, self.input_centre) / self.input_scale)

    def scale_targets(self, targets: Numbers) -> Doubles:
        """Return what neurons should emit, given an array of shape (..., n_outputs)."""
        return np.asarray(np.subtract(targets, self.output_centre) / self.output_scale)

    def unscale_outputs(self, outputs: Numbers) -> Doubles:
        """Undo `scale_targets`."""
        return np.asarray(np.multiply(outputs, self.output_scale) + self.output_centre)


def choose_scaling(inputs: Numbers, targets: Numbers) -> Scaling | None:
    """Bring the columns of two finite matrices to order one; return None if they all are."""
    pairs = [_choose_columns(matrix) for matrix in (inputs, targets)]
    if all((centre == 0).all() and (scale == 1).all() for centre, scale in pairs):
        return None
    return Scaling(*(tuple(numbers.tolist()) for pair in pairs for numbers in pair))


def _choose_columns(matrix: Numbers) -> tuple[Doubles, Doubles]:
    """Return each column's centre and scale, which are 0 and 1 if it is of order one."""
    low, high = matrix.min(axis=0).astype(np.float64), matrix.max(axis=0).astype(np.float64)
    rms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64) / len(matrix))
    width = high - low
    varies = width > _ROUNDING * rms
    is_narrow = width < np.maximum(_LEAST_RANGE, rms / _MOST_RANGES_FROM_ZERO)
    centre, scale = np.zeros(len(rms)), np.ones(len(rms))
    for column in np.flatnonzero((rms > _LARGEST_RMS) | (varies & is_narrow)):
        centre[column], scale[column] = (
            _standardisation(matrix[:, column]) if varies[column] else (low[column], 1)
        )
    return centre, scale


def _standardisation(values: Numbers) -> tuple[float, float]:
    """Return a centre and a scale that a few wild values cannot decide.

    The scale is a power of two, which adds no rounding. The centre is a multiple of it, so values
    around 0 are not shifted, and a product of two columns stays a product.
    """
    percentiles = np.percentile(values, [0, 5, 50, 95, 100], method="nearest")
    least, low, median, high, greatest = map(float, percentiles)
    is_sparse = high - low <= _ROUNDING * abs(median)
    spread = greatest - least if is_sparse else (high - low) / _NORMAL_WIDTH
    scale = 2.0 ** round(np.log2(spread))
    return round(median / scale) * scale, scale
