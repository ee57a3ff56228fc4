"""Problems: the things that score a population."""

from neurodiverse.problems.problem import (
    WORST,
    BlackBox,
    Problem,
    Scorer,
    check_problem,
    draw_seeds,
    finite_errors,
    is_sampled,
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
