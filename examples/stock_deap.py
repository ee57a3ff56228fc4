"""Stock DEAP with our networks: its operators in `nd.evolve`, then its own `eaMuPlusLambda`."""

import random

import numpy as np
from deap import algorithms, base, tools

import neurodiverse as nd

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
problem = nd.Supervised(X, X[:, 0] * X[:, 1])
gaussian = {"mu": 0, "sigma": 0.3, "indpb": 0.1}

# Our loop, with DEAP's operators lifted to whole populations.
toolbox = nd.default_toolbox()
toolbox.register("select", nd.lift_selection(tools.selTournament, tournsize=3))
toolbox.register("mate", nd.lift_crossover(tools.cxSimulatedBinaryBounded, eta=5, low=-5, up=5))
toolbox.register("mutate", nd.lift_mutation(tools.mutGaussian, **gaussian))
result = nd.evolve(problem, toolbox=toolbox, generations=30, random_state=0)
print(f"nd.evolve: error {result.error:.4f}", result.best)

# DEAP's loop, on individuals that are plain lists of floats.
space = nd.SearchSpace(n_inputs=2, n_outputs=1, max_hidden=3, scaling=problem.scaling)
toolbox = base.Toolbox()
toolbox.register("evaluate", lambda genes: tuple(problem.evaluate(nd.decode([genes], space))))
toolbox.register("select", tools.selTournament, tournsize=3)
toolbox.register("mate", tools.cxTwoPoint)
toolbox.register("mutate", tools.mutGaussian, **gaussian)

random.seed(0)  # DEAP's own algorithms draw from the global generator
individuals = nd.encode(nd.random_population(60, space, rng))
fame = tools.HallOfFame(1)
algorithms.eaMuPlusLambda(
    individuals, toolbox, 60, 60, cxpb=0.3, mutpb=0.7, ngen=30, halloffame=fame, verbose=False
)
print(f"eaMuPlusLambda: error {fame[0].fitness.values[0]:.4f}", nd.decode(fame, space)[0])
