"""Each side's search. Both use 150 networks, and the same scaling of the observations."""

import random
import time
from collections.abc import Callable
from typing import Any

import neat
import numpy as np

import neurodiverse as nd
from benchmarks.control.tasks import Examiner, Task, play
from benchmarks.neat_settings import neat_config
from neurodiverse.problems.agents import Choice

XOR_X, XOR_Y = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], [0.0, 1.0, 1.0, 0.0]
_XOR_ERROR = 0.025  # a sum of squares of 0.1, as in neat-python's example
_XOR_GENERATIONS = 300


def our_control(task: Task, seed: int) -> tuple[float, float]:
    """Return the seconds until a champion first passed, and the reward of what `evolve` returns."""
    examiner = Examiner(task)
    problem = nd.Control(task.env)
    result = nd.evolve(
        problem,
        target_error=-task.goal,
        recurrent=task.recurrent,
        callbacks=[lambda result: examiner.examine(problem.policy(result.best))],
        random_state=seed,
    )
    return examiner.solved_after, examiner.final_reward(problem.policy(result.best))


class _NeatPolicy:
    def __init__(self, network: Any, like: nd.Policy) -> None:
        self._activate, self.reset = network.activate, getattr(network, "reset", lambda: None)
        self._centre, self._scale = like.observations.centre, like.observations.scale
        self._high = None if isinstance(like.actions, Choice) else like.actions.high

    def __call__(self, observation: np.ndarray) -> Any:
        outputs = self._activate(((observation - self._centre) / self._scale).tolist())
        if self._high is not None:
            return self._high * outputs[0]
        return int(outputs[0] > 0) if len(outputs) == 1 else outputs.index(max(outputs))


def neat_control(task: Task, n_episodes: int, seed: int, max_seconds: float) -> float:
    """Return the seconds until a champion first passed, or infinity."""
    examiner = Examiner(task)
    problem, env = nd.Control(task.env), task.make()
    space = nd.SearchSpace(problem.n_inputs, problem.n_outputs)
    like = problem.policy(nd.random_population(1, space, np.random.default_rng(0))[0])
    kind = neat.nn.RecurrentNetwork if task.recurrent else neat.nn.FeedForwardNetwork
    config = neat_config(
        num_inputs=problem.n_inputs, num_outputs=problem.n_outputs, feed_forward=not task.recurrent
    )

    def score(genomes: list[tuple[int, Any]], config: neat.Config) -> None:
        seeds = [random.randrange(2**31) for _ in range(n_episodes)]
        policies = [_NeatPolicy(kind.create(genome, config), like) for _, genome in genomes]
        for (_, genome), policy in zip(genomes, policies, strict=True):
            genome.fitness = sum(play(env, policy, seed) for seed in seeds) / len(seeds)
        examiner.examine(policies[np.argmax([genome.fitness for _, genome in genomes])])

    population = neat.Population(config, seed=seed)
    while examiner.solved_after == np.inf and examiner.seconds < max_seconds:
        population.run(score, 1)
    return examiner.solved_after


def _seconds_to_solve(search: Callable[[], bool]) -> float:
    start = time.perf_counter()
    is_solved = search()
    return time.perf_counter() - start if is_solved else np.inf


def _xor_loss(network: nd.Network) -> float:
    return sum((float(network.step(x)[0]) - y) ** 2 for x, y in zip(XOR_X, XOR_Y, strict=True)) / 4


OUR_XORS = {"Supervised": nd.Supervised(XOR_X, XOR_Y), "Objective": nd.Objective(_xor_loss, 2, 1)}


def our_xor(problem: nd.Problem, seed: int) -> float:
    """Return the seconds to solve XOR, or infinity."""
    limits = {"generations": _XOR_GENERATIONS, "target_error": _XOR_ERROR, "random_state": seed}
    return _seconds_to_solve(lambda: nd.evolve(problem, **limits).error <= _XOR_ERROR)


def neat_xor(seed: int) -> float:
    """Return the same for neat-python, with the sigmoid of its own example."""

    def score(genomes: list[tuple[int, Any]], config: neat.Config) -> None:
        for _, genome in genomes:
            activate = neat.nn.FeedForwardNetwork.create(genome, config).activate
            misses = [activate(x)[0] - y for x, y in zip(XOR_X, XOR_Y, strict=True)]
            genome.fitness = 4 - sum(miss**2 for miss in misses)

    config = neat_config(
        activation_default="sigmoid",
        activation_options="sigmoid",
        no_fitness_termination=False,
        fitness_threshold=(goal := 4 - 4 * _XOR_ERROR),
    )
    return _seconds_to_solve(
        lambda: neat.Population(config, seed=seed).run(score, _XOR_GENERATIONS).fitness >= goal
    )
