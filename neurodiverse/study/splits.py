"""A data set, and how each run splits it into training and test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.estimators.sample import stratified_folds
from neurodiverse.storage import digest
from neurodiverse.tables import Encoding, as_frame

Numbers = NDArray[np.floating]

TOP = 0.9
"""The target of the last class; that of the first is 0."""
N_FOLDS = 10


class Split(NamedTuple):
    """One run's rows, encoded and scaled by the training rows alone."""

    X_train: Numbers
    y_train: Numbers
    X_test: Numbers
    y_test: Numbers


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows whose classes are numeric targets, and the study's settings for them.

    Unless they are cross-validated, they are both training and test set; or else `draw` makes both.
    """

    name: str
    description: str
    X: Numbers | pd.DataFrame
    y: Numbers
    is_cross_validated: bool = True
    draw: Callable[[np.random.Generator], tuple[Numbers, Numbers]] | None = None
    max_hidden: int = 5

    @property
    def title(self) -> str:
        """The name in tables and charts."""
        return "diabetes (stand-in)" if self.name == "diabetes" else self.name

    @property
    def n_members(self) -> int:
        """How many of the best networks are averaged."""
        return 10 if self.is_cross_validated else 1

    @property
    def digest(self) -> str:
        """A fingerprint of the rows."""
        # Output folders store it, so it must stay as it is: dates count as days since 1970.
        columns = [
            (column - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)
            if column.dtype.kind == "M"
            else column
            for _, column in pd.DataFrame(self.X).items()
        ]
        rows = pd.util.hash_pandas_object(pd.concat(columns, axis=1), index=False).to_numpy()
        return digest(rows.tobytes() + self.y.tobytes())[:16]

    def split(self, run: int, seed: int) -> Split:
        """Return the rows of a run, which are the same under every condition."""
        if self.is_cross_validated:
            repeat, fold = divmod(run, N_FOLDS)
            folds = stratified_folds(self.y, N_FOLDS, np.random.default_rng([seed, repeat]))
            train, test = ((self.X[rows], self.y[rows]) for rows in (folds != fold, folds == fold))
        elif self.draw:
            rng = np.random.default_rng([seed, run])
            train, test = self.draw(rng), self.draw(rng)
        else:
            train = test = self.X, self.y
        encode = Encoding.learn(as_frame(train[0])).encode
        return Split(encode(as_frame(train[0])), train[1], encode(as_frame(test[0])), test[1])
