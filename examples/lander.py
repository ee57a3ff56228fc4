"""Land on the moon with the default search, and show the policy as a picture and as a formula."""

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import neurodiverse as nd

INPUTS = ["x", "y", "vx", "vy", "angle", "spin", "left_leg", "right_leg"]
ENGINES = ["none", "left", "main", "right"]


def photograph(policy: nd.Policy, seed: int) -> tuple[np.ndarray, float]:
    """Return a multiple exposure of one landing, and its total reward."""
    with gym.make("LunarLander-v3", render_mode="rgb_array") as env:
        observation, _ = env.reset(seed=seed)
        picture, rewards, is_over = env.render(), [], False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            rewards.append(reward)
            is_over = terminated or truncated
            if is_over or len(rewards) % 25 == 0:
                picture = np.maximum(picture, env.render())
    return picture, sum(rewards)


problem = nd.Control("LunarLander-v3")
result = nd.evolve(problem, random_state=0)  # it ends at the environment's threshold, 200
reward = -problem.evaluate(result.best, n_samples=100)[0]
print(f"Mean reward on new episodes: {reward:.0f}, after {result.n_steps:,} steps")

policy = problem.policy(result.best)
print(*(f"x{i} is {name}" for i, name in enumerate(INPUTS)), sep=", ")
print(nd.to_text(policy, digits=2))

layout = [[seed, "policy"] for seed in range(3)]
figure, axes = plt.subplot_mosaic(layout, figsize=(12, 7), width_ratios=[2, 5], layout="tight")
for seed in range(3):
    picture, total = photograph(policy, seed)
    axes[seed].imshow(picture)
    axes[seed].set(title=f"reward {total:.0f}", xticks=[], yticks=[])
nd.plot_network(policy, axes["policy"], input_names=INPUTS, output_names=ENGINES)
figure.savefig("lander.png")
