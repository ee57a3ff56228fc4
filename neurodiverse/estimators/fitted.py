"""What a fitted estimator offers besides predictions: its front, its exports and its display."""

import copy
import html
import numbers
import os
from abc import ABCMeta, abstractmethod
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

import neurodiverse as nd
from neurodiverse.estimators.front import Point, columns_read, front_table
from neurodiverse.functions import Functions, function_set
from neurodiverse.network import Network
from neurodiverse.pickling import PickledAsFile
from neurodiverse.tables import Encoding, Frame, as_frame
from neurodiverse.tables.frames import check_names

_SHOWN_LINKS = 60  # a notebook shows the formula of a model up to this size


class FittedEnsemble(PickledAsFile, BaseEstimator, metaclass=ABCMeta):
    """Networks, the encoding of their inputs, and the front that they were chosen from."""

    functions: Functions
    networks_: list[Network]
    _encoding: Encoding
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
        check_is_fitted(self)
        n_rows = len(self._front)
        if not isinstance(row, numbers.Integral) or not -n_rows <= row < n_rows:
            raise ValueError(f"row must be one of the front's {n_rows} row numbers, not {row!r}.")
        chosen = copy.copy(self)
        chosen.networks_ = list(self._front[row].networks)
        return chosen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file; see `neurodiverse.save`."""
        nd.save(self, path)

    def to_text(self, digits: int = 4) -> str:
        """Return the model's formulas for people to read; see `neurodiverse.to_text`."""
        return nd.to_text(self, digits=digits)

    def to_latex(self, digits: int = 4) -> list[str]:
        """Return the lines of `to_text` as LaTeX; see `neurodiverse.to_latex`."""
        return nd.to_latex(self, digits=digits)

    def to_sympy(self, *, clip: bool = True) -> list[Any]:
        """Return a sympy expression for each probability or target; see `neurodiverse.to_sympy`."""
        return nd.to_sympy(self, clip=clip)

    def to_c(self) -> str:
        """Return the model as C99 source; see `neurodiverse.to_c`."""
        return nd.to_c(self)

    def to_onnx(self) -> Any:
        """Return the model as an ``onnx.ModelProto``; see `neurodiverse.to_onnx`."""
        return nd.to_onnx(self)

    def to_numbers(self, X: Any) -> NDArray[np.float64]:
        """Turn a table into the matrix that the exports read.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        float64 array of shape (n_rows, n_features_in_)
            A gap is NaN, a date is days since 1970, and a category is its position or else -1.
        """
        frame = self._frame(X)
        return np.array(self._encoding.to_numbers(frame), order="C")

    def _frame(self, X: Any) -> Frame:
        check_is_fitted(self)
        frame = as_frame(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if frame.has_names:  # scikit-learn checks only names that are all strings
            check_names(frame.names, [column.name for column in self._encoding.columns])
        return frame

    def _may_fit_file(self) -> bool:
        return hasattr(self, "networks_")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # A FunctionSet takes the user's own functions along to a worker; their names do not.
        with suppress(ValueError):
            state["carried"] = function_set(self.functions)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("carried", None)
        super().__setstate__(state)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings: str = super().__repr__(N_CHAR_MAX)
        return f"<{settings}: {self._summary()}>" if hasattr(self, "networks_") else settings

    def _summary(self) -> str:
        networks, encoding = self.networks_, self._encoding
        counts = {
            "network": len(networks),
            "hidden neuron": sum(network.n_hidden for network in networks),
            "link": sum(network.n_links for network in networks),
        }
        parts = ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        n_read = len(columns_read(networks, encoding))
        return f"{parts}; reads {n_read} of {len(encoding.columns)} columns"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and hasattr(self, "networks_"):
            is_small = sum(network.n_links for network in self.networks_) <= _SHOWN_LINKS
            text = self._summary() + (f"\n\n{self.to_text()}" if is_small else "")
            # The classes keep a notebook from reading a name such as $x$ as mathematics.
            bundle["text/html"] += (
                f'<div class="tex2jax_ignore mathjax_ignore"><pre>{html.escape(text)}</pre>'
                f"<details><summary>front_</summary>{self.front_.to_html()}</details></div>"
            )
        return bundle

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")
