"""The contestants. Each fits a table on one thread, and writes its formulas as text.

The peers' budgets are numbers of evaluations, so a busy machine does not change their results.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

import neurodiverse as nd

OURS, OPERON = "neurodiverse", "operon"


class Front(NamedTuple):
    """The formulas that a contestant offers, and the position of the one that it chooses."""

    formulas: list[str]
    chosen: int


class Contestant(Protocol):
    """Only `fit` is timed."""

    package: str

    def __init__(self, seed: int, is_law: bool) -> None: ...

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        """Search."""

    def front(self) -> Front:
        """Return the formulas, in the names and the units of the columns."""


class _Ours:
    package = "neurodiverse"

    def __init__(self, seed: int, is_law: bool) -> None:
        _compile_kernels()
        self._model = nd.FormulaRegressor(random_state=seed)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        self._model.fit(X, y)

    def front(self) -> Front:
        front = self._model.front_
        return Front(list(front["formula"]), int(front["chosen"].argmax()))


@cache
def _compile_kernels() -> None:
    X = np.random.default_rng(0).uniform(1, 2, (100, 2))
    nd.FormulaRegressor(random_state=0).fit(X, X[:, 0] * np.sin(X[:, 1]))


class _Operon:
    """NSGA-II on error and length, with Levenberg-Marquardt steps, which are off by default.

    Of the settings tried, these found the most tuning laws and fitted the tables' training rows
    best. The budgets come to about 8 seconds a law, and 6 for a table of 1,000 rows.
    """

    package = "pyoperon"
    _SYMBOLS = "add,sub,mul,div,square,sqrt,pow,sin,cos,exp,log,tanh,asin,abs,constant,variable"

    def __init__(self, seed: int, is_law: bool) -> None:
        from pyoperon.sklearn import SymbolicRegressor

        self._model = SymbolicRegressor(
            allowed_symbols=self._SYMBOLS,
            objectives=["r2", "length"],
            optimizer_iterations=5,
            population_size=200,
            generations=10**6,
            max_evaluations=750_000 if is_law else 250_000,
            max_length=30 if is_law else 40,
            model_selection_criterion="bayesian_information_criterion",
            random_state=seed,
        )

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        # It computes in float32 and draws constants near 1. Its weights absorb the units.
        units, self._unit = X.apply(_decade), _decade(y)
        self._names = [f"({name}/{unit})" for name, unit in units.items()]
        self._model.fit((X / units).to_numpy(), y / self._unit)

    def front(self) -> Front:
        trees = [member["tree"] for member in self._model.pareto_front_]
        texts = [self._model.get_model_string(tree, 15, self._names) for tree in trees]
        formulas = [f"{self._unit}*({text.replace('^', '**')})" for text in texts]
        return Front(formulas, [tree is self._model.model_ for tree in trees].index(True))


def _decade(values: np.ndarray) -> float:
    """Return the power of ten nearest to 1 that brings the values' size between 0.1 and 10."""
    return 10.0 ** int(np.log10(np.sqrt(np.mean(values**2)) or 1))


class _Gplearn:
    """Plain genetic programming at its default budget, with more functions. It has no front."""

    package = "gplearn"
    # Its root and logarithm read the absolute value.
    _TEXTS: ClassVar = {
        "add": "({} + {})",
        "sub": "({} - {})",
        "mul": "({}*{})",
        "div": "({}/{})",
        "sqrt": "sqrt(abs({}))",
        "log": "log(abs({}))",
        "sin": "sin({})",
        "cos": "cos({})",
    }

    def __init__(self, seed: int, is_law: bool) -> None:
        from gplearn.genetic import SymbolicRegressor

        self._model = SymbolicRegressor(
            population_size=1000,
            generations=20,
            function_set=[*self._TEXTS],
            stopping_criteria=1e-10,
            random_state=seed,
        )

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        self._names = list(X)
        self._model.fit(X.to_numpy(), y)

    def front(self) -> Front:
        return Front([self._text(iter(self._model._program.program))], 0)

    def _text(self, nodes: Iterator[Any]) -> str:
        """Read one subtree from nodes in prefix order."""
        node = next(nodes)
        if isinstance(node, int):
            return self._names[node]
        if isinstance(node, float):
            return f"({node})"
        return self._TEXTS[node.name].format(*(self._text(nodes) for _ in range(node.arity)))


CONTESTANTS: dict[str, type[Contestant]] = {OURS: _Ours, OPERON: _Operon, "gplearn": _Gplearn}
