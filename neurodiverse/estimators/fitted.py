"""What a fitted ensemble offers besides predictions: its front and its display."""

import copy
import html
from abc import abstractmethod
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.blending import Blend
from neurodiverse.estimators.common import TableEstimator
from neurodiverse.estimators.front import Point, blend_text, columns_read, front_table
from neurodiverse.functions import Functions, FunctionSet, function_set
from neurodiverse.network import Network
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Column

_SHOWN_LINKS = 60  # a notebook shows the formula of a model up to this size


class FittedEnsemble(TableEstimator):
    """Networks and any formulas, the encoding of their inputs, and the front of other models."""

    functions: Functions
    networks_: list[Network]
    _blend: Blend | None
    _front: list[Point]

    @property
    def input_names_(self) -> list[str]:
        """What each input of the networks stands for."""
        check_is_fitted(self)
        return self._encoding.input_names

    @property
    @abstractmethod
    def output_names_(self) -> list[str]:
        """What each output of the networks stands for."""

    @property
    def formula_(self) -> str | None:
        """The formula that the model is, or that it averages with its networks; or else None."""
        check_is_fitted(self)
        return blend_text(self._blend, self._encoding) or None

    @property
    def front_(self) -> pd.DataFrame:
        """The front of validation error against size, smallest first; see `from_front`."""
        check_is_fitted(self)
        return front_table(self._front, self._encoding)

    def from_front(self, row: int) -> Self:
        """Return a copy of this estimator that predicts with one of the models on its front.

        Parameters
        ----------
        row : int
            A row of `front_`; -1 is the last.

        Returns
        -------
        DiverseClassifier or DiverseRegressor
        """
        row, chosen = self._front_row(row), copy.copy(self)
        chosen.networks_, chosen._blend = list(self._front[row].networks), self._front[row].blend
        return chosen

    @property
    def _targets(self) -> list[Column]:
        """The records of the targets; a classifier has none."""
        return []

    def _blended(self, numbers: Doubles, predictions: Doubles) -> Doubles:
        """Return the model's predictions for some rows, given those of its networks."""
        if not self._blend:
            return predictions
        return self._blend.apply(self._encoding.columns, self._targets, numbers, predictions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        since_added = {"formulas": True} | ({"_blend": None} if "networks_" in state else {})
        super().__setstate__(since_added | state)

    def _has_model(self) -> bool:
        return hasattr(self, "networks_")

    def _function_set(self) -> FunctionSet:
        return function_set(self.functions)

    def _summary(self) -> str:
        networks, encoding = self.networks_, self._encoding
        counts = {
            "network": len(networks),
            "hidden neuron": sum(network.n_hidden for network in networks),
            "link": sum(network.n_links for network in networks),
        }
        parts = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        if blend := self._blend:
            parts = f"{parts}, and a formula" if blend.share < 1 else blend_text(blend, encoding)
        n_read = len(columns_read(networks, blend, encoding))
        return f"{parts}; reads {n_read} of {len(encoding.columns)} columns"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and self._has_model():
            is_small = sum(network.n_links for network in self.networks_) <= _SHOWN_LINKS
            is_small |= self._blend is not None and self._blend.share == 1
            text = self._summary() + (f"\n\n{self.to_text()}" if is_small else "")
            # The classes keep a notebook from reading a name such as $x$ as mathematics.
            bundle["text/html"] += (
                f'<div class="tex2jax_ignore mathjax_ignore"><pre>{html.escape(text)}</pre>'
                f"<details><summary>front_</summary>{self.front_.to_html()}</details></div>"
            )
        return bundle
