import math
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from math import cos
from typing import NamedTuple

import cloudpickle
import gymnasium
import numba
import numpy as np
import pytest

import neurodiverse as nd
from benchmarks.search.control_tasks import TASKS, Task
from neurodiverse.functions import OUTPUTS
from neurodiverse.network import Scaling
from neurodiverse.problems import WORST
from neurodiverse.problems import simulator as module
from neurodiverse.problems.dynamics import Random
from neurodiverse.simd import scalars
from tests.networks import dense_layer, random_genes

DRAG = 0.9
WIND = np.array([0.0, 0.3, -0.2])


class Boat(NamedTuple):
    x: float
    y: float
    time: int


def launch(rng):
    return Boat(rng.normal(), rng.uniform(low=-1, high=1), rng.integers(1, 3))


@numba.njit
def wrapped(angle):
    while angle > math.pi:
        angle -= 2 * math.pi
    return angle


def sail(boat, action, rng, dt=0.1):
    x, y = boat.x, boat.y
    for _ in range(3):
        x = DRAG * x + dt * (action[0] + WIND[int(boat.time) % 3] + rng.random())
        y += dt * np.clip(action[1], 0.5, 2) * math.sin(wrapped(7 * abs(x)))
    if y > 2:
        return Boat(x, y, 0.0), 10, True
    return Boat(x, y, boat.time + 1), np.where(x > 0, -np.exp(x), cos(y)), False


def look(boat):
    return np.sin(np.array([boat.x, boat.y])).sum(), boat.y + 100, boat.x > 0


def start(rng):
    return (rng.uniform(-1, 1),)


def walk(state, action):
    x = state[0] + (0.1 if action == 1 else -0.1)
    return (x,), -abs(x), False


BOAT = Task(launch, sail, look, [(-1, 1), (0, 3)], 20, 0, 0)
WALK = Task(start, walk, None, 2, 20, -3, 0)


def networks_for(problem, n, recurrent=False, scaling=None):
    """Return runs of three networks of one structure."""
    rng, n_inputs = np.random.default_rng(0), problem.n_inputs + 3 * recurrent
    genes = random_genes(rng, n, n_inputs, 3, problem.n_outputs)
    for array in (*genes[:3], genes.linked):
        array[:] = array[np.arange(n) // 3]
    return nd.Population(genes, recurrent, scaling)


def play_plainly(task, network, seed):
    """Return an episode's total reward and its scaled observations."""
    policy, rng = task.simulator.policy(network), Random(np.array([seed], np.uint64))
    total, seen = 0.0, []
    with np.errstate(over="ignore"):
        state = task.reset(rng)
        for _ in range(task.simulator.max_steps):
            seen.append(task.observe(state) if task.observe else state)
            extra = [rng] if task.step.__code__.co_argcount > 2 else []
            state, reward, has_ended = task.step(state, policy(seen[-1]), *extra)
            total += reward
            if has_ended:
                break
    return total, (np.array(seen) - policy.observations.centre) / policy.observations.scale


def assert_plays_as_python(task, networks):
    samples = task.simulator.play(networks, [5, 6])
    for network, errors, steps, moments in zip(networks, *samples[:3], strict=True):
        totals, seen = zip(*(play_plainly(task, network, seed) for seed in (5, 6)), strict=True)
        seen = np.concatenate(seen)
        assert errors == pytest.approx(-np.array(totals), rel=1e-4, abs=1e-4)
        assert steps == len(seen)
        assert moments == pytest.approx(np.array([seen.sum(0), (seen**2).sum(0)]), 1e-3, 1e-3)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("name", ["boat", "Acrobot", "Pendulum", "Memory"])
def test_episodes_are_those_of_plain_python_with_a_policy(name, recurrent, monkeypatch):
    task = TASKS.get(name, BOAT)
    monkeypatch.setattr(task.simulator, "max_steps", 30)  # before chaos magnifies rounding
    assert_plays_as_python(task, networks_for(task.simulator, 21, recurrent))


def test_networks_keep_their_own_scalings_and_layers():
    scalings = [Scaling((i, 0, 1), (1, 2, 3), (0.1, 0.2), (0.5, i + 1)) for i in range(3)]
    assert_plays_as_python(BOAT, networks_for(BOAT.simulator, 4, scaling=[*scalings, None]))
    layered = nd.Network(dense_layer(np.random.default_rng(0), 1, 8))
    vectors = np.random.default_rng(0).normal(size=(9, len(layered.to_vector())))
    assert_plays_as_python(WALK, layered.with_vector(vectors))


@pytest.mark.parametrize(
    "env_id", ["Pendulum-v1", "CartPole-v1", "Acrobot-v1", "MountainCarContinuous-v0"]
)
def test_the_classic_tasks_step_as_gymnasium_does(env_id):
    task, env = TASKS[env_id[:-3]], gymnasium.make(env_id).unwrapped
    assert task.max_steps == gymnasium.spec(env_id).max_episode_steps
    rng = np.random.default_rng(0)
    env.action_space.seed(0)
    for _ in range(300):
        env.reset(seed=0)
        state = rng.uniform(-3, 3, len(env.state))
        state *= {"CartPole-v1": 0.1, "MountainCarContinuous-v0": (0.4, 0.02)}.get(env_id, 1)
        env.state, action = state.copy(), env.action_space.sample()
        seen, *outcome = env.step(action)[:3]
        after, *ours = task.step(tuple(state), action.item())
        assert (task.observe or tuple)(after) == pytest.approx(seen, abs=1e-5)
        assert ours == pytest.approx([outcome[0], bool(outcome[1])], abs=1e-5)


def test_an_episode_does_not_depend_on_its_company(monkeypatch):
    problem, seeds = TASKS["Pendulum"].simulator, list(range(19))
    networks = networks_for(problem, 20, recurrent=True)
    together = problem.play(networks, seeds)
    monkeypatch.setattr(module, "_STEPS_IN_A_CALL", 7)
    with ThreadPoolExecutor(2) as threads:
        apart = list(threads.map(lambda i: problem.play(networks[i : i + 1], seeds), range(20)))
    for whole, parts in zip(together[:3], zip(*apart, strict=True), strict=False):
        assert np.array_equal(whole, np.concatenate(parts))
    assert np.array_equal(problem.play(networks[::-1], [7]).errors[::-1, 0], together.errors[:, 7])


@pytest.mark.parametrize("wrong", [math.nan, math.inf, -math.inf])
def test_an_episode_ends_with_the_worst_error_when_its_state_is_not_finite(wrong):
    def step(state, action):
        return (wrong if state[0] > 0 else state[0],), 1.0, False

    problem = nd.Simulator(start, step, lambda state: (1,), actions=2, max_steps=5)
    errors, steps, moments = problem.play(networks_for(problem, 1), range(20))[:3]
    assert set(errors[0]) == {-5, WORST}
    assert steps[0] == np.where(errors == WORST, 1, 5).sum()
    assert np.isfinite(moments).all()


def test_an_exception_late_in_an_episode_is_raised():
    def step(state, action):
        return (state[0] + 1,), WIND[int(state[0]) // 100], False

    problem = nd.Simulator(lambda rng: (0,), step, actions=2, max_steps=400)
    with pytest.raises(RuntimeError, match="index 3 is out of bounds"):
        problem.evaluate(networks_for(problem, 1))


def test_the_compiled_sine_and_cosine_are_numpys():
    both = numba.njit(lambda x: (scalars.sin(x), scalars.cos(x)))
    x = np.random.default_rng(0).normal(size=3000) * np.logspace(-9, 6, 3000)
    assert np.abs(np.array([both(one) for one in x]).T - [np.sin(x), np.cos(x)]).max() < 1e-15
    assert both(0) == pytest.approx((0, 1), abs=3e-16)
    assert np.abs(both(1e300)).max() <= 1
    assert np.isnan([both(math.inf), both(math.nan)]).all()


def test_random_numbers_have_their_distributions():
    rng = Random(np.zeros(1, np.uint64))
    with np.errstate(over="ignore"):
        draws = [(rng.normal(1, 2), rng.uniform(2, 5), rng.integers(2, 5)) for _ in range(4000)]
    assert np.mean(draws, axis=0) == pytest.approx([1, 3.5, 3], abs=0.1)
    assert np.std(draws, axis=0) == pytest.approx([2, 0.75**0.5, (2 / 3) ** 0.5], rel=0.05)


def uses_a_set(state, action):
    return state, float(hasattr(math, "pi") and len(frozenset(state))), False


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reset": lambda: (0,)}, r"reset must be reset\(rng\), not reset\(\)"),
        ({"reset": lambda rng: 0.0}, "reset must return the state as a tuple of numbers"),
        ({"reset": lambda rng: tuple(rng.uniform(0, 1, 2))}, "one number at a time"),
        ({"reset": lambda rng: (np.random.rand(),)}, "from the argument rng"),  # noqa: NPY002
        ({"reset": lambda rng: (random.random(),)}, "from the argument rng"),
        ({"reset": lambda rng: (math.nan,)}, "NaN or infinite"),
        ({"observe": lambda state: [1.0]}, "observe must return its result as a tuple"),
        ({"step": print}, "step must be a plain Python function"),
        ({"step": lambda s, a: (s, 1.0)}, r"must return \(state, reward, terminated\)"),
        ({"step": lambda s, a: (s, False, 1.0)}, r"must return \(state, reward, terminated\)"),
        ({"step": lambda s, a: ((1, 2), 1.0, False)}, "1 numbers, but step one of 2"),
        ({"step": lambda s, a: (s, WIND[s[0]], False)}, r"index with int\(x\)"),
        ({"step": lambda s, a: (s, (a + 2) ** -1, False)}, "other numbers when compiled"),
        ({"step": lambda s, a: (None if a else s, 1.0, False)}, "tuple of 1 numbers, not None"),
        ({"step": uses_a_set}, r"(?s)cannot be compiled.*frozenset.*test_simulator.py, line"),
        ({"actions": 1}, "actions must be"),
        ({"actions": (1, -1)}, "low < high"),
        ({"actions": (0, np.inf)}, "finite bounds"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"target_reward": math.nan}, "target_reward must be"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_cause(change, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        nd.Simulator(**{"reset": start, "step": walk, "actions": 2, "max_steps": 5} | change)


def test_constants_are_frozen_and_tell_simulators_apart(monkeypatch):
    def make():
        return nd.Simulator(start, lambda s, a: (s, DRAG * np.pi, False), actions=2, max_steps=1)

    before = make()
    monkeypatch.setitem(globals(), "DRAG", 0.5)
    copy, after = pickle.loads(cloudpickle.dumps(before)), make()
    networks = networks_for(before, 1)
    errors = [problem.evaluate(networks)[0] for problem in (before, copy, after)]
    assert errors == pytest.approx(-np.pi * np.array([0.9, 0.9, 0.5]))
    assert before.identity() == copy.identity() != after.identity()


def test_another_process_finds_the_same_identity_without_gymnasium():
    program = (
        "import sys; from benchmarks.search.control_tasks import TASKS; "
        "print(TASKS['Pendulum'].simulator.identity(), 'gymnasium' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed == f"{TASKS['Pendulum'].simulator.identity()} False\n"


@pytest.mark.usefixtures("registries")
def test_a_users_function_runs_or_is_refused_by_name():
    nd.register_output(lambda a, shape: np.sin(a) * np.abs(shape), name="wave")
    nd.register_output(lambda a, shape: a * (1.0 if shape > 0 else 2.0), name="forked")
    networks = networks_for(WALK.simulator, 4)
    networks.genes.output[:] = OUTPUTS.number("wave")
    assert_plays_as_python(WALK, networks)
    networks.genes.output[3, 3] += 1
    with pytest.raises(ValueError, match="output 'forked' cannot run in a Simulator"):
        WALK.simulator.evaluate(networks)


def test_a_search_gives_one_result_on_any_number_of_threads():
    problem = WALK.simulator
    one, two = (nd.evolve(problem, target_error=3, n_jobs=n, random_state=0) for n in (1, 2))
    assert problem.evaluate(one.best, 100)[0] < problem.target_error == 3
    assert np.array_equal(one.best.to_vector(), two.best.to_vector())


@pytest.mark.parametrize("task", [BOAT, TASKS["Pendulum"]])
def test_a_policy_is_saved_and_exported(task, tmp_path):
    policy = task.simulator.policy(networks_for(task.simulator, 1, recurrent=True)[0])
    nd.save(policy, tmp_path / "policy.json")
    loaded = nd.load(tmp_path / "policy.json")
    assert np.array_equal(loaded([0.1, 0.2, 0.3]), policy([0.1, 0.2, 0.3]))
    assert nd.to_c(loaded) == nd.to_c(policy)
    assert nd.to_text(loaded) == nd.to_text(policy)
