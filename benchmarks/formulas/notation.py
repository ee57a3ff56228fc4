"""Formulas as text, read and measured in one way for every contestant."""

from collections.abc import Iterable

import sympy

# sympy's own Abs expands its argument into real and imaginary parts, which can take minutes.
ABS = sympy.Function("Abs")


def parse(text: str, names: Iterable[str]) -> sympy.Expr:
    """Read a formula in the variables `names`. The text is run as Python, so it must be trusted."""
    symbols = {name: sympy.Symbol(name) for name in names}
    return sympy.parse_expr(text, {"Abs": ABS, "abs": ABS} | symbols)


def size(formula: sympy.Expr) -> int:
    """Return the number of nodes in sympy's tree."""
    return sum(1 for _ in sympy.preorder_traversal(formula))
