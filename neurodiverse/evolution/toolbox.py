"""The operators that `evolve` calls, in a DEAP Toolbox."""

from typing import Any

from deap.base import Toolbox

from neurodiverse.evolution.genetic import mate, mutate
from neurodiverse.evolution.initialisation import random_population
from neurodiverse.evolution.selection import select_best, select_tournament
from neurodiverse.network import Population
from neurodiverse.problems import Problem, Supervised


def check_refinable(problem: Problem, recurrent: bool) -> None:
    """Require what `refine_weights` needs."""
    if recurrent or not hasattr(problem, "refine"):
        raise ValueError(
            "refine=True needs gradients: a Supervised problem without recurrence, or your own "
            "operator."
        )


def refine_weights(children: Population, problem: Supervised, **settings: Any) -> None:
    """Fit the children to the problem in place; see `Supervised.refine` for the settings."""
    check_refinable(problem, children.recurrent)
    problem.refine(children, **settings)


_DEFAULTS = {
    "population": random_population,
    "select": select_tournament,
    "mate": mate,
    "mutate": mutate,
    "refine": refine_weights,
    "survive": select_best,
}


def default_toolbox() -> Toolbox:
    """Return the default operators, for you to replace some and pass them to `evolve`.

    Each works on a whole population at once:

    - ``population(n, space, rng)`` returns the first generation.
    - ``select(errors, k, rng)`` returns the positions of `k` parents.
    - ``mate(population, parents, space, rng)`` returns a new population of children.
    - ``mutate(children, space, rng)`` returns them changed, and may work in place.
    - ``refine(children, problem)`` improves them in place, if ``refine=True``. With ``n_jobs``,
      threads call it on parts of the population.
    - ``survive(errors, k, rng)`` returns the positions, among children and then parents, of the
      next generation.
    - ``evaluate(population)``, if you register it, scores in the problem's stead.

    Returns
    -------
    deap.base.Toolbox

    Examples
    --------
    >>> import neurodiverse as nd
    >>> toolbox = nd.default_toolbox()
    >>> toolbox.register("mutate", toolbox.mutate, link_rate=0.4)
    """
    return completed(Toolbox())


def completed(toolbox: Toolbox) -> Toolbox:
    """Return a copy of a toolbox, with the default for each operator that it lacks."""
    if not isinstance(toolbox, Toolbox):
        raise TypeError(f"toolbox must be a deap.base.Toolbox, not a {type(toolbox).__name__}.")
    copy = Toolbox()
    for name, operator in _DEFAULTS.items():
        copy.register(name, operator)
    vars(copy).update(vars(toolbox))
    return copy
