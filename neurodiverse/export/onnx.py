"""A model as ONNX. That is an optional extra, which is imported only when it is called for."""

import json
import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.terms import Term, operands, walk

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

_OPSET, _IR_VERSION = 17, 8  # old enough for onnxruntime 1.20
_OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "rint": "Round",
    "floor": "Floor",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
    "tanh": "Tanh",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "greater_equal": "GreaterOrEqual",
    "greater": "Greater",
    "bitwise_and": "And",
    "where": "Where",
}
_REDUCTIONS = {"multiply": "ReduceProd", "minimum": "ReduceMin", "maximum": "ReduceMax"}
_BY_ROW = {"input", "state", "vector"}
_NEWTON_STEPS = 4  # they take an arcsine's error from 0.02 to below 1e-16


def to_onnx(model: Any) -> "ModelProto":  # noqa: UP037 (for inspect.signature)
    """Convert a model to ONNX. This needs the ``onnx`` extra.

    Parameters
    ----------
    model : Network, Policy or fitted estimator

    Returns
    -------
    onnx.ModelProto
        Its input ``X`` is float64 of shape (n_rows, n_columns). Its output, ``probabilities``,
        ``targets`` or ``actions``, is float64 of shape (n_rows, n_outputs). The metadata ``inputs``
        and ``outputs`` hold the names and the categories, as JSON.

        A recurrent model takes one step of `n_rows` separate sequences. It also has the input
        ``state``, which is zeros at first, and the output ``next_state``, of the same shape.
    """
    try:
        import onnx
    except ImportError as error:
        raise ImportError("to_onnx needs an extra: pip install 'neurodiverse[onnx]'") from error
    graph = trace(model, "full")
    proto = onnx.ModelProto(
        ir_version=_IR_VERSION,
        opset_import=[onnx.helper.make_opsetid("", _OPSET)],
        producer_name="neurodiverse",
    )
    _Builder(onnx, proto.graph).build(graph)
    inputs = [
        {"name": c.name, "kind": c.kind, "measure": c.measure, "categories": c.categories}
        for c in graph.columns
    ]
    for key, value in {"inputs": inputs, "outputs": [y.name for y in graph.targets]}.items():
        proto.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    return proto


class _Builder:
    """Adds nodes to an ONNX graph. A tensor is known by its name.

    A scalar has shape (1, n_rows), and a vector (n_links, n_rows).
    """

    def __init__(self, onnx: ModuleType, proto: GraphProto) -> None:
        self._onnx, self._proto = onnx, proto
        self._constants: dict[tuple[Any, ...], str] = {}
        self._tensors: dict[Term, str] = {}
        self._varying: set[Term] = set()  # the others have one column, not one for each row
        self._transposed: dict[str, str] = {}

    def build(self, graph: Graph) -> None:
        """Add all of a model."""
        self._proto.name = "predict"
        self._add_input("X", len(graph.columns))
        if graph.state:
            self._add_input("state", len(graph.state))
        self._row_shape = self._node("Shape", self._column("X", 0))
        for term in walk(graph.roots):
            self._tensors[term] = self._convert(term)
            if term.op in _BY_ROW or not self._varying.isdisjoint(operands(term)):
                self._varying.add(term)
        self._add_output(graph.meaning, graph.outputs)
        if graph.state:
            self._add_output("next_state", graph.state)

    def _add_input(self, name: str, n_columns: int) -> None:
        self._proto.input.append(self._matrix(name, n_columns))
        self._transposed[name] = self._node("Transpose", name)

    def _add_output(self, name: str, terms: Sequence[Term]) -> None:
        self._node("Transpose", self._stack(terms))
        self._proto.node[-1].output[0] = name
        self._proto.output.append(self._matrix(name, len(terms)))

    def _convert(self, term: Term) -> str:
        node = self._node
        match term.op, term.args:
            case "input", (position,):
                return self._column("X", position)
            case "state", (position, _):
                return self._column("state", position)
            case "mark", (value, _):
                return self._tensor(value)
            case "vector", sources:
                return self._stack(sources)
            case "table", (numbers,):
                return self._constant(numbers.astype(np.float64)[:, None])
            case "lookup", (x, numbers):
                is_within = node(
                    "And", node("GreaterOrEqual", x, 0.0), node("Less", x, float(len(numbers)))
                )
                is_code = node("And", is_within, node("Equal", x, node("Floor", x)))
                codes = node(
                    "Cast", node("Where", is_code, x, -1.0), to=self._onnx.TensorProto.INT64
                )
                return node("Gather", np.append(numbers, 0.0), codes)
            case "fold", ("add", vector):
                return node("ReduceSum", vector, np.array([0]))
            case "fold", (op, vector):
                return node(_REDUCTIONS[op], vector, axes=[0])
            case "remainder", (x, divisor):
                return node("Sub", x, node("Mul", divisor, node("Floor", node("Div", x, divisor))))
            case "not_equal", args:
                return node("Not", node("Equal", *args))
            # onnxruntime has the next three in single precision only.
            case "cos", (x,):
                sine = node("Sin", node("Mul", x, 0.5))
                return node("Sub", 1.0, node("Mul", node("Mul", sine, sine), 2.0))
            case "arcsin", (x,):
                return self._arcsin(x)
            case "arcsinh", (x,):
                root = node("Sqrt", node("Add", node("Mul", x, x), 1.0))
                return node("Mul", node("Sign", x), node("Log", node("Add", node("Abs", x), root)))
        return node(_OPERATORS[term.op], *term.args)

    def _arcsin(self, x: Term) -> str:
        """Invert the sine by Newton's method, which needs few steps on [0, 1/2].

        Above that, ``arcsin(x) = π/2 - 2 arcsin(√((1 - x)/2))``, whose root is NaN beyond 1.
        """
        node = self._node
        size = node("Abs", x)
        is_near = node("Less", size, 0.5)
        sine = node("Where", is_near, size, node("Sqrt", node("Mul", node("Sub", 1.0, size), 0.5)))
        cosine = node("Sqrt", node("Sub", 1.0, node("Mul", sine, sine)))
        angle = sine
        for _ in range(_NEWTON_STEPS):
            angle = node("Sub", angle, node("Div", node("Sub", node("Sin", angle), sine), cosine))
        far = node("Sub", math.pi / 2, node("Mul", angle, 2.0))
        return node("Mul", node("Sign", x), node("Where", is_near, angle, far))

    def _column(self, matrix: str, position: int) -> str:
        return self._node("Gather", self._transposed[matrix], np.array([position]))

    def _stack(self, terms: Sequence[Term]) -> str:
        rows = [
            term if term in self._varying else self._node("Expand", term, self._row_shape)
            for term in terms
        ]
        return self._node("Concat", *rows, axis=0)

    def _node(self, op: str, *args: Any, **attributes: Any) -> str:
        name = f"n{len(self._proto.node)}"
        self._proto.node.add(
            name=name,  # onnxruntime 1.20 trips over nodes without one
            op_type=op,
            input=map(self._tensor, args),
            output=[name],
            attribute=[self._onnx.helper.make_attribute(*item) for item in attributes.items()],
        )
        return name

    def _tensor(self, value: Any) -> str:
        if isinstance(value, Term):
            return self._tensors[value]
        return value if isinstance(value, str) else self._constant(np.asarray(value))

    def _constant(self, array: np.ndarray) -> str:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = name = f"c{len(self._constants)}"
            self._proto.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return self._constants[key]

    def _matrix(self, name: str, n_columns: int) -> Any:
        double = self._onnx.TensorProto.DOUBLE
        return self._onnx.helper.make_tensor_value_info(name, double, ["n_rows", n_columns])
