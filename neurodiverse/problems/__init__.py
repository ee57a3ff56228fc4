"""Problems: the things that score a population."""

from neurodiverse.problems.problem import (
    WORST,
    BlackBox,
    Problem,
    Samples,
    Traits,
    as_descriptors,
    as_errors,
    check_objectives,
    check_problem,
    draw_seeds,
    finite_errors,
    matched,
    matched_descriptors,
    traits_of,
)
from neurodiverse.problems.supervised import Supervised

__all__ = [
    "WORST",
    "BlackBox",
    "Problem",
    "Samples",
    "Supervised",
    "Traits",
    "as_descriptors",
    "as_errors",
    "check_objectives",
    "check_problem",
    "draw_seeds",
    "finite_errors",
    "matched",
    "matched_descriptors",
    "traits_of",
]
