"""The model files of each format, and the inputs that their models take."""

from pathlib import Path

import numpy as np
import pandas as pd

import neurodiverse as nd
from tests.policies import episode, play

DATA = Path(__file__).parent / "data" / "models-format-1"
KINDS = ["network", "policy", "classifier", "regressor"]
ROW = np.arange(60)
TABLE = pd.DataFrame(
    {
        "a b": np.where(ROW % 9 == 0, np.nan, np.sin(ROW)),
        "größe": np.where(ROW == 5, -999, ROW % 31 / 31),
        "=SUM(A1)": [["*/", "$x$", 'la"mb\\da', None][i % 4] for i in ROW],
        "1st": [f"{13 + i % 15}.0{1 + i % 7}.2024" for i in ROW],
        "lambda": 1.0,
    }
)
NUMBERS = np.column_stack([np.cos(ROW), ROW % 7 / 7, np.sin(ROW / 3)])
SHOPS = pd.DataFrame(
    {
        "size": ROW % 17,
        "rent": [f"{x} $" for x in np.where(ROW % 10 == 3, -999, ROW % 23)],
        "town": [f"0{i % 12}" for i in ROW],
        "opened": pd.date_range("2020-01-01", periods=60, freq="173h", tz="Asia/Tokyo"),
        "closes": [f"{17 + i % 7}:30" for i in ROW],
    }
)
LATER_SHOPS = pd.concat([SHOPS, SHOPS.assign(size=40, town="099")])
INPUTS = {"network": NUMBERS, "policy": episode(), "classifier": TABLE, "regressor": NUMBERS}


def numbers(model, X):
    if isinstance(model, nd.Policy):
        return play(model, X)
    return getattr(model, "predict_proba", model.predict)(X)


def stored(kind):
    return (DATA / f"{kind}.json").read_bytes()
