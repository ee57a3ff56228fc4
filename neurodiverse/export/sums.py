"""Weighted sums of expressions, for all the links of a neuron at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Sum:
    """``Σ weight * form + offset`` for each of n links; a scalar has n = 1."""

    forms: NDArray[np.object_]  # (n_parts, n)
    weights: NDArray[np.float64]  # (n_parts, n)
    offset: NDArray[np.float64]  # (n,)

    @classmethod
    def of(cls, forms: Sequence[Any], weight: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> "Sum":
        """Return a sum that has one part for each link."""
        n = len(forms)
        return cls(np.fromiter(forms, object)[None], np.full((1, n), weight), np.full(n, offset))

    @classmethod
    def constant(cls, numbers: ArrayLike) -> "Sum":
        """Return a sum that has no parts."""
        offset = np.asarray(numbers, np.float64)
        return cls(np.empty((0, len(offset)), object), np.empty((0, len(offset))), offset)

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def is_constant(self) -> bool:
        """Whether there are no parts."""
        return len(self.forms) == 0

    @property
    def is_single(self) -> bool:
        """Whether there is one part for each link."""
        return len(self.forms) == 1

    def times(self, factor: Any) -> "Sum":
        """Multiply by a number, or by one for each link."""
        offset = self.offset * factor
        return Sum(_widen(self.forms, len(offset)), self.weights * factor, offset)

    def over(self, divisor: NDArray[np.float64]) -> "Sum":
        """Divide by a number for each link; a weight that equals it becomes exactly 1."""
        return Sum(self.forms, self.weights / divisor, self.offset / divisor)

    def plus(self, other: "Sum") -> "Sum":
        """Add another sum."""
        offset = self.offset + other.offset
        forms = [_widen(one.forms, len(offset)) for one in (self, other)]
        weights = [_widen(one.weights, len(offset)) for one in (self, other)]
        return Sum(np.concatenate(forms), np.concatenate(weights), offset)

    def total(self) -> "Sum":
        """Add up the links."""
        forms, weights = self.forms.T.reshape(-1, 1), self.weights.T.reshape(-1, 1)
        return Sum(forms, weights, self.offset.sum(keepdims=True))

    def rows(self) -> Iterator[tuple[list[tuple[float, Any]], float]]:
        """Yield each link's weights and forms, each form once and none in vain, and its offset."""
        lists = self.weights.T.tolist(), self.forms.T.tolist(), self.offset.tolist()
        for weights, forms, offset in zip(*lists, strict=True):
            if len(forms) == 1:
                yield [(weights[0], forms[0])] if weights[0] else [], offset
                continue
            parts: dict[int, tuple[float, Any]] = {}
            for weight, form in zip(weights, forms, strict=True):
                parts[id(form)] = weight + parts.get(id(form), (0.0,))[0], form
            yield [part for part in parts.values() if part[0]], offset


def _widen(array: NDArray[Any], n: int) -> NDArray[Any]:
    return array if array.shape[1] == n else array.repeat(n, axis=1)
