"""What is known about a function, and the numbered list that genomes point into."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline
from neurodiverse.simd import Lanes, add_to_sum, load, store

Definition = Callable[..., Lanes]

_PREFIX = "builtin."  # no user's name has a dot


@dataclass(frozen=True)
class Function:
    """An activation or an output function.

    Attributes
    ----------
    name : str
        What users call it.
    value : callable
        Its definition, which runs both compiled and on NumPy arrays.
    derivative : callable or None
        Its part in backpropagation.
    in_thesis : bool
        Whether it belongs to the thesis's set.
    reads_extra : bool
        Whether an activation depends on its centres, or an output on its shape parameter.
    refines_extra : bool
        Whether refinement also fits those.
    recipe : bytes
        For a user's function, what registers it in another process.
    probe : tuple of float
        For a user's function, its values on some fixed numbers.
    for_formulas : bool
        Whether it is used only where it is named, as the search for formulas does. A user's
        function may take the name of such a one, which is then called by its `full_name`.
    """

    name: str
    value: Definition
    derivative: Definition | None
    in_thesis: bool
    reads_extra: bool
    refines_extra: bool
    recipe: bytes = field(default=b"", repr=False)
    probe: tuple[float, ...] = field(default=(), repr=False)
    for_formulas: bool = False

    @property
    def short_name(self) -> str:
        """Its name while no user's function has taken that, such as ``exp``."""
        return self.name.removeprefix(_PREFIX)

    @property
    def full_name(self) -> str:
        """A name that no user's function can take from it, such as ``builtin.exp``."""
        return _PREFIX + self.short_name if self.for_formulas else self.name

    def is_like(self, probe: Sequence[float]) -> bool:
        """Tell whether a user's function with this probe is the same one."""
        return len(probe) == len(self.probe) and np.allclose(probe, self.probe, 1e-9, 1e-12)


class Registry:
    """The functions of one kind. A function's number in a genome is its position here."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._functions: list[Function] = []

    def __iter__(self) -> Iterator[Function]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __getitem__(self, number: int) -> Function:
        return self._functions[number]

    @property
    def names(self) -> tuple[str, ...]:
        """The names, in the order of the functions' numbers."""
        return tuple(function.name for function in self)

    @property
    def reads_extra(self) -> NDArray[np.bool_]:
        """Each function's `Function.reads_extra`, of shape (n_functions,)."""
        return np.array([function.reads_extra for function in self])

    @property
    def refines_extra(self) -> NDArray[np.bool_]:
        """Each function's `Function.refines_extra`, of shape (n_functions,)."""
        return np.array([function.refines_extra for function in self])

    def number(self, name: str) -> int:
        """Return the number of the function called `name`."""
        for number, function in enumerate(self._functions):
            if name == function.name or (function.for_formulas and name == function.full_name):
                return number
        raise ValueError(
            f"Unknown {self.kind} {name!r}; register it with register_{self.kind}, or choose "
            f"from {', '.join(self.names)}."
        )

    def builtin_number(self, name: str) -> int:
        """Return what `number` does, but a built-in function's if a user's has taken its name."""
        return self.number(_PREFIX + name if _PREFIX + name in self.names else name)

    def release(self, name: str) -> None:
        """Free a name that a function for formulas has. Networks keep it, by its number."""
        self._functions[:] = [
            replace(one, name=one.full_name) if one.name == name else one for one in self
        ]

    def add(self, function: Function) -> None:
        """Append a function, or put it in the place of the one that has its name."""
        self.release(function.name)
        number = self.names.index(function.name) if function.name in self.names else len(self)
        self._functions[number : number + 1] = [function]

    def define(
        self,
        derivative: Definition,
        *,
        in_thesis: bool = False,
        reads_extra: bool = False,
        refines_extra: bool = False,
        for_formulas: bool = False,
    ) -> Callable[[Definition], Definition]:
        """Return a decorator that records a definition under its own name."""

        def record(value: Definition) -> Definition:
            definitions = inline(value), inline(derivative)
            flags = in_thesis, reads_extra, refines_extra
            self.add(Function(value.__name__, *definitions, *flags, for_formulas=for_formulas))
            return value

        return record


class Back(NamedTuple):
    """Where an activation's derivative sends the loss's gradients.

    It points to one neuron's running sums, and to the gradients by its sources on one tile.
    """

    weight_sums: Any
    centre_sums: Any
    source_gradients: Any
    sources: Any
    n_inputs: int


@inline
def to_weight(back: Back, i: int, gradient: Lanes, factor: float = 1) -> None:
    """Add ``factor * gradient`` to the gradient by a weight."""
    add_to_sum(back.weight_sums, i, gradient, factor)


@inline
def to_centre(back: Back, i: int, gradient: Lanes, factor: float = 1) -> None:
    """Add ``factor * gradient`` to the gradient by a centre."""
    add_to_sum(back.centre_sums, i, gradient, factor)


@inline
def to_input(back: Back, i: int, gradient: Lanes) -> None:
    """Add to the gradient by a link's source, if that is a hidden neuron."""
    source = back.sources[i]
    if source >= back.n_inputs:
        store(back.source_gradients, source, load(back.source_gradients, source) + gradient)
