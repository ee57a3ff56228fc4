"""What decides a study's results: checking it, and spelling it for a folder to remember."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from neurodiverse.checks import check_choice, check_integer, check_number
from neurodiverse.evolution.conditions import CONDITIONS, Condition, condition_name
from neurodiverse.evolution.settings import STRATEGIES, check_settings
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, Functions, FunctionSet, function_set
from neurodiverse.problems import Traits
from neurodiverse.storage import digest
from neurodiverse.study.datasets import BUILT_IN, ControlTask, Dataset
from neurodiverse.study.sources import as_dataset

GENERATIONS = 100
_POPULATION_SIZE = 150
# Refinement makes a network some thirty times as costly.
_REFINED_POPULATION_SIZE = 20
_MAX_RUNS = 10_000
_MAX_NAME = 100  # characters


class Design(NamedTuple):
    """How the conditions are run on any data set. The fields are `run_study`'s arguments."""

    conditions: dict[str, Condition]
    n_runs: int
    seed: int
    strategy: str
    refine: bool
    functions: FunctionSet
    population_size: int
    generations: int | None
    max_evaluations: int | None
    max_hidden: int | None
    signature_size: tuple[int, int] | None
    weight_decay: float | None

    @classmethod
    def of(
        cls,
        conditions: Any = None,
        n_runs: int = 30,
        seed: int = 0,
        strategy: str = "lineages",
        *,
        refine: bool = False,
        functions: Functions | None = None,
        population_size: int | None = None,
        generations: int | None = None,
        max_evaluations: int | None = None,
        max_hidden: int | None = None,
        signature_size: tuple[int, int] | None = None,
        weight_decay: float | None = None,
    ) -> Design:
        """Check the settings, and fill in the defaults."""
        check_choice("strategy", strategy, STRATEGIES)
        if refine and strategy != "genetic":
            raise ValueError(f"Refinement needs the genetic strategy, not {strategy}.")
        check_integer("n_runs", n_runs, 1)
        check_integer("random_state", seed, 0)
        if n_runs > _MAX_RUNS:
            raise ValueError(f"A study is limited to {_MAX_RUNS:,} runs of each condition.")
        if generations is not None and max_evaluations is not None:
            raise ValueError("Compare at equal generations or at equal evaluations, not both.")
        if weight_decay is not None:
            check_number("weight_decay", weight_decay, 0, 1e6)
        if functions is None:
            functions = "all" if refine else "thesis"
        usual_size = _REFINED_POPULATION_SIZE if refine else _POPULATION_SIZE
        max_evaluations = _count("max_evaluations", max_evaluations)
        return cls(
            _read_conditions(CONDITIONS if conditions is None else conditions),
            int(n_runs),
            int(seed),
            strategy,
            bool(refine),
            function_set(functions),
            _count("population_size", population_size, 2) or usual_size,
            None if max_evaluations else _count("generations", generations) or GENERATIONS,
            max_evaluations,
            _count("max_hidden", max_hidden),
            _read_signature_size(signature_size),
            None if weight_decay is None else float(weight_decay),
        )

    @property
    def cost(self) -> str:
        """What the conditions have equally much of: "generations" or "evaluations"."""
        return "generations" if self.generations else "evaluations"

    @property
    def budget(self) -> int:
        """How much of that they have."""
        return self.generations or self.max_evaluations or 0

    @property
    def has_defaults(self) -> bool:
        """Whether the search's settings are the usual ones, whose results can face the thesis's."""
        return self._searching == Design.of(refine=self.refine, strategy=self.strategy)._searching

    @property
    def own_functions(self) -> dict[str, str]:
        """The user's functions among `functions`, each with a fingerprint of its values."""
        return {
            one.name: digest(" ".join(f"{value:z.6g}" for value in one.probe))[:16]
            for one in (*ACTIVATIONS, *OUTPUTS)
            if one.recipe and one.name in self.functions.activations + self.functions.outputs
        }

    def settings(self, datasets: Sequence[Dataset | ControlTask]) -> dict[str, Any]:
        """Return what an output folder remembers."""
        own = {name: repr(one) for name, one in self.conditions.items() if name not in CONDITIONS}
        return {
            "data sets": [dataset.name for dataset in datasets],
            "data fingerprints": [dataset.digest for dataset in datasets],
            "conditions": list(self.conditions),
            "own conditions": own,
            "runs": self.n_runs,
            "seed": self.seed,
            "refine": self.refine,
            "strategy": self.strategy,
            **self._searching,
        }

    def check_on(self, dataset: Dataset | ControlTask) -> None:
        """Raise now what would stop a run on a data set, before the study claims a folder."""
        if isinstance(dataset, ControlTask):
            if self.refine:
                raise ValueError(f"Refinement needs gradients, which {dataset.name!r} lacks.")
            sizes, traits = (
                (dataset.problem.n_inputs, dataset.problem.n_outputs),
                dataset.problem.traits,
            )
        else:
            sizes, traits = (dataset.split(0, self.seed).X_train.shape[1], 1), Traits()
        check_settings(
            *sizes,
            None,
            strategy=self.strategy,
            condition="All",
            population_size=self.population_size,
            min_hidden=1,
            max_hidden=self.max_hidden or dataset.max_hidden,
            recurrent=False,
            functions=self.functions,
            signature=None,
            toolbox=None,
            start=None,
            random_state=0,
        )
        n_networks, n_trials = self.signature_size or traits.signature_budget
        for name, condition in self.conditions.items():
            try:
                condition.check_functions(self.functions)
            except ValueError as error:
                raise ValueError(f"Condition {name!r}: {error}") from None
            n_samples = n_networks * n_trials * condition.needs_signature
            if self.max_evaluations and self.max_evaluations < n_samples + self.population_size:
                signature = f" and a signature of {n_samples:,}" * bool(n_samples)
                raise ValueError(
                    f"{self.max_evaluations:,} evaluations are too few for {name!r} on "
                    f"{dataset.name!r}, which starts with {self.population_size:,} networks"
                    f"{signature}."
                )

    @property
    def _searching(self) -> dict[str, Any]:
        return {
            "functions": [*self.functions.activations, *self.functions.outputs],
            "own functions": self.own_functions,
            "population": self.population_size,
            "generations": self.generations,
            "evaluations": self.max_evaluations,
            "max hidden": self.max_hidden,
            "signature size": self.signature_size and list(self.signature_size),
            "weight decay": self.weight_decay,
        }


def read_datasets(datasets: Any) -> list[Dataset | ControlTask]:
    """Interpret ``datasets``: the built-in ones in their standard order, and then the user's."""
    by_name: dict[str, Dataset | ControlTask] = {}
    for name, source in _named("datasets", list(BUILT_IN) if datasets is None else datasets):
        dataset = as_dataset(name, source)
        if by_name.setdefault(dataset.name, dataset).digest != dataset.digest:
            raise ValueError(f"Two data sets are called {dataset.name!r}.")
    return [by_name[name] for name in BUILT_IN | by_name if name in by_name]


def _read_conditions(conditions: Any) -> dict[str, Condition]:
    """Interpret ``conditions``: the presets in their standard order, and then the user's."""
    presets, by_name = {name.lower(): name for name in CONDITIONS}, dict[str, Condition]()
    for name, given in _named("conditions", conditions):
        if isinstance(given, str):
            name, given = name or condition_name(given), CONDITIONS[condition_name(given)]
        if name is None or not isinstance(given, Condition):
            raise TypeError(
                "A condition must be the name of a preset, or have a name of its own, as in "
                f"{{'mine': nd.Condition(...)}}; this is {given!r:.200}."
            )
        name = presets.get(name.lower(), name)
        if CONDITIONS.get(name, given) != given or name == "tie":  # which the tests' verdicts use
            raise ValueError(f"The name {name!r} is taken; give your condition another.")
        if by_name.setdefault(name, given) != given:
            raise ValueError(f"Two conditions are called {name!r}.")
    return {name: by_name[name] for name in {**CONDITIONS, **by_name} if name in by_name}


def _named(argument: str, items: Any) -> Iterator[tuple[str | None, Any]]:
    """Yield the names, or None, and the values in a dictionary or a list that may hold some."""
    if not isinstance(items, list | tuple):
        items = [items]
    if not any(item != {} if isinstance(item, Mapping) else True for item in items):
        raise ValueError(f"{argument} is empty.")
    for item in items:
        if not isinstance(item, Mapping):
            yield None, item
            continue
        for name, value in item.items():
            is_text = isinstance(name, str) and name.strip() and name.isprintable()
            if not is_text or len(name) > _MAX_NAME:
                raise ValueError(
                    f"A name in {argument} must be a line of 1 to {_MAX_NAME} printable "
                    f"characters, not {name!r:.200}."
                )
            yield str(name), value


def _count(name: str, value: int | None, minimum: int = 1) -> int | None:
    if value is None:
        return None
    check_integer(name, value, minimum)
    return int(value)


def _read_signature_size(size: Any) -> tuple[int, int] | None:
    match size:
        case None:
            return None
        case (n_networks, n_trials):
            for count in size:
                check_integer("Each number in signature_size", count, 1)
            return int(n_networks), int(n_trials)
    raise ValueError(f"signature_size must be a pair (n_networks, n_trials), not {size!r}.")
