"""neurodiverse's entries. Each returns a function to time."""

from collections.abc import Callable

import numpy as np

import neurodiverse as nd
from benchmarks.speed.task import N_HIDDEN, POPULATION_SIZE, Task
from neurodiverse.functions import OUTPUTS

GENERATIONS = 50


def evaluator(task: Task) -> Callable[[], np.ndarray]:
    """Score the task's tanh networks."""
    problem = nd.Supervised(task.X, task.y)
    n_inputs = problem.n_inputs
    genes = nd.SearchSpace(n_inputs, 1, N_HIDDEN, N_HIDDEN).blank_genes(POPULATION_SIZE)
    genes.active[:], genes.gain[:] = True, 1
    genes.output[:, :N_HIDDEN] = OUTPUTS.number("tanh")
    genes.weight[:, :N_HIDDEN, :n_inputs] = task.hidden_weight
    genes.weight[:, N_HIDDEN, n_inputs:] = task.output_weight
    genes.bias[:] = np.column_stack([task.hidden_bias, task.output_bias])
    genes.linked[:] = genes.weight != 0
    population = nd.Population(genes)
    return lambda: problem.evaluate(population)


def loop(task: Task) -> Callable[[], int]:
    """Evolve over the thesis's functions, with every link from an input live, skip links too."""
    toolbox = nd.default_toolbox()
    toolbox.register("population", toolbox.population, density=1.0)
    toolbox.register("mutate", toolbox.mutate, link_rate=0.0, neuron_rate=0.0)

    def run() -> int:
        result = nd.evolve(
            nd.Supervised(task.X, task.y),
            condition="All",
            functions="thesis",
            generations=GENERATIONS,
            population_size=POPULATION_SIZE,
            min_hidden=N_HIDDEN,
            max_hidden=N_HIDDEN,
            toolbox=toolbox,
            random_state=0,
        )
        if not result.population.genes.linked[:, :, : task.X.shape[1]].all():
            raise RuntimeError("A link from an input was cut, so the comparison is void.")
        return sum(result.logbook.select("nevals"))

    return run
