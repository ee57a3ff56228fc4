"""The source's three learners, which read the joined pair, as one kind of JAX network."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax  # type: ignore[import-untyped]
from tqdm import tqdm

from benchmarks.verification.features import standardise
from benchmarks.verification.pairs import Pairs, Verifier, draw_pairs
from benchmarks.verification.trajectories import CHANNELS, N_POINTS, Floats, Trajectories, X, Y

Layer = tuple[jax.Array, jax.Array]  # weights and biases

_KERNEL, _POOL = 10, 2
_BATCH = 64
_N_CHECKS = 10  # of the validation loss
_CHECKED_PAIRS = 1024
_OFFSET = 0.5  # of the augmentation, in standard deviations
_MIRRORED = np.isin(CHANNELS, ["x", "y", "azimuth", "altitude"])
_DECAY = 0.05


class Design(NamedTuple):
    """A network's layers, and how it is trained."""

    maps: tuple[int, ...]  # of each convolutional layer
    hidden: tuple[int, ...]  # units of each dense layer before the two outputs
    steps: int
    rate: float


LOGISTIC = Design(maps=(), hidden=(), steps=1000, rate=1e-4)
PERCEPTRON = Design(maps=(), hidden=(200,), steps=2000, rate=1e-3)
CONVOLUTIONAL = Design(maps=(20, 40, 60), hidden=(1000,), steps=3000, rate=1e-3)


def initial_layers(design: Design, rng: np.random.Generator) -> list[Layer]:
    """Return layers with Glorot's uniform weights, but zeros in the last, as in the source."""
    shapes: list[tuple[int, ...]] = []
    length, depth = 2 * N_POINTS, len(CHANNELS)
    for maps in design.maps:
        shapes.append((_KERNEL, depth, maps))
        length, depth = (length - _KERNEL + 1) // _POOL, maps
    shapes += zip((length * depth, *design.hidden), (*design.hidden, 2), strict=True)
    keys = jax.random.split(jax.random.key(rng.integers(2**31)), len(shapes) - 1)
    weights = [
        *map(jax.nn.initializers.glorot_uniform(), keys, shapes[:-1], strict=True),
        jnp.zeros(shapes[-1]),
    ]
    return [(weight, jnp.zeros(weight.shape[-1])) for weight in weights]


@jax.jit
def logits(layers: list[Layer], signal: jax.Array) -> jax.Array:
    """Map joined pairs of shape (n_pairs, 600, 7) to logits of shape (n_pairs, 2)."""
    for weight, bias in layers[:-1]:
        if weight.ndim == 3:
            maps = jax.lax.conv_general_dilated(
                signal, weight, (1,), "VALID", dimension_numbers=("NWC", "WIO", "NWC")
            )
            length = maps.shape[1] // _POOL
            pools = maps[:, : length * _POOL].reshape(len(maps), length, _POOL, -1)
            signal = jnp.tanh(pools.max(axis=2) + bias)
        else:
            signal = jnp.tanh(signal.reshape(len(signal), -1) @ weight + bias)
    weight, bias = layers[-1]
    return signal.reshape(len(signal), -1) @ weight + bias


def train_network(
    design: Design, training: Trajectories, validation: Trajectories, rng: np.random.Generator
) -> Verifier:
    """Train with AdamW, and keep the layers that had the lowest loss on the validation writers."""
    sized = _unit_size(training.points)
    centre, spread = sized.mean(axis=(0, 2)), sized.std(axis=(0, 2)).clip(1e-6)

    def join(trajectories: Trajectories, pairs: Pairs) -> Floats:
        halves = [_unit_size(trajectories.points[half]) for half in pairs[:2]]
        return np.asarray((np.concatenate(halves, axis=2).swapaxes(1, 2) - centre) / spread)

    def score(layers: list[Layer], trajectories: Trajectories, pairs: Pairs) -> Floats:
        outputs = [logits(layers, join(trajectories, batch)) for batch in pairs.batches(_BATCH)]
        return np.diff(np.concatenate(outputs).astype(float))[:, 0]

    layers = initial_layers(design, rng)
    state = _optimiser(design).init(layers)
    checked = next(draw_pairs(validation, rng).batches(_CHECKED_PAIRS))
    best, lowest = layers, np.inf
    batches = training_batches(training, rng)
    for step in tqdm(range(1, design.steps + 1), unit="step", leave=False, disable=None):
        batch = next(batches)
        signal = _augment(join(training, batch), rng)
        layers, state = _step(design, layers, state, signal, batch.is_match)
        if step * _N_CHECKS % design.steps < _N_CHECKS:
            scores = score(layers, validation, checked)
            loss = optax.sigmoid_binary_cross_entropy(jnp.array(scores), checked.is_match).mean()
            if loss < lowest:
                best, lowest = layers, loss
    return Verifier(partial(score, best), sum(array.size for array in jax.tree.leaves(best)))


def training_batches(training: Trajectories, rng: np.random.Generator) -> Iterator[Pairs]:
    """Yield batches for ever; each round has new non-matching pairs."""
    while True:
        yield from draw_pairs(training, rng).batches(_BATCH)


def _unit_size(points: Floats) -> Floats:
    """Standardise each trajectory's x and y, as for Easy Compare."""
    sized = points.copy()
    sized[:, [X, Y]] = standardise(points[:, [X, Y]])
    return sized


def _augment(signal: Floats, rng: np.random.Generator) -> Floats:
    """Mirror and shift channels in both halves alike, so that writers cannot be memorised."""
    shape = (len(signal), 1, len(CHANNELS))
    signs = np.where(_MIRRORED, rng.choice([-1.0, 1.0], shape), 1)
    return signal * signs + rng.normal(0, _OFFSET, shape)


def _optimiser(design: Design) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0, design.rate, design.steps // 10, design.steps)
    return optax.adamw(schedule, weight_decay=_DECAY)


@partial(jax.jit, static_argnames="design", donate_argnames="state")
def _step(
    design: Design,
    layers: list[Layer],
    state: optax.OptState,
    signal: jax.Array,
    is_match: jax.Array,
) -> tuple[list[Layer], optax.OptState]:
    def loss(layers: list[Layer]) -> jax.Array:
        outputs, labels = logits(layers, signal), is_match.astype(int)
        return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(outputs, labels))

    updates, state = _optimiser(design).update(jax.grad(loss)(layers), state, layers)
    return optax.apply_updates(layers, updates), state
