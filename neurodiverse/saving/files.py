"""`save` and `load`, for every kind of model. Import this module late: it loads pydantic."""

import functools
import operator
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from neurodiverse.estimators.classifier import DiverseClassifier
from neurodiverse.estimators.regressor import DiverseRegressor
from neurodiverse.evolution.records import refusing
from neurodiverse.network import Network
from neurodiverse.problems.policy import Policy
from neurodiverse.saving.estimators import ClassifierFile, RegressorFile
from neurodiverse.saving.networks import NetworkFile, PolicyFile
from neurodiverse.storage import canonical, read_document, write_document

_KIND, _FORMAT = "model", 2
MAX_BYTES = 256_000_000

_RECORDS: dict[type, Any] = {
    Network: NetworkFile,
    Policy: PolicyFile,
    DiverseClassifier: ClassifierFile,
    DiverseRegressor: RegressorFile,
}
_ANY_RECORD: Any = functools.reduce(operator.or_, _RECORDS.values())
_BODY: TypeAdapter[Any] = TypeAdapter(Annotated[_ANY_RECORD, Field(discriminator="kind")])


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, for `load` to open.

    The file is replaced in one step, and only by one that can be opened again.

    Parameters
    ----------
    model : Network, Policy, or fitted DiverseClassifier or DiverseRegressor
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
    if type(model) not in _RECORDS:
        raise TypeError(
            "save takes a Network, such as result.best, a Policy, or a fitted DiverseClassifier or "
            f"DiverseRegressor, and then the path; it got a {type(model).__name__}. A Pipeline or "
            "a subclass holds code, which these files do not: use pickle for those."
        )
    record, path = _RECORDS[type(model)], Path(path)
    with refusing(f"Cannot save to {path}"):
        body = record.store(model)
        record.model_validate_json(canonical(body)).restore()
    write_document(path, _KIND, _FORMAT, body, max_bytes=MAX_BYTES)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path

    Returns
    -------
    Network, Policy, DiverseClassifier or DiverseRegressor
        It predicts or acts exactly as the saved one did. A recurrent one starts with no memory.

    Raises
    ------
    ValueError
        If the file is damaged, edited, larger than 256 MB or of a newer format, or if its networks
        use a function of your own that is not registered as it was.
    OSError
        If it is missing or cannot be read.
    """
    body = read_document(Path(path), _KIND, _FORMAT, max_bytes=MAX_BYTES)
    invalid = f"{path} is not a valid model"
    with refusing(invalid):
        file = _BODY.validate_json(body)
    with refusing(f"{path} cannot be loaded"):
        for function in file.user_functions:
            function.check_registered()
    with refusing(invalid):
        return file.restore()
