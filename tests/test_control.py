import pickle
import random
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import neurodiverse as nd
from neurodiverse.network import Scaling
from neurodiverse.problems import WORST
from tests import oracle
from tests.networks import same_genes

SMALL = {"generations": 2, "population_size": 12, "random_state": 0}


class Countdown(gym.Env):
    """Pays 1 a step. The action 6 ends an episode, and stepping on is an error."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = actions or spaces.Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.is_over = 0, False
        return self.observe(), {}

    def observe(self):
        return np.full(self.observation_space.shape, self.time, np.float32)

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.is_over
        self.time += 1
        self.is_over = bool(np.all(action == 6))
        return self.observe(), 1.0, self.is_over, False, {}


def play(env, policy, seed):
    policy.reset()
    observation, total, is_over = env.reset(seed=seed)[0], 0.0, False
    while not is_over:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, is_over = total + reward, terminated or truncated
    return total


def some_networks(problem, n, rng, recurrent=False):
    space = nd.SearchSpace(problem.n_inputs, problem.n_outputs, recurrent=recurrent, reflexes=True)
    return nd.random_population(n, space, rng)


def test_cartpole_is_solved():
    problem = nd.Control("CartPole-v1")
    result = nd.evolve(problem, target_error=-475, random_state=0)
    policy, env = problem.policy(result.best), gym.make("CartPole-v1")
    assert result.generation < 20
    assert np.mean([play(env, policy, seed) for seed in range(30)]) >= 475


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1"])
def test_playing_in_step_equals_playing_one_by_one(name, recurrent, rng):
    def make():
        return gym.make(name, max_episode_steps=30)

    problem, env = nd.Control(make), make()
    networks = some_networks(problem, 25, rng, recurrent)
    expected = [[play(env, problem.policy(one), seed) for seed in (3, 4, 5)] for one in networks]
    np.testing.assert_allclose(-problem.play(networks, [3, 4, 5]).errors, expected, rtol=1e-12)


def test_steps_and_moments_are_those_of_a_plain_loop(rng):
    problem, env = (
        nd.Control(lambda: gym.make("CartPole-v1"), max_steps=15),
        gym.make("CartPole-v1"),
    )
    networks, seeds = some_networks(problem, 6, rng), range(20)
    samples = problem.play(networks, seeds)
    for network, steps, moments in zip(networks, samples.steps, samples.moments, strict=True):
        policy, seen = problem.policy(network), []
        for seed in seeds:
            observation = env.reset(seed=seed)[0]
            for _ in range(15):
                seen.append((observation - policy.observations.centre) / policy.observations.scale)
                observation, _, terminated, *_ = env.step(policy(observation))
                if terminated:
                    break
        assert steps == len(seen)
        np.testing.assert_allclose(moments, [np.sum(seen, 0), np.square(seen).sum(0)])
    native = nd.Control("CartPole-v1").play(networks, seeds)
    np.testing.assert_array_equal(native.steps, -native.errors.sum(axis=1))


@pytest.mark.parametrize(
    ("env", "max_steps", "expected"),
    [
        ("CartPole-v1", None, -475),
        ("CartPole-v1", 500, -475),
        ("CartPole-v1", 600, None),
        ("Pendulum-v1", None, None),
        (Countdown, None, None),
        (lambda: gym.wrappers.FlattenObservation(gym.make("CartPole-v1")), None, -475),
        (lambda: gym.make("CartPole-v1", max_episode_steps=600), None, None),
        (lambda: gym.wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5), None, None),
    ],
)
def test_the_target_is_the_threshold_of_the_registered_task(env, max_steps, expected):
    assert nd.Control(env, max_steps=max_steps).target_error == expected


def test_the_steps_of_construction_are_counted():
    class Counted(Cart):
        def step(self, action):
            actions.append(action)
            return super().step(action)

    actions = []
    assert nd.Control(lambda: Counted(-1e3, 1e3), max_steps=5).n_setup_steps == len(actions) > 1500


@pytest.mark.parametrize("mode", AutoresetMode)
def test_only_the_first_episode_counts_in_a_vector_environment(mode, rng):
    def make_vector(num_envs, max_episode_steps):
        makers = [lambda: gym.wrappers.TimeLimit(Countdown(), max_episode_steps)] * num_envs
        return SyncVectorEnv(makers, autoreset_mode=mode)

    name = f"Countdown{mode.value}-v0"
    gym.register(name, Countdown, max_episode_steps=7, vector_entry_point=make_vector)
    problem = nd.Control(name)
    networks = some_networks(problem, 40, rng)
    expected = [play(gym.make(name), problem.policy(one), 0) for one in networks]
    assert {1, 7} < set(expected)
    assert problem.is_batched == (mode != AutoresetMode.DISABLED)
    np.testing.assert_array_equal(-problem.evaluate(networks, 70), expected)


def test_max_steps_ends_an_endless_episode(rng):
    problem = nd.Control(Countdown, max_steps=9)
    assert problem.evaluate(some_networks(problem, 20, rng)).min() == -9


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(4, start=-1),
        spaces.Box(np.float32([[0.1, -np.inf], [2, 5]]), np.float32([[0.7, np.inf], [np.inf, 5]])),
        spaces.Box(-3, 1, (1,), np.float64),
    ],
    ids=str,
)
def test_actions_follow_the_outputs(actions, rng):
    problem = nd.Control(lambda: Countdown(spaces.Box(0, 1e4, (2, 3)), actions), max_steps=3)
    networks = some_networks(problem, 30, rng)
    assert problem.evaluate(networks).tolist() == [-3] * 30
    for network in networks:
        policy, observation = problem.policy(network), rng.uniform(0, 200, (2, 3))
        x = (observation - policy.observations.centre) / policy.observations.scale
        y, action = oracle.predict(network.genes, 0, x.reshape(1, -1))[0], policy(observation)
        assert actions.contains(action)
        if isinstance(actions, spaces.Discrete):
            assert y[action + 1] == pytest.approx(y.max(), rel=1e-4)
        elif actions.shape == (2, 2):
            expected = [np.interp(y[0], [-1, 1], [0.1, 0.7]), y[1], max(y[2], 2), 5]
            np.testing.assert_allclose(action.ravel(), expected, rtol=1e-3, atol=1e-3)
        else:
            assert action == pytest.approx(np.interp(y[0], [-1, 1], [-3, 1]), abs=1e-3)
        assert np.array_equal(pickle.loads(pickle.dumps(policy))(observation), action)


LARGEST = float(np.finfo(np.float32).max)


class Cart(gym.Env):
    """Is to be pushed to 0 on each axis. A push of 1 is the action ``zero + unit``."""

    def __init__(self, low, high, unit=1.0, zero=0.0, most=np.inf, fee=0.0, dtype=np.float32):
        self.unit, self.zero, self.most, self.fee = np.atleast_1d(unit), zero, most, fee
        self.action_space = spaces.Box(low, high, self.unit.shape, dtype)
        self.observation_space = spaces.Box(-LARGEST, LARGEST, self.unit.shape, np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, self.unit.shape)
        return self.x, {}

    def step(self, action):
        assert (self.action_space.low <= action).all()
        assert (action <= self.action_space.high).all()
        push = ((action - self.zero) / self.unit).clip(-self.most, self.most)
        self.x = self.x + 0.2 * push
        cost = self.x @ self.x + 0.01 * push @ push + self.fee * push.any()
        return self.x, -cost, False, False, {}


@pytest.mark.parametrize(
    "settings",
    [
        {"low": -1e3, "high": 1e3},
        {"low": -1e6, "high": 1e6},
        {"low": -1e20, "high": 1e20, "most": 2},
        {"low": -LARGEST, "high": LARGEST},
        {"low": -np.finfo(float).max, "high": np.finfo(float).max, "dtype": float},
        {"low": -np.inf, "high": 1e6},
        {"low": 0, "high": 1e6, "zero": 2},
        {"low": 1000, "high": np.inf, "zero": 1002},
        {"low": -1e12, "high": 1e12, "unit": 1e4},
        {"low": -1e6, "high": 1e6, "unit": 5e5, "fee": 0.01},
        {"low": 0, "high": 1e6, "unit": 2e5, "zero": 5e5},
    ],
    ids=str,
)
def test_a_task_is_learned_whatever_its_bounds(settings):
    problem = nd.Control(lambda: Cart(**settings), max_steps=10)
    best = nd.evolve(problem, generations=5, population_size=30, random_state=0).best
    assert problem.evaluate(best, 30) < 1  # standing still costs 10 / 3


def test_each_action_gets_its_own_scale_and_true_bounds_are_spanned(rng):
    problem = nd.Control(lambda: Cart(-1e6, 1e6, unit=[1, 1e6]), max_steps=10)
    actions = problem.policy(some_networks(problem, 1, rng)[0]).actions
    assert actions.scale.tolist() == [1, 1e6]


def test_a_checkpoint_of_format_1_resumes_with_the_actions_that_it_had(tmp_path):
    path = shutil.copy(Path(__file__).parent / "data" / "checkpoint-cart-format-1.json", tmp_path)
    problem = nd.Control(lambda: Cart(-100.0, 300.0), max_steps=10)
    policy = problem.policy(nd.evolve(problem, **SMALL, checkpoint=path).best)
    assert policy.actions.scale == 1
    np.testing.assert_allclose([policy([x])[0] for x in (-30, -20)], [-63.644, -89.038], rtol=1e-4)
    for generations in (3, 4):
        settings = SMALL | {"generations": generations, "checkpoint": path}
        assert nd.evolve(problem, **settings).generation == generations
    with pytest.raises(ValueError, match="another run"):
        nd.evolve(nd.Control(lambda: Cart(-1e6, 1e6), max_steps=10), **settings)


def test_a_checkpoint_of_format_1_resumes_with_the_largest_and_with_equal_bounds(tmp_path):
    path = shutil.copy(Path(__file__).parent / "data" / "checkpoint-far-format-1.json", tmp_path)
    low, high = np.float32([[2, -LARGEST, 0], [2, LARGEST, LARGEST]])
    problem = nd.Control(lambda: Cart(low, high, np.ones(3), most=2), max_steps=10)
    settings = SMALL | {"population_size": 6, "max_hidden": 1, "checkpoint": path}
    policy = problem.policy(nd.evolve(problem, **settings).best)
    released = [[2.0, 81.35383, 0.0], [2.0, -113.23048, 0.64748]]
    np.testing.assert_allclose([policy([1, -1, 0.5]), policy([-1, 1, 2])], released, atol=1e-4)
    for generations in (3, 4):
        result = nd.evolve(problem, **settings | {"generations": generations})
        assert result.generation == generations


def test_format_1_knew_an_environment_that_ignores_its_seed_by_name_alone():
    class Unseeded(Cart):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=next(seeds))

    seeds = iter(range(10**6))
    with pytest.warns(UserWarning, match="ignores the seed"):
        problem = nd.Control(lambda: Unseeded(-LARGEST, LARGEST, most=2), max_steps=10)
    assert problem.migration()[0] == "Unseeded 10 "


def test_an_entry_point_may_add_wrappers(rng):
    def make():
        doubled = gym.wrappers.TransformReward(Countdown(), lambda reward: 2 * reward)
        return gym.Wrapper(doubled)

    gym.register("Wrapped-v0", make, max_episode_steps=7)
    for max_steps, best in [(None, -14), (9, -18)]:
        problem = nd.Control("Wrapped-v0", max_steps=max_steps)
        assert problem.evaluate(some_networks(problem, 20, rng)).min() == best


@pytest.mark.parametrize(
    "observation", [0.0, [0.0], np.zeros((1, 4)), [np.nan] * 4, (np.zeros(4), {})]
)
def test_a_policy_refuses_a_bad_observation(observation, rng):
    problem = nd.Control("CartPole-v1")
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        problem.policy(some_networks(problem, 1, rng)[0])(observation)


def test_workers_and_checkpoints_do_not_change_the_result(tmp_path):
    def make():
        return nd.Control("Pendulum-v1", max_steps=10)

    settings = SMALL | {"condition": "DSI", "checkpoint": tmp_path / "run.json"}
    alone = nd.evolve(make(), **settings | {"checkpoint": None})
    nd.evolve(make(), **settings | {"generations": 1})
    shared = nd.evolve(make(), n_jobs=2, **settings)
    assert same_genes(alone.population, shared.population)
    assert alone.signature.n_evaluations == 400
    with pytest.raises(ValueError, match="another run"):
        nd.evolve(nd.Control(lambda: gym.make("Pendulum-v1", g=5.0), max_steps=10), **settings)


class Windy(Countdown):
    """Observes draws from a generator that reset does not seed, and pays in arrays."""

    def __init__(self, draw):
        super().__init__()
        self.observe = lambda: np.float32([draw()])

    def step(self, action):
        observation, reward, *others = super().step(action)
        return observation, np.array([reward]), *others


def test_environments_that_ignore_their_seed_resume(tmp_path, rng):
    first, second = (nd.Control(lambda: Windy(random.random), max_steps=3) for _ in range(2))
    assert first.identity() == second.identity()
    for generations in (1, 2):
        with pytest.warns(UserWarning, match="ignores the seed"):
            problem = nd.Control(lambda: Windy(rng.normal), max_steps=3)
        settings = SMALL | {"generations": generations, "checkpoint": tmp_path / "run.json"}
        assert nd.evolve(problem, **settings).error == -3


def test_a_wrapper_with_memory_starts_each_episode_anew(rng):
    def make():
        return gym.wrappers.NormalizeReward(gym.make("CartPole-v1", max_episode_steps=20))

    problem = nd.Control(make)
    networks = some_networks(problem, 3, rng)
    expected = [[play(make(), problem.policy(one), 1)] for one in networks]
    for _ in range(2):
        np.testing.assert_allclose(-problem.play(networks, [1]).errors, expected)


def test_an_episode_that_diverges_is_worst(rng):
    class Fragile(Countdown):
        def observe(self):
            return np.float32([self.time if self.time < 150 else np.nan])

    problem = nd.Control(Fragile)
    networks = some_networks(problem, 30, rng)
    lengths = -nd.Control(Countdown, max_steps=151).evaluate(networks, 1)
    assert {1, 151} <= set(lengths)
    expected = np.where(lengths > 150, WORST, -lengths)
    np.testing.assert_array_equal(problem.evaluate(networks, 1), expected)


def test_max_steps_replaces_a_registered_limit():
    problem = nd.Control("CartPole-v1", max_steps=600)
    assert nd.evolve(problem, generations=3, random_state=0).error < -550


SHARED = Countdown()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Countdown(spaces.Tuple([spaces.Box(0, 1)])), "FlattenObservation"),
        (lambda: Countdown(spaces.Discrete(5000)), "4,096.*once for each"),
        (lambda: Countdown(spaces.Discrete(1, start=-1)), r"observation \[0.0\], outside"),
        (lambda: Countdown(actions=spaces.MultiDiscrete([2, 1])), "Actions must be"),
        (lambda: Countdown(actions=spaces.Box(0, 3, (1,), np.int64)), "Actions must be"),
        (lambda: Countdown(spaces.Box(0, 255, (96, 96, 3))), "4,096"),
        (lambda: SHARED, "new environment"),
        (lambda: None, "must return a gymnasium.Env"),
        (SHARED, "function that makes"),
        ("CartPol-v1", "CartPol"),
    ],
)
def test_unsupported_environments(env, message):
    with pytest.raises((ValueError, TypeError, gym.error.Error), match=message):
        nd.Control(env)


def test_networks_of_different_scalings_play_together_as_they_do_apart(rng):
    problem = nd.Control(lambda: Cart(-2.0, 2.0), max_steps=5)
    plain = some_networks(problem, 1, rng)[0]
    scaled = nd.Network(plain.genes, scaling=Scaling((0.0,), (3.0,), (0.1,), (0.01,)))
    other = nd.Network(plain.genes, scaling=Scaling((1.0,), (0.5,), (0.0,), (0.02,)))
    env = gym.wrappers.TimeLimit(Cart(-2.0, 2.0), 5)
    apart = [
        [play(env, problem.policy(one), s) for s in range(5)] for one in (plain, scaled, other)
    ]
    assert len(np.unique(apart)) == 15
    together = problem.play(nd.Population([plain, scaled, other] * 9), range(5)).errors
    np.testing.assert_allclose(-together, apart * 9, rtol=1e-12)
    with pytest.raises(ValueError, match="finite numbers"):
        problem.policy(plain)(np.array(["NaT"], "M8[s]"))
