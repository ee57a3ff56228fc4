"""Balance a pole without seeing any velocity, which takes memory, and export the policy as C."""

from pathlib import Path

import gymnasium as gym

import neurodiverse as nd


def blind_cartpole() -> gym.Env:
    """Return CartPole, showing only the cart's position and the pole's angle."""
    env = gym.make("CartPole-v1", max_episode_steps=200)
    box = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda observation: observation[::2], box)


problem = nd.Control(blind_cartpole)
result = nd.evolve(problem, recurrent=True, target_error=-190, random_state=0)
print(f"Mean reward on new episodes: {-problem.evaluate(result.best, n_samples=50)[0]:.0f} of 200")

policy = problem.policy(result.best)
print(nd.to_text(policy))
Path("policy.c").write_text(nd.to_c(policy))
