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
_OUTLIER_GAP = 50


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
    """Bring columns to order one, ignoring targets that are NaN; return None if they all are."""
    # A neuron can saturate on an outlying input, but an outlying target dominates the error.
    for_inputs = [_choose_column(_without_outliers(column)) for column in inputs.T]
    for_targets = [_choose_column(column[~np.isnan(column)]) for column in targets.T]
    if set(for_inputs + for_targets) == {(0, 1)}:
        return None
    (input_centre, input_scale), (output_centre, output_scale) = (
        zip(*pairs, strict=True) for pairs in (for_inputs, for_targets)
    )
    return Scaling(input_centre, input_scale, output_centre, output_scale)


def units_of(rows: Numbers) -> Doubles:
    """Return the columns' centres and deviations as two rows, unmoved by a few wild values.

    Zero tends to mean something, such as upright or at rest, so it is the centre if it is near.
    """
    columns = [_without_outliers(column) for column in rows.T]
    mean, deviation = np.transpose([(column.mean(), column.std()) for column in columns])
    varies = deviation > 1e-6 * np.abs(mean) + 1e-20
    centre = np.where(varies & (np.abs(mean) > 1.5 * deviation), mean, 0)
    size = np.hypot(mean - centre, deviation)
    return np.array([centre, np.where(varies, size, np.maximum(size, 1))])


def _without_outliers(values: Numbers) -> Numbers:
    """Drop the values that a wide gap parts from the rest.

    Equal values count once, so a code for "missing", such as 0 or -999, may fill most of the rows.
    """
    values = values.astype(np.float64)
    distinct = np.unique(values)
    middle = distinct[len(distinct) // 2]
    distances = np.sort(np.abs(distinct - middle))
    outer = distances[-1 - max(1, len(distinct) // 4) :]
    is_gap = (outer[1:] > _OUTLIER_GAP * outer[:-1]) & (outer[:-1] > _ROUNDING * outer[1:])
    return values[np.abs(values - middle) <= outer[is_gap.argmax()]] if is_gap.any() else values


def _choose_column(values: Numbers) -> tuple[float, float]:
    """Return a column's centre and scale, which are 0 and 1 if it is of order one."""
    if not len(values):
        return 0.0, 1.0
    low, high = float(values.min()), float(values.max())
    rms = np.sqrt(np.square(values, dtype=np.float64).mean())
    if high - low <= _ROUNDING * rms:
        return (low if rms > _LARGEST_RMS else 0.0), 1.0
    is_narrow = high - low < max(_LEAST_RANGE, rms / _MOST_RANGES_FROM_ZERO)
    return _standardisation(values) if rms > _LARGEST_RMS or is_narrow else (0.0, 1.0)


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
