"""neat-python's entry, which returns a function to time."""

from collections.abc import Callable
from typing import Any

import neat

from benchmarks.neat_settings import neat_config
from benchmarks.speed.task import N_HIDDEN, Task

# Its cost for each network hardly depends on the population, and a large one would take an hour.
_POPULATION_SIZE = 50
_GENERATIONS = 2
_STRUCTURAL_RATES = (
    "conn_add_prob",
    "conn_delete_prob",
    "node_add_prob",
    "node_delete_prob",
    "enabled_mutate_rate",
)


def loop(task: Task) -> Callable[[], int]:
    """Evolve fully linked tanh networks, with no structural mutation and a single species."""
    config = neat_config(
        pop_size=_POPULATION_SIZE,
        num_inputs=task.X.shape[1],
        num_hidden=N_HIDDEN,
        initial_connection="full_nodirect",
        compatibility_threshold=1000,
        **dict.fromkeys(_STRUCTURAL_RATES, 0),
    )
    rows = list(zip(task.X.tolist(), task.y.tolist(), strict=True))

    def run() -> int:
        n_scored = 0

        def score(genomes: list[tuple[int, Any]], config: neat.Config) -> None:
            nonlocal n_scored
            for _, genome in genomes:
                activate = neat.nn.FeedForwardNetwork.create(genome, config).activate
                genome.fitness = -sum((activate(x)[0] - y) ** 2 for x, y in rows) / len(rows)
            n_scored += len(genomes)

        neat.Population(config, seed=0).run(score, _GENERATIONS)
        return n_scored

    return run
