"""A model as its pickle holds it: a file's body, and whatever that body does not bring back."""

import zlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from deap.tools import Logbook

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.custom import recipes, revive
from neurodiverse.problems.policy import Policy
from neurodiverse.saving.files import FORMAT, file_type, restore_body
from neurodiverse.storage import canonical


def pack(model: Any) -> tuple[tuple[int, bytes, list[bytes]], dict[str, Any]] | None:
    """Return the arguments of `unpack` and the attributes to set afterwards, or else None.

    The body is opened again and compared with the model, so that nothing can be lost.
    """
    if (record := file_type(model)) is None:
        return None
    try:
        body = canonical(record.store(model, whole=True))
        file = record.model_validate_json(body)
        own, restored = _attributes(model), _attributes(file.restore())
        missing = {
            name: value
            for name, value in own.items()
            if name not in restored or not _is_same(value, restored[name])
        }
    except Exception:  # users may have put anything in the model, and it must still pickle
        return None
    # A policy compiles its parts when it is made, so none can be set afterwards.
    if restored.keys() - own.keys() or (missing and isinstance(model, Policy)):
        return None
    names = file.function_names(model)
    carried = recipes(one for one in (*ACTIVATIONS, *OUTPUTS) if one.name in names)
    return (FORMAT, zlib.compress(body.encode(), 1), carried), missing


def unpack(version: int, body: bytes, carried: list[bytes]) -> Any:
    """Return the model, after registering the user's functions that came with it."""
    if version > FORMAT:
        raise ValueError(
            f"The pickled model has format {version}, but this release reads up to {FORMAT}. "
            "Upgrade neurodiverse to open it."
        )
    revive(carried)
    try:
        text = zlib.decompress(body).decode()
    except zlib.error as error:
        raise ValueError(f"The pickled model is damaged: {error}.") from None
    return restore_body(text, "The pickle")


def _attributes(thing: Any) -> dict[str, Any]:
    """Return what an ordinary pickle would keep of an object."""
    if isinstance(thing, Policy):
        return {name: getattr(thing, name) for name in ("network", "observations", "actions")}
    if is_dataclass(thing):  # one from an old pickle lacks the fields that have come since
        return {field.name: getattr(thing, field.name) for field in fields(thing)}
    return {name: value for name, value in thing.__getstate__().items() if name != "carried"}


def _is_same(own: Any, restored: Any) -> bool:
    """Compare a value with one that a file gave, down to the types."""
    if type(own) is not type(restored):
        return False
    if isinstance(own, np.ndarray):
        is_alike = (own.dtype, own.shape) == (restored.dtype, restored.shape)
        if own.dtype.kind in "bif":
            return is_alike and np.array_equal(own, restored, equal_nan=True)
        return is_alike and _is_same(own.tolist(), restored.tolist())
    if isinstance(own, dict):
        return own.keys() == restored.keys() and all(_is_same(own[k], restored[k]) for k in own)
    if isinstance(own, Logbook) and own.chapters:
        return False
    if isinstance(own, list | tuple):
        return len(own) == len(restored) and all(map(_is_same, own, restored, strict=True))
    if type(own).__module__.startswith("neurodiverse."):
        return own == restored or _is_same(_attributes(own), _attributes(restored))
    return repr(own) == repr(restored)  # == would miss a time zone's name, and fail on NaN
