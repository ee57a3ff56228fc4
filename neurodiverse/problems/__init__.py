"""Problems: the things that score a population."""

from neurodiverse.problems.problem import (
    WORST,
    Problem,
    Scorer,
    check_problem,
    finite_errors,
    threaded,
)
from neurodiverse.problems.supervised import Supervised

__all__ = ["WORST", "Problem", "Scorer", "Supervised", "check_problem", "finite_errors", "threaded"]
