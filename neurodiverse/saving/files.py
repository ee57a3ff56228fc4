"""`save` and `load`, for every kind of model. Import this module late: it loads pydantic."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from neurodiverse.evolution.records import refusing
from neurodiverse.network import Network
from neurodiverse.problems.policy import Policy
from neurodiverse.saving.networks import NetworkFile, PolicyFile
from neurodiverse.storage import canonical, read_document, write_document

FORMAT = 2
MAX_BYTES = 256_000_000

_KIND = "model"
_NETWORK_FILES: dict[type, Any] = {Network: NetworkFile, Policy: PolicyFile}


class _Heading(BaseModel):
    kind: Literal["network", "policy", "classifier", "regressor", "formula"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, for `load` to open.

    The file is replaced in one step, and only by one that can be opened again.

    Parameters
    ----------
    model : Network, Policy, or fitted estimator
    path : path

    Examples
    --------
    >>> import tempfile, neurodiverse as nd
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> network = nd.evolve(nd.Supervised(X, [0, 1, 1, 0]), random_state=0).best
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nd.save(network, f"{folder}/xor.json")
    ...     loaded = nd.load(f"{folder}/xor.json")
    >>> loaded.predict(X).tolist() == network.predict(X).tolist()
    True
    """
    if (record := file_type(model)) is None:
        raise TypeError(
            "save takes a Network, such as result.best, a Policy, or a fitted DiverseClassifier, "
            "DiverseRegressor or FormulaRegressor, and then the path; it got a "
            f"{type(model).__name__}. A Pipeline or a subclass holds code, which these files do "
            "not: use pickle for those."
        )
    with refusing(f"Cannot save to {path}"):
        body = record.store(model)
        record.model_validate_json(canonical(body)).restore()
    write_document(Path(path), _KIND, FORMAT, body, max_bytes=MAX_BYTES)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path

    Returns
    -------
    Network, Policy, DiverseClassifier, DiverseRegressor or FormulaRegressor
        It predicts or acts exactly as the saved one did. A recurrent one starts with no memory.

    Raises
    ------
    ValueError
        If the file is damaged, edited, larger than 256 MB or of a newer format, or if its model
        uses a function of your own that is not registered as it was.
    OSError
        If it is missing or cannot be read.
    """
    return restore_body(read_document(Path(path), _KIND, FORMAT, max_bytes=MAX_BYTES), str(path))


def file_type(model: Any) -> Any:
    """Return the record that stores a model, or None if there is none for its very class."""
    is_network = isinstance(model, Network | Policy)
    return (_NETWORK_FILES if is_network else _estimator_files()).get(type(model))


def restore_body(body: str, source: str) -> Any:
    """Return the model that a file's body describes; errors begin with `source`."""
    invalid = f"{source} is not a valid model"
    with refusing(invalid):
        kind = _Heading.model_validate_json(body).kind
        records = _NETWORK_FILES if kind in {"network", "policy"} else _estimator_files()
        record = next(one for one in records.values() if one.holds(kind))
        file = record.model_validate_json(body)
    with refusing(f"{source} cannot be loaded"):
        for function in file.user_functions:
            function.check_registered()
    with refusing(invalid):
        return file.restore()


def _estimator_files() -> dict[type, Any]:
    from neurodiverse.saving.estimators import ESTIMATOR_FILES  # it loads scikit-learn

    return ESTIMATOR_FILES
