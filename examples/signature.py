"""Let a signature pick the starting functions, and watch complexification grow the pool."""

import matplotlib.pyplot as plt
import numpy as np

import neurodiverse as nd

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
y = X[:, 0] * X[:, 1] + 0.5 * np.tanh(2 * X[:, 0])
problem = nd.Supervised(X[:300], y[:300])

signature = nd.sample_signature(problem, functions="thesis", random_state=0)
print(signature)
nd.plot_signature(signature)
plt.savefig("signature.png")

# Start from the likeliest pair, and add the functions of least error whenever progress stalls.
condition = nd.Condition("joint", size=1, order="error", trigger=nd.Stagnation(patience=8))
result = nd.evolve(problem, condition=condition, signature=signature, random_state=0)

for record in result.logbook[::10]:
    print("generation {gen:3}: error {error:.5f}, pool of {pool}".format(**record))
print("test error:", np.mean((result.best.predict(X[300:])[:, 0] - y[300:]) ** 2))
