"""The functions that neurons are made of: one record for each activation and each output."""

from neurodiverse.functions.builtin import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.records import Function, Registry
from neurodiverse.functions.sets import Functions, FunctionSet, function_set

REGISTRIES = {registry.kind: registry for registry in (ACTIVATIONS, OUTPUTS)}
"""The registries by kind, which is also the name of the gene that points into each."""

__all__ = [
    "ACTIVATIONS",
    "OUTPUTS",
    "REGISTRIES",
    "Function",
    "FunctionSet",
    "Functions",
    "Registry",
    "function_set",
]
