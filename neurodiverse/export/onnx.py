"""A model as ONNX, which is an optional extra."""

from typing import TYPE_CHECKING, Any

from neurodiverse.export.graph import trace

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any) -> "ModelProto":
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
        from neurodiverse.export.onnx_graph import model_proto
    except ImportError as error:
        raise ImportError("to_onnx needs an extra: pip install 'neurodiverse[onnx]'") from error
    return model_proto(trace(model, "full"))
