"""The smallest whole run: evolve a network for XOR and look at it."""

import neurodiverse as nd

X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
y = [0, 1, 1, 0]

result = nd.evolve(nd.Supervised(X, y), target_error=1e-4, random_state=0)

print(result.logbook)
print(result.best)
print(result.best.predict(X).round(2))
