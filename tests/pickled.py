"""The models in the stored pickles. ``python -m tests.pickled FOLDER`` stores a new set."""

import dataclasses
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import neurodiverse as nd
from neurodiverse.functions import OUTPUTS

ROW = np.arange(40)
X = np.column_stack([np.cos(ROW), ROW % 7 / 7, np.sin(ROW / 3), np.sin(ROW**2)])
Y = X[:, 0] * X[:, 2] + X[:, 1]
TABLE = pd.DataFrame(
    {"size": np.where(ROW % 9, X[:, 0], np.nan), "town": np.array(["a", "b", "c"])[ROW % 3]}
)


def hump(a, shape):
    return 1 / (1 + a * a)


def observe(model):
    """Return what must stay the same about a model, as arrays."""
    if isinstance(model, nd.Policy):
        model.reset()
        return {"actions": [model(x[: model.network.n_inputs]) for x in X[:12]]}
    if isinstance(model, nd.Result):
        history = {"errors": model.errors, "logbook": model.logbook.select("error")}
        return observe(model.population) | history
    if isinstance(model, nd.Network | nd.Population):
        return {"outputs": model.predict(X[:6])}
    if isinstance(model, Pipeline):
        return {"predictions": model.predict(X[:12])}
    predict = getattr(model, "predict_proba", model.predict)
    rows = TABLE[:12] if hasattr(model, "feature_names_in_") else X[:12]
    smallest = model.from_front(0)
    return {
        "predictions": predict(rows),
        "smallest": getattr(smallest, predict.__name__)(rows),
        "front": model.front_[["size", "error"]],
        "logbook": model.logbook_.select("error"),
        "signature": model.signature_.joint,
    }


def make_models():
    quick = {"n_members": 2, "max_hidden": 2, "effort": 0.1, "random_state": 0}
    small = {"generations": 3, "max_hidden": 3, "population_size": 4, "random_state": 0}
    labels = np.array(["low", "high", "größe"])[(ROW % 3 + (X[:, 0] > 0)) % 3]
    condition = nd.Condition("joint", 2, "error", nd.Stagnation(2, 0))
    problem = nd.Supervised(X, 1000 + 50 * Y)
    result = nd.evolve(problem, **small)
    models = {
        "classifier": nd.DiverseClassifier(**quick).fit(TABLE, labels),
        "regressor": nd.DiverseRegressor(**quick).fit(X, Y),
        "condition": nd.DiverseRegressor(**quick, condition=condition).fit(X, Y),
        "pipeline": make_pipeline(StandardScaler(), nd.DiverseRegressor(**quick)).fit(X, Y),
        "network": result.best,
        "recurrent": nd.evolve(problem, recurrent=True, **small).best,
        "population": result.population,
        "result": result,
    }
    for name, environment in {"choice": "CartPole-v1", "range": "Pendulum-v1"}.items():
        control = nd.Control(environment, max_steps=50)
        models[name] = control.policy(nd.evolve(control, **small).best)

    # A recipe holds bytecode, which only one version of Python reads. This one names its function.
    from tests.pickled import hump

    nd.register_output(hump)
    recipe = pickle.dumps(("output", "hump", hump, None), 4)
    OUTPUTS.add(dataclasses.replace(OUTPUTS[OUTPUTS.number("hump")], recipe=recipe))
    models["function"] = result.best
    models["function"].genes.output[0, -1] = OUTPUTS.number("hump")
    return models


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir()
    observed = {}
    for name, model in make_models().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, 4))
        observed[name] = {key: np.asarray(x).tolist() for key, x in observe(model).items()}
    (folder / "observed.json").write_text(json.dumps(observed) + "\n")
