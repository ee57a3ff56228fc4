"""Folds of writers, and pairs of trajectories within them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.verification.trajectories import Floats, Integers, Trajectories

FORGERIES = ("random", "skilled")
N_FOLDS = 5
_VALIDATION_SHARE = 0.175  # 7 writers of 40


class Fold(NamedTuple):
    """Three sets of trajectories that share no writer."""

    training: Trajectories
    validation: Trajectories
    test: Trajectories


class Pairs(NamedTuple):
    """Positions of a genuine and a questioned trajectory; each array has shape (n_pairs,)."""

    reference: Integers
    questioned: Integers
    is_match: NDArray[np.bool_]

    def batches(self, size: int) -> Iterator[Pairs]:
        """Yield the pairs, so many at a time."""
        for start in range(0, len(self.is_match), size):
            yield Pairs._make(field[start : start + size] for field in self)


class Verifier(NamedTuple):
    """A trained model: it gives each pair a score, which is higher for a likelier match."""

    score: Callable[[Trajectories, Pairs], Floats]
    n_parameters: int


Trainer = Callable[[Trajectories, Trajectories, np.random.Generator], Verifier]
"""Makes a verifier from the training and the validation writers."""


def writer_folds(trajectories: Trajectories, rng: np.random.Generator) -> list[Fold]:
    """Return five folds, in which each writer is tested once."""
    writers = rng.permutation(np.unique(trajectories.writer))
    if len(writers) < 2 * N_FOLDS:
        raise ValueError(f"The folds need {2 * N_FOLDS} writers, but there are {len(writers)}.")
    for writer in writers:
        is_genuine = trajectories.of(writer).is_genuine
        if is_genuine.sum() < 2 or is_genuine.all():
            raise ValueError(
                f"Writer U{writer} needs two genuine files (S1 to S20) and a forgery (from S21)."
            )
    n_validation = max(2, round(_VALIDATION_SHARE * len(writers)))
    folds = []
    for tested in np.array_split(np.arange(len(writers)), N_FOLDS):
        from_test_on = np.roll(writers, -tested[0])
        test, validation, training = np.split(from_test_on, np.cumsum([len(tested), n_validation]))
        folds.append(Fold(*map(trajectories.of, (training, validation, test))))
    return folds


def draw_pairs(
    trajectories: Trajectories, rng: np.random.Generator, forgeries: Sequence[str] = FORGERIES
) -> Pairs:
    """Return every matching pair and as many others, drawn anew, in random order.

    Parameters
    ----------
    trajectories : Trajectories
    rng : Generator
    forgeries : sequence of {"random", "skilled"}
        The kinds that share the non-matching pairs equally. A random forgery is another writer's
        genuine trajectory, and a skilled one imitates the reference's writer.
    """
    writer, is_genuine = trajectories.writer, trajectories.is_genuine
    is_same = writer[:, None] == writer
    candidates = {"random": ~is_same & is_genuine, "skilled": is_same & ~is_genuine}

    matching = np.argwhere(np.triu(is_genuine[:, None] & is_same & is_genuine, 1))
    drawn = [rng.permuted(matching, axis=1)]
    for kind, share in zip(forgeries, np.array_split(matching, len(forgeries)), strict=True):
        possible = np.argwhere(is_genuine[:, None] & candidates[kind])
        drawn.append(rng.choice(possible, len(share), replace=len(share) > len(possible)))
    order = rng.permutation(2 * len(matching))
    reference, questioned = np.concatenate(drawn)[order].T
    return Pairs(reference, questioned, order < len(matching))
