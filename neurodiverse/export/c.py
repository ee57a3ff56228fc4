"""A model as C99."""

import json
import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any

from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.terms import NEUTRAL, Term, operands, walk
from neurodiverse.tables import Column

_OPERATORS = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "remainder": "({0} - {1} * floor({0} / {1}))",  # fmod would keep the sign
    "negative": "(- {})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    "not_equal": "({} != {})",
    "greater_equal": "({} >= {})",
    "greater": "({} > {})",
    "bitwise_and": "({} && {})",
    "where": "({} ? {} : {})",
    "mark": "{}",
}
_LIBM = {
    "absolute": "fabs",
    "minimum": "fmin",
    "maximum": "fmax",
    "power": "pow",
    "arcsin": "asin",
    "arcsinh": "asinh",
}
_LONGEST = 160  # characters in an expression, which bounds its nesting too
_STEPS_IN_A_PART = 40  # compilers take more than linear time over a long function


def to_c(model: Any) -> str:
    """Write a model as C99 that needs only libm.

    Parameters
    ----------
    model : Network, Policy or fitted estimator

    Returns
    -------
    str
        A source file that defines ``void predict(const double *x, double *out)``, for one row.
        A comment at its top lists the inputs, the categories' codes and the outputs.

        For a recurrent model it takes one step, and has a third parameter, ``double *state``:
        ``PREDICT_STATE_SIZE`` numbers that the caller keeps, and sets to 0 to start a sequence.
    """
    graph = trace(model, "full")
    program = _Program(graph)
    return "\n\n".join([_header(graph), "#include <math.h>", *program.definitions()]) + "\n"


class _Program:
    """Steps that fill one array, ``v``, with the tables and the loops over links that they use."""

    def __init__(self, graph: Graph) -> None:
        self._steps: list[str] = []
        self._tables: dict[str, list[str]] = {"int": [], "float": []}
        self._loops: dict[str, str] = {}  # names, by parameters and body
        self._code: dict[Term, str] = {}
        self._slots: dict[Term, str] = {}
        self._vectors: set[Term] = set()

        uses = walk(graph.roots)
        sources = {source for term in uses if term.op == "vector" for source in term.args}
        for term, n_uses in uses.items():
            if term.op in {"vector", "table"} or (
                term.op != "fold" and not self._vectors.isdisjoint(operands(term))
            ):
                self._vectors.add(term)
                continue
            code = self._scalar(term)
            is_shared = n_uses > 1 and term.op != "input"
            if is_shared or term in sources or term.op == "mark" or len(code) > _LONGEST:
                self._slots[term] = slot = str(len(self._steps))
                self._steps.append(f"v[{slot}] = {code};")
                code = f"v[{slot}]"
            self._code[term] = code
        self._results = [f"out[{i}] = {self._code[y]};" for i, y in enumerate(graph.outputs)]
        self._results += [f"state[{i}] = {self._code[h]};" for i, h in enumerate(graph.state)]
        self._state_size = len(graph.state)

    def definitions(self) -> Iterable[str]:
        """Yield the tables, the loops, the parts and at last ``predict``."""
        parameter = argument = ""
        if self._state_size:
            parameter, argument = ", double *state", ", state"
            yield f"#define PREDICT_STATE_SIZE {self._state_size}"
        for kind, rows in self._tables.items():
            for number, row in enumerate(rows):
                yield f"static const {kind} {kind}s{number}[] = {{{row}}};"
        for loop, name in self._loops.items():
            yield f"static double {name}{loop}"
        calls: list[str] = []
        may_be_unused = ["(void)x;", "(void)state;"] if self._state_size else ["(void)x;"]
        for start in range(0, len(self._steps), _STEPS_IN_A_PART):
            part = _block([*may_be_unused, *self._steps[start : start + _STEPS_IN_A_PART]])
            yield f"static void part{len(calls)}(const double *x, double *v{parameter})\n{part}"
            calls.append(f"part{len(calls)}(x, v{argument});")
        body = _block([f"double v[{len(self._steps)}];", *calls, *self._results])
        yield f"void predict(const double *x, double *out{parameter})\n{body}"

    def _scalar(self, term: Term) -> str:
        if term.op == "lookup":
            return self._look_up(*term.args)
        return self._fold(*term.args) if term.op == "fold" else _expression(term, self._code)

    def _fold(self, op: str, vector: Term) -> str:
        """Return a call of a loop, which all the folds that differ only in their data share."""
        arguments: dict[str, str] = {}  # by parameter
        code: dict[Term, str] = {}
        body = []
        for number, term in enumerate(walk([vector], self._is_computed_in_loop)):
            name = code[term] = f"a{number}"
            if term.op == "vector":
                slots = [self._slots[source] for source in term.args]
                arguments["const double *v"], arguments["int n"] = "v", str(len(slots))
                arguments[f"const int *{name}"] = self._table("int", slots)
                code[term] = f"v[{name}[i]]"
            elif term.op == "table":
                arguments["int n"] = str(len(term.args[0]))
                arguments[f"const float *{name}"] = self._floats(term.args[0])
                code[term] = f"(double){name}[i]"
            elif term in self._vectors:
                # Constants are passed in too, as they may depend on the number of links.
                args = [code[arg] if isinstance(arg, Term) else arg for arg in term.args]
                for i, arg in enumerate(args):
                    if not isinstance(arg, str) and term.op != "power":
                        args[i] = f"{name}_{i}"
                        arguments[f"double {args[i]}"] = _literal(arg)
                body.append(f"const double {name} = {_spell(term.op, args)};")
            else:
                arguments[f"double {name}"] = self._code[term]
        body.append(f"total = {_spell(op, ['total', code[vector]])};")
        steps = [
            f"double total = {_literal(NEUTRAL[op])};",
            f"for (int i = 0; i < n; i++) {_block(body)}",
            "return total;",
        ]
        loop = f"({', '.join(arguments)})\n{_block(steps)}"
        name = self._loops.setdefault(loop, f"{op}{len(self._loops)}")
        return f"{name}({', '.join(arguments.values())})"

    def _look_up(self, column: Term, numbers: Any) -> str:
        x, table = self._code[column], self._floats(numbers)
        return f"({x} >= 0 && {x} < {len(numbers)} && {x} == (long){x} ? {table}[(long){x}] : 0.0)"

    def _floats(self, numbers: Any) -> str:
        return self._table("float", [_literal(number, ".9g") for number in numbers.tolist()])

    def _is_computed_in_loop(self, term: Term) -> bool:
        return term in self._vectors and term.op != "vector"

    def _table(self, kind: str, numbers: list[str]) -> str:
        lines = [", ".join(numbers[start : start + 8]) for start in range(0, len(numbers), 8)]
        self._tables[kind].append(",\n    ".join(lines))
        return f"{kind}s{len(self._tables[kind]) - 1}"


def _expression(term: Term, code: dict[Term, str]) -> str:
    if term.op == "input":
        return f"x[{term.args[0]}]"
    if term.op == "state":
        return f"state[{term.args[0]}]"
    args = term.args[:1] if term.op == "mark" else term.args
    return _spell(term.op, [code[arg] if isinstance(arg, Term) else arg for arg in args])


def _spell(op: str, args: list[Any]) -> str:
    words = [arg if isinstance(arg, str) else _literal(arg) for arg in args]
    if op in _OPERATORS:
        return _OPERATORS[op].format(*words)
    return f"{_LIBM.get(op, op)}({', '.join(words)})"


def _literal(number: float, form: str = "") -> str:
    if math.isfinite(number):
        return format(number, form)
    return str(number).upper().replace("INF", "INFINITY")


def _block(steps: list[str]) -> str:
    return "{\n" + textwrap.indent("\n".join(steps), "    ") + "\n}"


def _header(graph: Graph) -> str:
    """Return the comment on what goes in and comes out, in which every name is a JSON string."""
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
