"""Formulas as text, read and measured in one way for every contestant."""

from collections.abc import Collection, Iterable

import numpy as np
import sympy

# sympy's own Abs expands its argument into real and imaginary parts, which can take minutes.
ABS = sympy.Function("Abs")


def parse(text: str, names: Iterable[str]) -> sympy.Expr:
    """Read a formula in the variables `names`. The text is run as Python, so it must be trusted."""
    symbols = {name: sympy.Symbol(name) for name in names}
    return sympy.parse_expr(text, {"Abs": ABS, "abs": ABS, "arcsin": sympy.asin} | symbols)


def size(formula: sympy.Expr) -> int:
    """Return the number of nodes in sympy's tree."""
    return sum(1 for _ in sympy.preorder_traversal(formula))


@np.errstate(all="ignore")
def evaluate(formula: sympy.Expr, names: Collection[str], X: np.ndarray) -> np.ndarray:
    """Return the value on each row, in double precision, or NaN outside the formula's domain."""
    if formula.has(sympy.zoo, sympy.I):
        return np.full(len(X), np.nan)
    function = sympy.lambdify(sympy.symbols([*names]), formula, [{"Abs": np.abs}, "numpy"])
    return function(*X.T) + np.zeros(len(X))
