"""`load`: opening any saved model."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from neurodiverse.estimators.stored import ClassifierFile, RegressorFile
from neurodiverse.evolution.records import refusing
from neurodiverse.saving.files import FORMAT, KIND, MAX_BYTES
from neurodiverse.saving.networks import NetworkFile
from neurodiverse.storage import read_sealed

_File = NetworkFile | ClassifierFile | RegressorFile
_FILES: TypeAdapter[_File] = TypeAdapter(Annotated[_File, Field(discriminator="kind")])


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path

    Returns
    -------
    Network, DiverseClassifier or DiverseRegressor
        It predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, edited, larger than 256 MB or of a newer format.
    OSError
        If it is missing or cannot be read.
    """
    body = read_sealed(Path(path), KIND, FORMAT, MAX_BYTES)
    with refusing(f"{path} is not a valid model"):
        return _FILES.validate_json(body).restore()
