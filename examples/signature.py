"""Let a signature name the functions behind a table, and watch complexification grow the pool."""

import matplotlib.pyplot as plt
import numpy as np

import neurodiverse as nd

X = np.random.default_rng(0).normal(size=(400, 8))
y = np.sin(2 * X[:, 0]) + np.abs(X[:, 3]) + np.abs(X[:, 5])
problem = nd.Supervised(X[:300], y[:300])

# Each percentage is the share of five independent repeats that chose the pair.
signature = nd.fit_signature(problem, random_state=0)
print(signature)
nd.plot_signature(signature)
plt.savefig("signature.png")

# Start from tanh alone. Whenever progress stalls, try every pair on what is still unexplained.
condition = nd.Condition([("inner_product", "tanh")], order="evidence", trigger=nd.Stagnation())
result = nd.evolve(problem, condition=condition, generations=40, random_state=0)

for record in result.logbook[::4]:
    print("generation {gen:3}: error {error:.5f}, pool of {pool}".format(**record))
print("test error:", np.mean((result.best.predict(X[300:])[:, 0] - y[300:]) ** 2))
