"""Register an output function, and let a signature tell how well it suits a problem."""

import numpy as np

import neurodiverse as nd


@nd.register_output
def staircase(a: np.ndarray, shape: float) -> np.ndarray:
    """Round to a whole number."""
    return np.rint(a)


X = np.random.default_rng(0).uniform(-2, 2, size=(200, 1))
problem = nd.Supervised(X, np.rint(X))
result = nd.evolve(problem, condition="DSI", max_hidden=1, random_state=0)
print("Likeliest outputs:", result.signature.outputs()[:3])
print(nd.to_text(result.best))
