"""A user's text in LaTeX's math mode, for pdfLaTeX, MathJax and KaTeX alike."""

from itertools import groupby

_IN_TEXT = {character: "\\" + character for character in "#$%&_{}"} | {"^": r"\^{}", "~": r"\~{}"}

# pdfLaTeX has no Greek in text, and MathJax has no text commands for the others.
_LOWER = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon varphi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_COMMANDS = zip(
    "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ\\", f"{_LOWER} {_UPPER} backslash".split(), strict=True
)
_IN_MATH = {character: f"\\{name}" for character, name in _COMMANDS} | {c: c for c in "<>|"}


def escape_latex(text: str) -> str:
    """Return some text as one atom, which an exponent may follow."""
    parts = []
    for is_math, run in groupby(text, _IN_MATH.__contains__):
        if is_math:
            parts += [f"{{{_IN_MATH[c]}}}" for c in run]
        else:
            words = "".join(_IN_TEXT.get(c, c) if c.isprintable() else " " for c in run)
            parts.append(rf"\text{{{words}}}")
    return parts[0] if len(parts) == 1 else f"{{{''.join(parts)}}}"
