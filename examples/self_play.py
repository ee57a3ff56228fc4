"""Self-play: networks learn the subtraction game from a tournament among themselves.

Two players take turns to remove one, two or three sticks, and whoever takes the last one wins.
The winning rule, which nobody is told, is to leave a multiple of four.
"""

import numpy as np

import neurodiverse as nd

PILES = np.arange(21)
OPTIONS = np.maximum(PILES[:, None] - [1, 2, 3], 0)  # what each move leaves of each pile


def moves(players: nd.Population) -> np.ndarray:
    """Return the pile that each player leaves of each pile: the one that it values most."""
    values = players.predict(PILES[:, None])[:, :, 0]
    return OPTIONS[PILES, values[:, OPTIONS].argmax(axis=2)]


def share_of_games_lost(players: nd.Population) -> np.ndarray:
    """Let every player meet every other, from every pile, moving both first and second."""
    leaves, everyone = moves(players), np.arange(len(players))
    wins = np.zeros((len(PILES), len(players), len(players)), bool)  # pile, mover, opponent
    for pile in PILES[1:]:
        wins[pile] = ~wins[leaves[:, pile], :, everyone]
    return (1 - wins[1:].mean(axis=(0, 2)) + wins[1:].mean(axis=(0, 1))) / 2


tournament = nd.Objective(share_of_games_lost, 1, 1, vectorized=True, relative=True)
result = nd.evolve(tournament, generations=60, random_state=0)

is_winnable = PILES % 4 > 0
n_right = np.sum(moves(result.population)[0, is_winnable] % 4 == 0)
print(f"The champion finds the winning move on {n_right} of {is_winnable.sum()} piles.")
