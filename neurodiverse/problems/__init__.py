"""Problems: the things that score a population."""

from neurodiverse.problems.blackbox import BlackBox, draw_seeds, is_sampled
from neurodiverse.problems.problem import (
    WORST,
    Problem,
    Scorer,
    check_problem,
    finite_errors,
    matched,
    scaling_of,
)
from neurodiverse.problems.supervised import Supervised
from neurodiverse.problems.workers import Sampler, sampling, threaded

__all__ = [
    "WORST",
    "BlackBox",
    "Problem",
    "Sampler",
    "Scorer",
    "Supervised",
    "check_problem",
    "draw_seeds",
    "finite_errors",
    "is_sampled",
    "matched",
    "sampling",
    "scaling_of",
    "threaded",
]
