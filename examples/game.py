"""A game that owns the loop: a whole flock flies through the same pipes at once."""

import numpy as np

import neurodiverse as nd

FRAMES, FRAMES_PER_PIPE, HALF_GAP = 400, 20, 0.2


def fly(flock: nd.Population, rng: np.random.Generator) -> np.ndarray:
    """Return the number of frames that each bird survives."""
    n = len(flock)
    height, speed, frames = np.zeros((3, n))
    is_alive = np.ones(n, bool)
    for frame in range(FRAMES):
        progress = frame % FRAMES_PER_PIPE
        if progress == 0:
            gap = rng.uniform(-0.6, 0.6)
        seen = np.column_stack([height - gap, 10 * speed, np.full(n, progress / FRAMES_PER_PIPE)])
        flaps = flock.step(seen)[:, 0] > 0
        speed = np.where(flaps, 0.06, speed - 0.012)
        height += speed
        is_alive &= np.abs(height) < 1.2
        if progress == FRAMES_PER_PIPE - 1:
            is_alive &= np.abs(height - gap) < HALF_GAP
        frames += is_alive
    return frames


rng = np.random.default_rng(0)
# The pipes differ at each launch, so a score holds only within its own generation.
search = nd.Search(n_inputs=3, n_outputs=1, relative=True, random_state=0)
for _ in range(30):
    flock = search.ask()
    search.tell(-fly(flock, rng))

champion = nd.Population([search.result.best])
survived = np.mean([fly(champion, rng) for _ in range(20)])
print(f"On new pipes the best bird survives {survived:.0f} of {FRAMES} frames.")
