"""The pool: the function pairs that hidden neurons may use."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from neurodiverse.functions import Functions, FunctionSet, function_set

Pair = tuple[str, str]


@dataclass(frozen=True)
class Pool:
    """The (activation, output) pairs that hidden neurons may use.

    Output neurons may use every pair of `functions`. ``len`` and ``in`` refer to the pairs.

    Attributes
    ----------
    functions : FunctionSet
        What the pool can grow to.
    pairs : tuple of (str, str)
    """

    functions: FunctionSet
    pairs: tuple[Pair, ...]

    def __post_init__(self) -> None:
        possible = set(product(self.functions.activations, self.functions.outputs))
        if not self.pairs:
            raise ValueError("A pool needs at least one pair.")
        for pair in self.pairs:
            if pair not in possible:
                raise ValueError(f"The pool needs the pair {pair}, which `functions` leaves out.")

    @classmethod
    def full(cls, functions: Functions = "all") -> Pool:
        """Return the pool of every pair of some functions."""
        chosen = function_set(functions)
        return cls(chosen, tuple(product(chosen.activations, chosen.outputs)))

    def __len__(self) -> int:
        return len(self.pairs)

    def __str__(self) -> str:
        return f"{len(self)} pair{'s' * (len(self) > 1)}"

    def __contains__(self, pair: object) -> bool:
        return pair in self.pairs

    @property
    def is_full(self) -> bool:
        """Whether the pool cannot grow."""
        return len(self) == len(self.functions.activations) * len(self.functions.outputs)

    def joined(self, pairs: Iterable[Pair]) -> Pool:
        """Add those of some pairs that are new."""
        return Pool(self.functions, tuple(dict.fromkeys([*self.pairs, *pairs])))

    def grown(self, activations: Iterable[str], outputs: Iterable[str]) -> Pool:
        """Add the first new name of each ranking, and every pair of the functions then present."""
        sides = []
        for present, ranking in zip(
            zip(*self.pairs, strict=True), (activations, outputs), strict=True
        ):
            new = [name for name in ranking if name not in present]
            sides.append(dict.fromkeys([*present, *new[:1]]))
        return Pool(self.functions, tuple(product(*sides)))
