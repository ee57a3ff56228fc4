"""`Policy`: one network that acts."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import as_row
from neurodiverse.network import Network
from neurodiverse.pickling import PickledAsFile
from neurodiverse.problems.agents import (
    Actions,
    Choice,
    Observations,
    act,
    actions_of,
    blank_agents,
    wrap,
)


class Policy(PickledAsFile):
    """A network with its scaling and its rule for actions, as `Control.policy` makes it.

    Call `reset` when an episode starts, and ``policy(observation)`` for each action. It does not
    need Gymnasium. Threads may share a policy; a recurrent one has one memory for all of them.

    Attributes
    ----------
    network : Network
    observations : Observations
    actions : Choice, Choices or Range
    """

    def __init__(self, network: Network, observations: Observations, actions: Actions) -> None:
        if (values := observations.categories) and values.n.sum() != observations.centre.size:
            raise ValueError("The observations need a centre and a scale for each of their values.")
        wanted = observations.centre.size, actions.n_outputs
        if (network.n_inputs, network.n_outputs) != wanted:
            raise ValueError(f"The policy needs {wanted} inputs and outputs, unlike {network}.")
        self.network, self.observations, self.actions = network, observations, actions
        self._agents = blank_agents(network, 1, observations, actions)
        self._parcel, self._shape = wrap(self._agents), observations.shape
        self._observation = self._agents.observations.reshape(self._shape)
        self._lock = threading.Lock()  # all callers share the arrays
        self._choice = self._agents.choices.item if isinstance(actions, Choice) else None
        taken, self._dtype = actions_of(self._agents, actions)
        self._action = taken[0, ...]

    def reset(self) -> None:
        """Forget the episode so far."""
        with self._lock:
            self._agents.steps.tiles.fill(0)

    def __call__(self, observation: ArrayLike) -> Any:
        """Return the action: an int, or an array of the action space's shape and dtype."""
        with self._lock:
            try:
                self._observation[...] = seen = as_row(observation)
            except TypeError, ValueError:
                seen = np.empty(0)
            if seen.shape == self._shape and act(self._parcel):
                return self._choice() if self._choice else self._action.astype(self._dtype)
        kind = "finite numbers"
        if values := self.observations.categories:
            kind = f"whole numbers from {values.start} to {values.start + values.n - 1}"
        raise ValueError(f"Expected {kind} of shape {self._shape}, not {observation!r:.200}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.network, self.observations, self.actions)

    def __repr__(self) -> str:
        return f"<Policy: {self.network}>"
