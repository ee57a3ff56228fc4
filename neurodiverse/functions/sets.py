"""The functions that one run may use."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from neurodiverse.functions.builtin import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.custom import recipes, revive


@dataclass(frozen=True)
class FunctionSet:
    """Some activations and some outputs, each in the order of their registry.

    Attributes
    ----------
    activations, outputs : tuple of str
    """

    activations: tuple[str, ...]
    outputs: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        names = self.activations + self.outputs
        carried = recipes(one for one in (*ACTIVATIONS, *OUTPUTS) if one.name in names)
        return _revived, (self.activations, self.outputs, carried)


def _revived(
    activations: tuple[str, ...], outputs: tuple[str, ...], carried: list[bytes]
) -> FunctionSet:
    revive(carried)
    return FunctionSet(activations, outputs)


type Functions = str | Iterable[str] | FunctionSet


def function_set(functions: Functions) -> FunctionSet:
    """Interpret a ``functions`` argument.

    Parameters
    ----------
    functions : "all" or "thesis" or iterable of str or FunctionSet
        A named set, or the names of at least one activation and one output.

    Returns
    -------
    FunctionSet
    """
    known = ACTIVATIONS.names + OUTPUTS.names
    if isinstance(functions, FunctionSet):
        names = [*functions.activations, *functions.outputs]
    elif not isinstance(functions, str) and isinstance(functions, Iterable):
        names = list(functions)
    elif functions == "all":
        names = [one.name for one in (*ACTIVATIONS, *OUTPUTS) if not one.for_formulas]
    elif functions == "thesis":
        names = [function.name for function in (*ACTIVATIONS, *OUTPUTS) if function.in_thesis]
    else:
        raise ValueError(
            f"functions must be 'all', 'thesis' or a list of names, not {functions!r}."
        )

    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"Unknown function {unknown[0]!r}; choose from {', '.join(known)}.")
    for registry in (ACTIVATIONS, OUTPUTS):
        if set(names).isdisjoint(registry.names):
            raise ValueError(f"functions needs an {registry.kind}: {', '.join(registry.names)}.")
    return FunctionSet(
        tuple(name for name in ACTIVATIONS.names if name in names),
        tuple(name for name in OUTPUTS.names if name in names),
    )
