"""Users' own functions as a model file knows them: by name and by a few values, never as code."""

from collections.abc import Iterable
from typing import Literal

from neurodiverse.evolution.records import Name, Record, Some, Stored, require
from neurodiverse.functions import REGISTRIES
from neurodiverse.network import Network


class _UserFunction(Record):
    kind: Literal["activation", "output"]
    name: Name
    probe: Some[float]

    def check_registered(self) -> None:
        """Require the function that the file was saved with."""
        registry, needs = REGISTRIES[self.kind], f"it needs the {self.kind} {self.name!r}"
        require(
            self.name in registry.names,
            f"{needs}, which is not registered. A file holds no code, so first call "
            f"nd.register_{self.kind}(function, name={self.name!r}) with the same function",
        )
        require(
            registry[registry.number(self.name)].is_like(self.probe),
            f"{needs}, but the one of that name here computes something else. Register the "
            "function that the model was saved with, in a new process",
        )


class ModelFile(Record):
    """What the body of every model file holds: the users' functions that its networks use."""

    user_functions: tuple[_UserFunction, ...] = ()


def store_functions(networks: Iterable[Network]) -> Stored:
    """Return the fields of a `ModelFile`."""
    pairs = {pair for one in networks for pair in one.hidden_pairs + one.output_pairs}
    used = {name for pair in pairs for name in pair}
    functions = [
        {"kind": kind, "name": function.name, "probe": function.probe}
        for kind, registry in REGISTRIES.items()
        for function in registry
        if function.probe and function.name in used
    ]
    return {"user_functions": functions}
