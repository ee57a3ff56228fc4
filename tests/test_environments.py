"""Vector environments, pools and discrete spaces, against plain loops over single environments."""

import gc
import json
import pickle
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

import neurodiverse as nd
from tests import oracle
from tests.exported import assert_agrees, run_c, run_latex, run_onnx, run_sympy, run_text
from tests.plotted import texts
from tests.test_control import SMALL, Cart, Countdown, play, some_networks
from tests.test_loading import write_resealed

short_cartpole = partial(gym.make, "CartPole-v1", max_episode_steps=25)


def assert_plays_as_a_loop(problem, env, networks, seeds):
    expected = [[play(env, problem.policy(one), seed) for seed in seeds] for one in networks]
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(-problem.play(networks, seeds).errors, expected, rtol=1e-12)
    return expected


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("kind", "size"), [(SyncVectorEnv, 7), (AsyncVectorEnv, 2)])
def test_a_vector_environment_plays_as_plain_ones_do(kind, size, mode, rng):
    with closing(kind([short_cartpole] * size, autoreset_mode=mode, copy=False)) as vector:
        problem = nd.Control(vector)
        for n_networks, n_seeds in [(9, 1), (3, 2), (2, 9)]:
            networks, seeds = some_networks(problem, n_networks, rng, True), range(n_seeds)
            expected = assert_plays_as_a_loop(problem, short_cartpole(), networks, seeds)
            assert problem.play(networks, seeds).steps.tolist() == np.sum(expected, 1).tolist()


def test_an_episode_that_has_ended_is_not_stepped_without_autoreset(rng):
    vector = SyncVectorEnv([Countdown] * 5, autoreset_mode=AutoresetMode.DISABLED)
    SyncVectorEnv([Countdown])  # some versions write its mode into the metadata of both
    problem, env = nd.Control(vector, max_steps=7), gym.wrappers.TimeLimit(Countdown(), 7)
    assert_plays_as_a_loop(problem, env, some_networks(problem, 23, rng), [0])


def test_actions_are_calibrated_in_a_vector_environment(rng):
    make = partial(Cart, -1e6, 1e6, unit=[1, 1e6])
    problem = nd.Control(lambda: SyncVectorEnv([make] * 5), max_steps=4)
    plain = nd.Control(make, max_steps=4)
    assert (problem.identity(), problem.n_setup_steps) == (plain.identity(), plain.n_setup_steps)
    networks = some_networks(problem, 3, rng)
    assert_plays_as_a_loop(problem, gym.wrappers.TimeLimit(make(), 4), networks, [1, 2])


@pytest.mark.parametrize("is_own", [False, True])
def test_a_native_vector_environment_starts_all_episodes_from_one_seed(is_own, rng):
    problem = nd.Control(CartPoleVectorEnv(10) if is_own else "CartPole-v1", max_steps=30)
    networks, vector = some_networks(problem, 6, rng), CartPoleVectorEnv(10 if is_own else 6)
    expected = []
    for row, network in enumerate(networks):
        policy, seen, total, is_over = problem.policy(network), vector.reset(seed=3)[0], 0, False
        while not is_over and total < 30:
            seen, _, terminated, *_ = vector.step(np.full(len(seen), policy(seen[row])))
            total, is_over = total + 1, terminated[row]
        expected.append([-total])
    for _ in range(2):
        assert problem.play(networks, [3]).errors.tolist() == expected


@pytest.mark.parametrize("remembers", [False, True])
def test_the_native_vector_environment_of_an_id_is_reused_if_it_can_be(remembers, rng):
    def make_vector(num_envs, max_episode_steps):
        sizes.append(num_envs)
        vector = CartPoleVectorEnv(num_envs, max_episode_steps)
        return gym.wrappers.vector.NormalizeReward(vector) if remembers else vector

    name, sizes = f"Remembers{remembers}-v0", []
    entry_point = gym.spec("CartPole-v1").entry_point
    gym.register(name, entry_point, max_episode_steps=20, vector_entry_point=make_vector)
    problem = nd.Control(name)
    networks = some_networks(problem, 5, rng)
    np.testing.assert_equal(problem.play(networks, [0]), problem.play(networks, [0]))
    assert sizes.count(5) == 1 + remembers


def test_only_a_vector_environment_that_control_made_is_closed():
    own, made = SyncVectorEnv([short_cartpole]), SyncVectorEnv([short_cartpole])
    nd.Control(own), nd.Control(lambda: made)
    gc.collect()
    assert (own.closed, made.closed) == (False, True)


def test_a_vector_environment_with_memory_draws_a_warning():
    with pytest.warns(UserWarning, match="remembers earlier episodes"):
        nd.Control(gym.wrappers.vector.NormalizeObservation(CartPoleVectorEnv(4)))


@pytest.mark.parametrize("mode", ["sync", "async", "vector_entry_point"])
def test_a_vector_environment_has_the_target_of_its_registered_task(mode):
    make = partial(gym.make_vec, "CartPole-v1", 1, mode)
    assert pickle.loads(pickle.dumps(nd.Control(make))).target_error == -475
    assert nd.Control(partial(make, max_episode_steps=600)).target_error is None
    assert nd.Control(lambda: gym.wrappers.vector.ClipReward(make(), 0, 0.5)).target_error is None


class Pool(VectorEnv):
    """Has the interface of envpool, but answers in reverse, and logs how episodes were seeded."""

    is_async = False

    def __init__(self, size):
        self.envs, self.seeds, self.n_steps = [short_cartpole() for _ in range(size)], [], 0
        self.config = {"max_episode_steps": 25, "max_num_players": 1}
        self.observation_space = self.envs[0].observation_space
        self.action_space = self.envs[0].action_space

    @property
    def all_env_ids(self):
        return np.arange(len(self.envs))

    def reset(self, env_id):
        self.seeds += (seeds := list(range(len(self.seeds), len(self.seeds) + len(env_id))))
        seen = [self.envs[i].reset(seed=seed)[0] for i, seed in zip(env_id, seeds, strict=True)]
        return np.array(seen)[::-1], {"env_id": env_id[::-1]}

    def step(self, action, env_id):
        self.n_steps += len(env_id)
        outcomes = [self.envs[i].step(one)[:4] for i, one in zip(env_id, action, strict=True)]
        return *map(np.array, zip(*outcomes[::-1], strict=True)), {"env_id": env_id[::-1]}


@pytest.mark.parametrize("size", [4, 30])
def test_a_pool_steps_only_live_episodes(size, rng):
    problem = nd.Control(pool := Pool(size))
    networks = some_networks(problem, 10, rng)
    samples = problem.play(networks, [0])
    policies = zip(map(problem.policy, networks), pool.seeds[-10:], strict=True)
    expected = [play(short_cartpole(), policy, seed) for policy, seed in policies]
    assert len(set(expected)) > 2
    assert (-samples.errors[:, 0]).tolist() == samples.steps.tolist() == expected
    assert pool.n_steps == problem.n_setup_steps + sum(expected)


def test_a_pool_from_a_function_goes_on_to_new_episodes(rng):
    problem = nd.Control(partial(Pool, 8))
    networks = some_networks(problem, 8, rng)
    assert not np.array_equal(*(problem.play(networks, [0]).moments for _ in range(2)))


def test_an_asynchronous_pool_is_refused():
    pool = Pool(2)
    pool.is_async = True
    with pytest.raises(ValueError, match="without batch_size"):
        nd.Control(pool)


class Quiz(gym.Env):
    """Shows random observations, and pays an amount that depends on every part of the action."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        reward = np.ravel(action) @ np.sqrt(np.arange(np.size(action)) + self.time)
        return self.observation_space.sample(), reward, self.time == 5, False, {}


SPACES = {
    "discrete": (spaces.Discrete(5, start=-2), spaces.Discrete(3)),
    "tuple": (
        spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(2)]),
        spaces.MultiDiscrete([3, 2, 4], np.int32, start=[-1, 5, 0]),
    ),
    "grid": (spaces.MultiDiscrete([[2, 3], [1, 2]]), spaces.MultiBinary([2, 2])),
    "binary": (spaces.MultiBinary(3), spaces.MultiDiscrete([3])),
    "amounts": (spaces.Discrete(4), spaces.Box(-2, 2, (2,))),
}


def quiz(name):
    return Quiz(*pickle.loads(pickle.dumps(SPACES[name])))


@pytest.mark.parametrize("name", SPACES)
def test_discrete_spaces_play_as_a_loop_does(name, rng):
    make = partial(quiz, name)
    for problem in (nd.Control(make), nd.Control(SyncVectorEnv([make] * 4))):
        assert_plays_as_a_loop(problem, make(), some_networks(problem, 5, rng, True), [1, 2])


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_the_toy_tasks_play_as_a_loop_does(name, rng):
    problem = nd.Control(name)
    assert_plays_as_a_loop(problem, gym.make(name), some_networks(problem, 30, rng), range(10))


def test_inputs_are_one_hot_and_each_part_of_an_action_has_its_own_outputs(rng):
    problem, space = nd.Control(partial(quiz, "tuple")), SPACES["tuple"][0]
    for network in some_networks(problem, 10, rng):
        for observation in [(1, 0), (2, 1), (3, 0)]:
            y = oracle.predict(network.genes, 0, spaces.flatten(space, observation)[None])[0]
            expected = np.int32([y[:3].argmax() - 1, 5 + (y[3] > 0), y[4:].argmax()])
            action = problem.policy(network)(observation)
            np.testing.assert_array_equal(action, expected, strict=True)


@pytest.fixture(params=SPACES)
def quizzed(request, rng):
    """A problem, a policy that takes several actions in it, and some observations."""
    problem, space = nd.Control(partial(quiz, request.param)), SPACES[request.param][0]
    space.seed(0)
    seen = [space.sample() for _ in range(30)]
    policies = map(problem.policy, some_networks(problem, 20, rng))
    return problem, max(policies, key=lambda one: len({str(one(x)) for x in seen})), seen


def test_a_discrete_policy_is_kept_and_continued(quizzed, tmp_path):
    problem, policy, seen = quizzed
    nd.save(policy, tmp_path / "policy.json")
    loaded = nd.load(tmp_path / "policy.json")
    started = problem.policy(nd.evolve(problem, **SMALL, start=loaded).best)
    assert problem.evaluate(started.network) <= problem.evaluate(policy.network)
    assert b"agents" not in pickle.dumps(policy)  # it holds the file, and not our classes
    for twin in (loaded, pickle.loads(pickle.dumps(policy))):
        np.testing.assert_array_equal([*map(twin, seen)], [*map(policy, seen)], strict=True)


def test_the_exports_of_a_discrete_policy_take_the_same_actions(quizzed):
    _, policy, seen = quizzed
    X, expected = np.array(seen, float).reshape(30, -1), np.array([*map(policy, seen)])
    assert len(np.unique(expected, axis=0)) > 1
    for run in (run_c, run_onnx, run_text, run_latex, run_sympy):
        assert_agrees(run, policy, X, expected)


def test_a_plot_names_the_values_of_observations_and_actions(rng):
    problem = nd.Control(partial(quiz, "tuple"))
    network = some_networks(problem, 1, rng)[0]
    network.genes.linked[0, -8:, :5], network.genes.weight[:] = True, 1
    names = set(texts(nd.plot_network(problem.policy(network))))
    assert {"x0 = 1", "x0 = 3", "x1 = 0", "action0 = -1", "action1 = 6 if positive"} <= names
    assert "[x0 = 3]" in nd.to_text(problem.policy(network))


def test_a_policy_of_other_categories_cannot_be_the_start(rng):
    first, second = (
        nd.Control(partial(Quiz, spaces.MultiDiscrete(n), spaces.Discrete(2)))
        for n in ([2, 3], [3, 2])
    )
    with pytest.raises(ValueError, match="other kinds"):
        nd.evolve(second, **SMALL, start=first.policy(some_networks(first, 1, rng)[0]))


@pytest.mark.parametrize("observation", [-3, 3, 0.5, np.nan, [0], np.eye(5)[0]])
def test_a_policy_refuses_a_value_outside_its_space(observation, rng):
    problem = nd.Control(partial(quiz, "discrete"))
    with pytest.raises(ValueError, match="whole numbers from -2 to 2"):
        problem.policy(some_networks(problem, 1, rng)[0])(observation)


def test_an_environment_that_leaves_its_discrete_space_is_an_error(rng):
    problem = nd.Control(lambda: Countdown(spaces.Discrete(150)))
    networks = some_networks(problem, 1, rng)
    networks.genes.linked[:], networks.genes.bias[:] = False, -1
    with pytest.raises(ValueError, match=r"\[150.0\], outside its space"):
        problem.evaluate(networks)


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("actions", {"n": [3, 3, 4]}, "the policy needs"),
        ("actions", {"dtype": "uint8"}, "dtype uint8"),
        ("categories", {"n": [3, 3]}, "each of their values"),
        ("categories", {"start": [0]}, "does not have the shape"),
    ],
)
def test_the_choices_in_a_file_are_checked(part, change, message, rng, tmp_path):
    problem, path = nd.Control(partial(quiz, "tuple")), tmp_path / "policy.json"
    nd.save(problem.policy(some_networks(problem, 1, rng)[0]), path)
    document = json.loads(path.read_bytes())
    (document["body"] | document["body"]["observations"])[part].update(change)
    write_resealed(path, document)
    with pytest.raises(ValueError, match=message):
        nd.load(path)
