"""What can be plotted, and clear errors for what cannot."""

from typing import Any, Protocol, TypeGuard, cast

from deap.tools import Logbook

from neurodiverse.evolution.signature import Signature
from neurodiverse.network import Network


class Estimator(Protocol):
    """As much of a fitted estimator as the plots read."""

    networks_: list[Network]
    signature_: Signature | None
    logbook_: Logbook

    @property
    def input_names_(self) -> list[str]:
        """What each input of the networks stands for."""

    @property
    def output_names_(self) -> list[str]:
        """What each output of the networks stands for."""

    @property
    def front_(self) -> Any:
        """A table with the columns size, members and error."""


def is_estimator(thing: object) -> TypeGuard[Estimator]:
    """Tell whether something is one of our estimators; an unfitted one raises NotFittedError."""
    # Ask the class: on the object, hasattr would swallow that error.
    is_ours = hasattr(type(thing), "input_names_")
    return is_ours and cast(Estimator, thing).input_names_ is not None


def wrong_type(thing: object, others: str) -> TypeError:
    """Return the error for something that is no estimator, nor one of the `others`."""
    return TypeError(
        f"This plot takes {others} or a fitted DiverseClassifier or DiverseRegressor, "
        f"not a {type(thing).__name__}."
    )
