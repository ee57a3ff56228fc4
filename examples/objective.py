"""Trade the accuracy of a thermostat against the energy that it uses, in changing weather."""

import numpy as np

import neurodiverse as nd


def discomfort_and_energy(network: nd.Network, seed: int) -> tuple[float, float]:
    """Heat a room through one day's weather. Temperatures are relative to the wanted one."""
    room, discomfort, energy = 0.0, 0.0, 0.0
    for outside in np.random.default_rng(seed).normal(-1, 0.5, size=24).tolist():
        heat = min(max(float(network.step([room, outside])[0]), 0), 1)
        room += 0.3 * (outside - room) + 0.6 * heat
        discomfort, energy = discomfort + abs(room), energy + heat
    return discomfort, energy


problem = nd.Objective(discomfort_and_energy, n_inputs=2, n_outputs=1)
result = nd.evolve(problem, generations=15, population_size=30, random_state=0)
for discomfort, energy in result.front_errors[::4]:
    print(f"discomfort {discomfort:5.1f}, energy {energy:5.1f}")
