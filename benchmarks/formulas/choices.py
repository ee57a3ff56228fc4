"""Ways for our search to choose its functions, compared by the evaluations that a law costs.

An evaluation is one network or least-squares model fitted, from the search's start to its end.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import sympy

from benchmarks.formulas.judge import is_law
from benchmarks.formulas.laws import Law, load_laws
from benchmarks.formulas.runs import Run
from benchmarks.formulas.tasks import HELD_OUT, TUNING, Label
from benchmarks.formulas.useless import register_useless
from neurodiverse.export.algebra import as_sympy
from neurodiverse.symbolic import constants, evolution, regressions
from neurodiverse.symbolic.expressions import Call, walk
from neurodiverse.symbolic.search import FUNCTIONS, find_formulas

FAILURE = 2 * 600 * 64  # twice the search's budget of networks
_RESAMPLES = 2000


class Choice(NamedTuple):
    """How the search chooses, and from what."""

    by_evidence: bool
    functions: Sequence[str] = FUNCTIONS
    has_useless: bool = False


CHOICES = {
    "evidence": Choice(True),
    "all": Choice(False),
    "tanh": Choice(True, ["tanh"]),
    "evidence+30": Choice(True, has_useless=True),
    "all+30": Choice(False, has_useless=True),
}
_PAIRS = ("evidence", "all"), ("evidence", "tanh"), ("evidence+30", "evidence"), ("all+30", "all")


def choice_tasks(path: Path, halves: list[str], n_seeds: int) -> Iterator[tuple[Label, Law]]:
    """Yield a file's laws for each seed. Every second one is held out, even of our own."""
    for seed, (i, law) in product(range(n_seeds), enumerate(load_laws(path))):
        if (half := HELD_OUT if i % 2 else TUNING) in halves:
            yield Label(path.stem, law.name, half, seed), law


def run_choice(name: str, label: Label, law: Law) -> Run:
    """Search on a law's exact rows, and return the cost and whether the law was found."""
    by_evidence, functions, has_useless = CHOICES[name]
    functions = [*(register_useless() if has_useless else []), *functions]
    _compile_kernels(*functions)
    (X, y), rng = law.sample(seed=label.seed), np.random.default_rng(label.seed)
    with _counting() as counts:
        start = time.process_time()
        front = find_formulas(
            X, y, np.ones(len(y)), rng, functions=functions, _by_evidence=by_evidence
        )
        cpu = time.process_time() - start
    best = min(front, key=lambda formula: formula.score).expression
    calls = {part.function for part in walk(best) if isinstance(part, Call)}
    symbols = dict(enumerate(map(sympy.Symbol, law.ranges)))
    found = calls <= {*FUNCTIONS} and is_law(as_sympy(best, symbols, None), law)
    cost = {"networks": counts["fit_networks"], "evaluations": counts.total(), "cpu": cpu}
    return {"contestant": name} | label._asdict() | cost | {"found": found}


@cache
def _compile_kernels(*functions: str) -> None:
    rng = np.random.default_rng(0)
    X, y = rng.uniform(1, 2, (100, 2)), rng.random(100)
    find_formulas(X, y, np.ones(100), rng, functions=functions, effort=0.01)


@contextmanager
def _counting() -> Iterator[Counter[str]]:
    """Count the models that are fitted, by the function that fits them."""
    counts = Counter[str]()

    def counted(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            counts[name] += len(arguments[-1]) if name == "fit_networks" else 1
            return function(*arguments, **options)

        return call

    with ExitStack() as stack:
        for module, name in [
            (evolution, "fit_networks"),
            (np.linalg, "lstsq"),  # power laws, and the signature's fits
            (regressions, "_eliminate"),  # a full polynomial
            (regressions, "dtrtri"),  # one with fewer terms
            (constants, "leastsq"),  # a formula that is finished
        ]:
            stack.enter_context(mock.patch.object(module, name, counted(name, vars(module)[name])))
        yield counts


def write_choice_report(runs: Iterable[Run]) -> str:
    """Return the ratios of costs for each half, with and without the power laws."""
    frame = pd.DataFrame(runs)
    frame["law"] = frame["source"] + ": " + frame["name"]
    frame["cost"] = np.log(frame["evaluations"].where(frame["found"], FAILURE))
    frame["seconds"] = np.log(frame["cpu"])
    parts = [
        f"Geometric means, with 95% bootstrap intervals over laws and seeds. A failure counts as "
        f"{FAILURE:,} evaluations. A power law is solved before any network is fitted."
    ]
    for half, every in frame.groupby("condition"):
        others = every[every.groupby("law")["networks"].transform("max") > 0]
        for title, part in ("without power laws", others), ("every law", every):
            rows = [row for pair in _PAIRS if (row := _compare(part, *pair))]
            parts += [f"### {half}, {title}", pd.DataFrame(rows).to_markdown(index=False)]
    return "\n\n".join(parts)


def _compare(runs: pd.DataFrame, one: str, other: str) -> dict[str, Any]:
    """Compare two choices on the laws that both have run, with all their seeds."""
    sides = [runs[runs["contestant"] == name] for name in (one, other)]
    if not (laws := sorted({*sides[0]["law"]} & {*sides[1]["law"]})):
        return {}
    rng = np.random.default_rng(0)
    groups = [side[side["law"].isin(laws)].groupby("law") for side in sides]
    drawn = rng.integers(len(laws), size=(_RESAMPLES, len(laws)))

    def ratio(column: str) -> str:
        own, others = (_resampled([x for _, x in side[column]], drawn, rng) for side in groups)
        low, high = np.exp(np.quantile(own - others, [0.025, 0.975]))
        mean = np.exp(groups[0][column].mean().mean() - groups[1][column].mean().mean())
        return f"{mean:.3g} ({low:.3g} to {high:.3g})"

    def both(column: str, style: str, scale: Callable[[float], float] = np.exp) -> str:
        return " / ".join(format(scale(side[column].mean().mean()), style) for side in groups)

    by_law = np.exp(groups[0]["cost"].mean() - groups[1]["cost"].mean())
    return {
        "choices": f"{one} / {other}",
        "laws": len(laws),
        "found": both("found", ".0%", float),
        "evaluations": both("cost", ",.0f"),
        "ratio": ratio("cost"),
        "seconds": both("seconds", ".2g"),
        "ratio of seconds": ratio("seconds"),
        "laws over 1.5": int((by_law > 1.5).sum()),
        "worst": f"{by_law.max():.3g} ({by_law.idxmax()})",
    }


def _resampled(laws: list[pd.Series], drawn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mean over each row of drawn laws, whose seeds are drawn anew each time."""
    means = np.empty(drawn.shape)
    for i, values in enumerate(laws):
        means[drawn == i] = rng.choice(values, (np.sum(drawn == i), len(values))).mean(axis=1)
    return means.mean(axis=1)
