"""neat-python's entry, which returns a function to time."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import neat

from benchmarks.speed.task import N_HIDDEN, Task

# Its cost for each network hardly depends on the population, and a large one would take an hour.
_POPULATION_SIZE = 50
_GENERATIONS = 2


def loop(task: Task) -> Callable[[], int]:
    """Evolve fully linked tanh networks, with no structural mutation and a single species."""
    template = Path(__file__).with_name("neat.ini").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "neat.ini")
        sizes = {"size": _POPULATION_SIZE, "inputs": task.X.shape[1], "hidden": N_HIDDEN}
        path.write_text(template.format(**sizes))
        parts = neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        config = neat.Config(neat.DefaultGenome, *parts, str(path))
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
