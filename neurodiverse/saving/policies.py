"""A policy as a model file stores it. Its arrays are flattened by rows."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurodiverse.evolution.records import Real, Record, Size, Some, Stored, require, store_number
from neurodiverse.problems.agents import Choice, Doubles, Observations, Range
from neurodiverse.problems.policy import Policy
from neurodiverse.saving.functions import ModelFile, store_functions
from neurodiverse.saving.networks import NetworkRecord, restore_networks

_Shape = Annotated[tuple[Size, ...], Field(max_length=32)]


def _shaped(name: str, numbers: Sequence[float], shape: tuple[int, ...]) -> Doubles:
    require(len(numbers) == math.prod(shape), f"{name} does not have the shape {shape}")
    return np.reshape(numbers, shape)


class _Observations(Record):
    shape: _Shape
    centre: Some[float]
    scale: Some[Annotated[float, Field(gt=0)]]

    @staticmethod
    def store(observations: Observations) -> Stored:
        arrays = {name: array.ravel().tolist() for name, array in vars(observations).items()}
        return {"shape": observations.centre.shape} | arrays

    def restore(self) -> Observations:
        centre = _shaped("centre", self.centre, self.shape)
        return Observations(centre, _shaped("scale", self.scale, self.shape))


class _Choice(Record):
    kind: Literal["choice"]
    n: Annotated[Size, Field(ge=2)]
    start: Annotated[int, Field(gt=-(2**62), lt=2**62)]

    @staticmethod
    def store(actions: Choice) -> Stored:
        return {"kind": "choice", "n": int(actions.n), "start": int(actions.start)}

    def restore(self) -> Choice:
        return Choice(self.n, self.start)


class _Range(Record):
    kind: Literal["range"]
    shape: _Shape
    dtype: Literal["float16", "float32", "float64"]
    low: Some[Real]
    high: Some[Real]
    centre: Some[float] | None = None
    scale: Some[Annotated[float, Field(ge=0)]] | None = None

    @staticmethod
    def store(actions: Range) -> Stored:
        given = {name: array for name, array in vars(actions).items() if array is not None}
        arrays = {name: list(map(store_number, array.flat)) for name, array in given.items()}
        layout = {"shape": actions.low.shape, "dtype": actions.low.dtype.name}
        return {"kind": "range"} | layout | arrays

    def restore(self) -> Range:
        low, high = self._bound("low", self.low), self._bound("high", self.high)
        holds_numbers = (low <= high) & (low < np.inf) & (high > -np.inf)
        require(holds_numbers.all(), "no number lies between an action's low and high")
        if self.centre is None or self.scale is None:
            require(self.centre is self.scale, "actions need both a centre and a scale, or neither")
            return Range(low, high)
        centre = _shaped("centre", self.centre, self.shape)
        return Range(low, high, centre, _shaped("scale", self.scale, self.shape))

    def _bound(self, name: str, numbers: list[float]) -> np.ndarray:
        exact = _shaped(name, numbers, self.shape)
        with np.errstate(over="ignore"):
            bound = exact.astype(self.dtype)
        require(np.array_equal(bound, exact), f"{name} must be numbers of the dtype {self.dtype}")
        return bound


class PolicyFile(ModelFile):
    """The body of a file that holds a `Policy`."""

    kind: Literal["policy"]
    observations: _Observations
    actions: Annotated[_Choice | _Range, Field(discriminator="kind")]
    network: NetworkRecord

    @staticmethod
    def store(policy: Policy) -> Stored:
        """Return the body."""
        rule = policy.actions
        return {
            "kind": "policy",
            **store_functions([policy.network]),
            "observations": _Observations.store(policy.observations),
            "actions": _Choice.store(rule) if isinstance(rule, Choice) else _Range.store(rule),
            "network": NetworkRecord.store(policy.network),
        }

    def restore(self) -> Policy:
        """Return the policy."""
        observations, actions = self.observations.restore(), self.actions.restore()
        self.network.check_ends(observations.centre.size, actions.n_outputs, "the policy needs")
        return Policy(restore_networks([self.network])[0], observations, actions)
