"""Score a costly objective on a Dask cluster. It needs ``pip install "dask[distributed]"``."""

import time

import joblib
from distributed import Client

import neurodiverse as nd


def simulate(network: nd.Network) -> float:
    """Stand in for a slow simulator."""
    time.sleep(0.01)
    return abs(network.step([1.0])[0] - 2)


if __name__ == "__main__":
    # For other machines, give the scheduler's address: Client("tcp://...").
    with Client(n_workers=2, dashboard_address=None), joblib.parallel_config(backend="dask"):
        problem = nd.Objective(simulate, n_inputs=1, n_outputs=1)
        print(nd.evolve(problem, generations=3, population_size=40, random_state=0))
