"""`save`. Importing this module does not load pydantic; calling it does."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import Any

from neurodiverse.network import Network
from neurodiverse.storage import canonical, check_size, seal, write_atomically

KIND, FORMAT = "model", 1
MAX_BYTES = 256_000_000


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model as JSON, for `load` to open.

    The file is replaced in one step, and only by one that can be opened again.

    Parameters
    ----------
    model : Network, or fitted DiverseClassifier or DiverseRegressor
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
    from neurodiverse.evolution.records import refusing

    record, path = _record_of(model), Path(path)
    with refusing(f"Cannot save to {path}"):
        body = record.store(model)
        record.model_validate_json(canonical(body)).restore()
        content = seal(KIND, FORMAT, body)
    check_size(path, len(content), MAX_BYTES)
    write_atomically(path, content)


def _record_of(model: Any) -> Any:
    """Find a model's record. A layer above lists its own as ``RECORDS`` in its module `stored`."""
    from neurodiverse.saving.networks import NetworkFile

    kind, records = type(model), {Network: NetworkFile}
    module = f"{kind.__module__.rpartition('.')[0]}.stored"
    if module.startswith("neurodiverse.") and importlib.util.find_spec(module):
        records |= importlib.import_module(module).RECORDS
    if kind not in records:
        raise TypeError(
            "save takes a Network, such as result.best, or a fitted DiverseClassifier or "
            f"DiverseRegressor, and then the path; it got a {kind.__name__}. A Pipeline or a "
            "subclass holds code, which these files do not: use pickle for those."
        )
    return records[kind]
