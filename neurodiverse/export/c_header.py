"""The comment that tells a caller of the C function what goes in and what comes out."""

import json
import re

from neurodiverse.export.graph import Graph
from neurodiverse.tables import Column


def header(graph: Graph) -> str:
    """Return the comment, in which every name is a JSON string."""
    lines = ["A model from neurodiverse. Link with -lm, and do not use -ffast-math.", ""]
    for position, column in enumerate(graph.columns):
        lines += _describe(f"x[{position}]", column)
    if graph.takes_gaps:
        lines.append("Pass NAN for a missing value.")
    meaning = "the probability of " if graph.meaning == "probabilities" else ""
    lines += ["", *(f"out[{i}]: {meaning}{_quote(y.name)}" for i, y in enumerate(graph.targets))]
    if graph.meaning == "actions":
        lines += ["", "x is the raw observation and out the action, both flattened by rows."]
    if graph.state:
        lines += [
            "",
            "state: PREDICT_STATE_SIZE numbers, which each call reads and then replaces.",
            "Set them to 0 at the start of each sequence or episode.",
        ]
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */"


def _describe(variable: str, column: Column) -> list[str]:
    kind = {
        "number": "a number",
        "date": "a date",
        "time": "a time",
        "category": "a category, as its code below (not its own value), or -1 for any other",
        "unused": "ignored",
    }[column.kind]
    if measure := column.measure:
        kind += f", in {_quote(measure)[1:-1]}"
    codes = [f"    pass {code} for {_quote(text)}" for code, text in enumerate(column.categories)]
    return [f"{variable}: {_quote(column.name)}, {kind}", *codes]


def _quote(text: str) -> str:
    """Return a JSON string that cannot end or nest a comment, form a trigraph or hide text."""
    quoted = json.dumps(text, ensure_ascii=False)
    visible = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)
    return re.sub(r"(?<=/)\*|(?<=\*)/|(?<=\?)\?", lambda match: f"\\u{ord(match[0]):04x}", visible)
