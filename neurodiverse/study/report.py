"""The study's report in Markdown, and its table for the terminal."""

import math
import re
from collections.abc import Iterable, Sequence

import pandas as pd
from tabulate import tabulate

from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.study.charts import charts_for
from neurodiverse.study.design import Design
from neurodiverse.study.folder import Origin
from neurodiverse.study.statistics import ALPHA, Analysis, judge_findings, mean_ranks

_TRIALS = (
    "On a table, trials for new neurons use gradients, and each network that they fit counts as "
    "one evaluation. "
)
_USAGE = (
    "Each strip is a condition, and its colours are the functions' shares of the hidden neurons "
    "in the population, averaged over the runs. A run that has stopped keeps its last shares."
)


def compose_report(
    analyses: Sequence[Analysis], origin: Origin, n_lacking: int, has_charts: bool
) -> str:
    """Return the report, given how many runs are not finished."""
    design = analyses[0].design
    blocks = ["# Initialisation and complexification of transfer functions", _method(design)]
    blocks.append(f"The runs were made by {_for_markdown(str(origin))}.")
    if n_lacking:
        counts = (f"{_for_markdown(a.dataset.title)}: {a.runs['run'].nunique()}" for a in analyses)
        blocks.append(
            f"**This study is unfinished.** Runs of each condition on {', '.join(counts)}."
        )
    if own := [(name, one) for name, one in design.conditions.items() if name not in CONDITIONS]:
        rows = [(_for_markdown(name), _for_markdown(repr(one))) for name, one in own]
        blocks.append(_table(rows, ["condition", "definition"]))
    blocks += ["## Test error", overview(analyses, is_markdown=True)]
    if len(analyses) > 1:
        ranks = mean_ranks(analyses).itertuples()
        cells = [(_for_markdown(name), f"{test:.1f}", f"{cost:.1f}") for name, test, cost in ranks]
        headers = ["mean rank over the data sets", "by test result", "by evaluations to converge"]
        blocks.append(_table(cells, headers))
    if has_charts:
        results, usage = charts_for(analyses)
        blocks += [f"![{name}]({name}.png)" for name in results]
        blocks += ["## Function usage", *[_USAGE] * bool(usage)]
        blocks += [f"![{name}]({name}.png)" for name in usage]
        if any(one.runs["usage"].isna().any() for one in analyses):
            blocks.append("Runs that an earlier release made have no record of their usage.")
    if design.has_defaults and (findings := judge_findings({a.dataset.name: a for a in analyses})):
        headers = ["the thesis found", "data", "here", "evidence"]
        blocks += ["## The thesis's findings", _table(findings, headers)]
    for analysis in analyses:
        blocks += _section(analysis)
    return "\n\n".join(blocks) + "\n"


def overview(analyses: Sequence[Analysis], is_markdown: bool = False) -> str:
    """Return the table of each condition's test result on each data set, under its caption."""
    spell, tables = _for_markdown if is_markdown else str, [a for a in analyses if not a.is_control]
    conditions = analyses[0].design.conditions
    rows = [[spell(name), *(_result_cell(one, name) for one in analyses)] for name in conditions]
    if tables:
        baselines = ("" if one.is_control else f"{one.baseline:.4f}" for one in analyses)
        rows.append(["predicting the mean", *baselines])
    titles = [spell(one.dataset.title) + " (reward)" * one.is_control for one in analyses]
    measure = " or ".join(sorted({"reward" if one.is_control else "MSE" for one in analyses}))
    counts = " or ".join(map(str, sorted({one.runs["run"].nunique() for one in analyses})))
    is_compared = any(one.summary["thesis"].notna().any() for one in analyses)
    brackets = "; in brackets, the thesis's where it compares" if is_compared else ""
    table = _table(rows, ["condition", *titles], "github" if is_markdown else "simple")
    return f"Mean test {measure} (runs: {counts}){brackets}.\n\n{table}"


def _method(design: Design) -> str:
    reference = "All" if "All" in design.conditions else "all the runs, since All was left out"
    source = "The experiment of" if design.has_defaults else "An experiment after"
    functions = "all functions" if design.refine else "the thesis's functions"
    if not design.has_defaults or design.own_functions:
        names = ", ".join(design.functions.activations + design.functions.outputs)
        functions = f"the functions {_for_markdown(names)}" + "," * (not design.refine)
    budget = f"{design.budget:,} {design.cost}"
    options = {
        "Networks have at most {} hidden neurons. ": design.max_hidden,
        "A signature has {0[1]:,} trials of {0[0]:,} networks. ": design.signature_size,
        _TRIALS: any(one.holds_trials for one in design.conditions.values()) or None,
        "The weight decay on tables is {:g}. ": design.weight_decay,
    }
    return (
        f"{source} A. S. Adamu's thesis (Nottingham, 2016, section 5.6): "
        f"{design.n_runs} run{'s' * (design.n_runs > 1)} of each condition, with "
        f"{design.population_size} networks of {functions}"
        f"{', refined by gradients,' * design.refine} for {budget} "
        f"of the {design.strategy} strategy, from seed {design.seed}. "
        f"{''.join(text.format(value) for text, value in options.items() if value is not None)}"
        "A run has converged when its best network reaches "
        f"the median final training error of {reference}; one that never does counts as "
        f"{budget}. Evaluations include the signature's. Intervals are 95%. Tests "
        f"are paired t-tests at {ALPHA:.0%}, with Holm's correction for each data set and measure; "
        "on cross-validated data both have Nadeau and Bengio's correction."
    )


def _section(analysis: Analysis) -> list[str]:
    measure, label, style = (
        ("reward", "reward", ".5g") if analysis.is_control else ("mse", "MSE", ".4f")
    )
    columns = {
        f"training {label}": (f"train_{measure}", style),
        f"test {label}": (f"test_{measure}", style),
        "accuracy": ("test_accuracy", ".1%"),
        "converged": ("converged", ".0%"),
        "generations": ("generations", ".0f"),
        "evaluations": ("evaluations", ",.0f"),
    }
    if analysis.summary["test_accuracy"].isna().all():
        del columns["accuracy"]
    summary = analysis.summary.drop(columns="test_accuracy_margin")
    conditions = [
        [_for_markdown(name), *(_interval(row, *column) for column in columns.values())]
        for name, row in summary.iterrows()
    ]
    blocks = [
        f"## {_for_markdown(analysis.dataset.title)}",
        _for_markdown(analysis.dataset.description),
        _table(conditions, ["condition", *columns]),
    ]
    tests = []
    for (first, second), pair in analysis.tests.groupby(["first", "second"], sort=False):
        tests.append([_for_markdown(f"{first} - {second}")])
        for test, spelling in zip(pair.itertuples(), (f"+z{style}", "+z,.1f"), strict=True):
            better = _for_markdown(test.better)
            tests[-1] += [format(test.difference, spelling), f"{test.p:.3f}", better]
    if tests:
        headers = [
            "difference",
            f"test {label}",
            "p",
            "better",
            analysis.design.cost,
            "p",
            "better",
        ]
        blocks.append(_table(tests, headers))
    return blocks


def _result_cell(analysis: Analysis, condition: str) -> str:
    row = analysis.summary.loc[condition]
    if analysis.is_control:
        return f"{row['test_reward']:.5g}"
    return f"{row['test_mse']:.4f}" + (
        "" if math.isnan(row["thesis"]) else f" ({row['thesis']:.3f})"
    )


def _interval(row: pd.Series, measure: str, style: str) -> str:
    margin = row.get(f"{measure}_margin", math.nan)
    return f"{row[measure]:{style}}" + ("" if math.isnan(margin) else f" ± {margin:{style}}")


def _table(rows: Iterable[Sequence[object]], headers: Sequence[str], style: str = "github") -> str:
    return tabulate(rows, headers, tablefmt=style, disable_numparse=True)


def _for_markdown(text: str) -> str:
    """Stop Markdown from reading markup, links, HTML or mathematics in a line."""
    return re.sub(
        r"[\\`*_\[\]<>|$&~#]", lambda match: f"&#{ord(match[0])};", " ".join(text.split())
    )
