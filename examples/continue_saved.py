"""Save a small network, and later continue from it with room for more neurons."""

import numpy as np

import neurodiverse as nd

X = np.random.default_rng(0).normal(size=(300, 3))
problem = nd.Supervised(X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]))

small = nd.evolve(problem, max_hidden=1, random_state=0)
nd.save(small.best, "small.json")

loaded = nd.load("small.json")
larger = nd.evolve(problem, start=loaded, max_hidden=4, random_state=0)
print(f"One neuron reached an error of {small.error:.3f}.")
print(f"The next run began at {problem.evaluate(loaded)[0]:.3f}, and reached {larger.error:.3f}.")
