"""A few numbers that tell how two trajectories differ."""

import numpy as np
from dtaidistance import dtw_ndim  # type: ignore[import-untyped]
from scipy.ndimage import gaussian_filter1d

from benchmarks.verification.pairs import Pairs
from benchmarks.verification.trajectories import (
    ALTITUDE,
    AZIMUTH,
    PRESSURE,
    TIME,
    Floats,
    Trajectories,
    X,
    Y,
)

_SMOOTHING = 1.5  # in points
_WINDOW = 75  # the furthest that warping may shift a point
_STEP_PENALTY = 2.0  # for holding one trajectory still while the other moves on
_N_ALIGNED = 8  # the first courses, which steer the warping; the others are too noisy
_USUAL_CHANGE = 0.15  # of a total's logarithm; greater changes are compressed
_FLOOR = 0.01  # keeps logarithms and quotients finite


def standardise(series: Floats) -> Floats:
    """Give each series along the last axis a mean of 0 and, unless constant, a spread of 1."""
    centred = series - series.mean(axis=-1, keepdims=True)
    return np.asarray(centred / centred.std(axis=-1, keepdims=True).clip(1e-6))


def pair_features(trajectories: Trajectories, pairs: Pairs) -> Floats:
    """Describe each pair from its two trajectories alone; the shape is (n_pairs, 31)."""
    courses, totals = _courses(trajectories), _totals(trajectories)
    distances = [
        _warped_distances(courses[reference], courses[questioned])
        for reference, questioned in zip(pairs.reference, pairs.questioned, strict=True)
    ]
    # The sign counts too: a forger tends to be slower than the writer.
    differences = np.arcsinh((totals[pairs.questioned] - totals[pairs.reference]) / _USUAL_CHANGE)
    grip = trajectories.points[:, [AZIMUTH, ALTITUDE]].mean(axis=2)
    regrip = np.log1p(np.abs(grip[pairs.questioned] - grip[pairs.reference]))
    # How much a distance means depends on the reference's duration and stroke count.
    complexity = totals[pairs.reference, :2]
    return np.hstack(
        [np.log(np.add(distances, _FLOOR)), differences, np.abs(differences), regrip, complexity]
    )


def _slope(series: Floats) -> Floats:
    return np.asarray(gaussian_filter1d(series, _SMOOTHING, order=1, mode="nearest"))


def _courses(trajectories: Trajectories) -> Floats:
    """Return the standardised channels and some derived ones, of shape (n, 300, 16)."""
    points = trajectories.points
    position, pressure = points[:, [X, Y]], points[:, [PRESSURE]]
    step = _slope(position)
    length = np.linalg.norm(step, axis=1, keepdims=True)
    # The root keeps the pen's jumps between strokes from drowning the writing.
    heading, speed = step / (length + _FLOOR), np.sqrt(length)
    velocity = heading * speed
    aligned = np.hstack([position, velocity, speed, heading, pressure])
    changes = _slope(np.hstack([velocity, heading, pressure]))
    courses = np.hstack([aligned, changes, points[:, [AZIMUTH, ALTITUDE, TIME]]])
    return np.ascontiguousarray(standardise(courses).swapaxes(1, 2))


def _warped_distances(first: Floats, second: Floats) -> Floats:
    """Align the courses at once; return each one's mean distance, and the amount of warping."""
    steering = (course[:, :_N_ALIGNED].copy() for course in (first, second))
    path = dtw_ndim.warping_path(*steering, window=_WINDOW, penalty=_STEP_PENALTY, use_c=True)
    along_first, along_second = np.transpose(path)
    distances = np.abs(first[along_first] - second[along_second]).mean(axis=0)
    return np.append(distances, len(path) / len(first) - 1)


def _totals(trajectories: Trajectories) -> Floats:
    """Return the logs of stroke count, duration, width, height and mean pressure."""
    extents = np.ptp(trajectories.points[:, [TIME, X, Y]], axis=2)
    pressure = trajectories.points[:, PRESSURE].mean(axis=1).clip(0)
    return np.log1p(np.column_stack([trajectories.n_strokes, extents, pressure]))
