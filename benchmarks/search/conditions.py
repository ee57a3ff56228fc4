"""``python -m benchmarks.search.conditions``: what diversity, signatures and growth contribute.

Each run is kept as a file in the output folder, and is not repeated while that exists, so empty
the folder when the search has changed. The report covers all its files.
"""

import argparse
import functools
import itertools
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import neurodiverse as nd
from benchmarks.search import fits, planted
from benchmarks.search.tasks import HELD_OUT, SMALL
from benchmarks.search.trial import Trial, evolve, keep_run
from neurodiverse.functions import function_set

TASKS = SMALL | fits.TUNED | fits.HELD_OUT

_BUILT_IN, _TANH = function_set("all"), ["inner_product", "identity", "tanh"]
_ADAPTIVE = nd.CONDITIONS["Adaptive"]
_FAILURE, _N_RESAMPLES = 2, 2000  # budgets; for an interval
_PLANTED_SEEDS = range(1000, 1100)  # tuning had those below 100


@functools.cache
def _with_useless() -> list[str]:
    """Register 20 outputs and 10 activations that scramble their inputs, and return all names."""

    def output(k: float) -> tuple[Callable, Callable]:
        return (
            lambda a, shape: np.sin(k * np.sin(k * a)),
            lambda a, shape: k * k * np.cos(k * a) * np.cos(k * np.sin(k * a)),
        )

    def activation(k: float) -> tuple[Callable, Callable]:
        def value(x, w, c, n):  # noqa: ANN001, ANN202
            total = 0.0
            for i in range(n):
                total += w[i] * np.sin(k * x[i])
            return total

        return value, lambda x, w, c, n, i, a: (k * w[i] * np.cos(k * x[i]), np.sin(k * x[i]), 0.0)

    for k in range(20, 40):
        nd.register_output(*output(float(k)), name=f"noise_{k}")
    for k in range(50, 100, 5):
        nd.register_activation(*activation(float(k)), name=f"scramble_{k}")
    functions = function_set("all")
    return [*functions.activations, *functions.outputs]


def _among_useless(trial: Trial, condition: str) -> None:
    evolve(trial, condition=condition, functions=_with_useless())


def _after_signature(trial: Trial) -> None:
    options = {"functions": _BUILT_IN, "recurrent": trial.task.recurrent}
    signature = nd.fit_signature(trial.problem, n_repeats=1, random_state=trial.seed, **options)
    evolve(trial, signature=signature)


_search = partial(evolve, functions=_BUILT_IN)
CONTESTANTS: dict[str, Callable[[Trial], None]] = {
    "Adaptive": _search,
    "All": partial(_search, condition="All"),
    "All, tanh": partial(evolve, condition="All", functions=_TANH),
    "Adaptive, tanh": partial(evolve, functions=_TANH),
    "signature alone": partial(_search, condition=nd.Condition("fitted", trigger=None)),
    "growth alone": partial(
        _search, condition=nd.Condition("all", 3, "evidence", _ADAPTIVE.trigger)
    ),
    "JSI-FB": partial(_search, condition="JSI-FB"),
    "fit_signature first": _after_signature,
    "Adaptive, useless": partial(_among_useless, condition="Adaptive"),
    "All, useless": partial(_among_useless, condition="All"),
}
COMPARISONS = [
    ("Adaptive", "All"),
    ("Adaptive", "All, tanh"),
    ("All", "All, tanh"),
    ("Adaptive", "Adaptive, tanh"),
    ("signature alone", "All"),
    ("growth alone", "All"),
    ("Adaptive", "signature alone"),
    ("JSI-FB", "All"),
    ("fit_signature first", "All"),
    ("Adaptive, useless", "Adaptive"),
    ("All, useless", "All"),
]


def ratio(logs: pd.DataFrame, rng: np.random.Generator) -> str:
    """Return a geometric mean with its 95% interval, given logarithms by task and seed.

    The interval comes from drawing the tasks again, and the seeds within each.
    """
    values = logs.to_numpy()
    tasks = rng.integers(len(values), size=(_N_RESAMPLES, len(values), 1))
    seeds = rng.integers(values.shape[1], size=(_N_RESAMPLES, *values.shape))
    low, high = np.exp(np.quantile(values[tasks, seeds].mean(axis=(1, 2)), [0.025, 0.975]))
    return f"{np.exp(values.mean()):.2f} ({low:.2f} to {high:.2f})"


def report(runs: pd.DataFrame) -> str:
    """Return the costs by task, and their ratios by group of tasks. Seconds follow likewise."""
    runs = runs.assign(cost=runs["cost"].where(runs["solved"], _FAILURE * runs["budget"]))
    titles, rng = pd.Index(runs["task"].unique()), np.random.default_rng(0)
    is_held_out = titles.isin([*HELD_OUT, *fits.HELD_OUT])
    is_control = np.array([TASKS[title].kind == "control" for title in titles])
    groups = {
        "held out": is_held_out,
        "held out, search benchmark": titles.isin(HELD_OUT),
        "held out, exact losses": is_held_out & ~is_control,
        "tuned on, exact losses": ~is_held_out & ~is_control,
        "all control": is_control,
    }
    tables = []
    for measure in ("cost", "seconds"):
        logs = np.log(runs.pivot(index="task", columns=["contestant", "seed"], values=measure))
        names, ratios = logs.columns.unique("contestant"), {}
        for pair in COMPARISONS:
            gaps = (logs[pair[0]] - logs[pair[1]]).loc[titles] if set(pair) <= set(names) else None
            ratios[" / ".join(pair)] = {
                group: ratio(gaps[chosen], rng)
                for group, chosen in groups.items()
                if gaps is not None and chosen.any() and gaps[chosen].notna().all(axis=None)
            }
        means = np.exp(logs.T.groupby("contestant", sort=False).mean().T.loc[titles])
        tables += [
            f"## {measure}",
            means.to_markdown(floatfmt=",.0f" if measure == "cost" else ".2f"),
        ]
        tables.append(pd.DataFrame(ratios).T.fillna("").to_markdown())
    return "\n\n".join(tables)


def planted_report() -> str:
    """Return how often each kind of signature names both terms of a planted problem."""
    named = {"fitted": 0, "sampled": 0}
    for seed in _PLANTED_SEEDS:
        X, y, true = planted.plant(seed)
        for kind, make in zip(named, (nd.fit_signature, nd.sample_signature), strict=True):
            signature = make(nd.Supervised(X, y), functions=_BUILT_IN, random_state=seed)
            named[kind] += planted.is_named(true, signature.pairs())
    return f"Of {len(_PLANTED_SEEDS)} planted problems, both pairs were named in: {named}"


def main() -> None:
    """Run what is missing, and report."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--planted", action="store_true", help="only the planted problems")
    parser.add_argument("--contestant", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    parser.add_argument("--task", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("conditions-results"))
    options = parser.parse_args()
    if options.planted:
        print(planted_report())
        return

    options.out.mkdir(parents=True, exist_ok=True)
    if any("useless" in name for name in options.contestant):
        _with_useless()
    # Compiling must not count among a run's seconds.
    for name, title in itertools.product(options.contestant, ["product", "CartPole", "Memory"]):
        Trial(TASKS[title], 0).run(CONTESTANTS[name])
    for seed, title, name in itertools.product(
        range(options.seeds), options.task, options.contestant
    ):
        keep_run(name, CONTESTANTS[name], title, TASKS[title], seed, options.out)
    paths = [path for title in TASKS for path in sorted(options.out.glob(f"*.{title}.*.json"))]
    print(report(pd.DataFrame(json.loads(path.read_text()) for path in paths)))


if __name__ == "__main__":
    main()
