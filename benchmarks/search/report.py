"""Tables in Markdown and a figure, from a frame with a row for each run."""

import math
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.search.contestants import CONTESTANTS, GENETIC, OURS
from benchmarks.search.tasks import HELD_OUT, TASKS
from benchmarks.search.trial import MILESTONE

_FAILURE = 2  # budgets
_COLUMNS = 4


def cost_tables(runs: pd.DataFrame) -> str:
    """Return the costs on the small tasks, with those held out of tuning apart."""
    runs = runs.assign(cost=runs["cost"].where(runs["solved"], _FAILURE * runs["budget"]))
    parts = [
        "Costs are geometric means, in environment steps for control and evaluations for fitting. "
        "A failure counts as twice the budget. The runs solved are in brackets."
    ]
    for is_held_out, part in runs.groupby(runs["task"].isin(HELD_OUT)):
        title = "Held out of tuning" if is_held_out else "Used in tuning"
        parts += [f"## {title}", _markdown(_by_task(part)), _markdown(_summary(part))]
    return "\n\n".join([*parts, "## All tasks", _markdown(_summary(runs))])


def reward_tables(runs: pd.DataFrame) -> str:
    """Return the rewards on the large tasks."""

    def cell(rewards: pd.Series) -> str:
        return f"{rewards.median():,.0f} ({'; '.join(f'{one:,.0f}' for one in rewards)})"

    table = _pivot(runs, "reward", cell)
    if len(lander := runs[runs["task"] == "LunarLander-v3"]):
        early = _pivot(lander, "milestone_reward", cell)
        table = pd.concat([table, early.rename(lambda name: f"{name} at {MILESTONE:,} steps")])
    return f"## Large tasks\n\nThe median reward, and each seed's.\n\n{_markdown(table)}"


def draw_curves(runs: pd.DataFrame, path: Path) -> None:
    """Draw the share of runs solved against the cost, in a panel for each task."""
    tasks = runs.groupby("task", sort=False)
    n_rows, lines = math.ceil(len(tasks) / _COLUMNS), {}
    figure = Figure(figsize=(3.2 * _COLUMNS, 0.6 + 2.2 * n_rows), layout="constrained")
    for position, (task, part) in enumerate(tasks, 1):
        ax = figure.add_subplot(n_rows, _COLUMNS, position)
        budget = part["budget"].max()
        left = min(part["cost"].min() / 1.5, budget / 10)
        for name, own in part.groupby("contestant"):
            costs = np.sort(own["cost"][own["solved"]])
            shares = np.arange(len(costs) + 1) / len(own)
            style = {"color": f"C{list(CONTESTANTS).index(name)}", "lw": 3 if name == OURS else 1.3}
            (lines[name],) = ax.step([left, *costs, budget], [0, *shares], **style)
        unit = "evaluations" if TASKS[task].kind == "fitting" else "environment steps"
        ax.set(xscale="log", xlim=(left, budget), ylim=(-0.04, 1.04), xlabel=unit)
        ax.tick_params(which="minor", labelbottom=False)
        ax.set_title(task + " (held out)" * (task in HELD_OUT), fontsize="medium")
    figure.supylabel("share of runs solved")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
    figure.savefig(path, dpi=110)


def _by_task(runs: pd.DataFrame) -> pd.DataFrame:
    costs = _pivot(runs, "cost", geometric_mean)
    solved = _pivot(runs, "solved", lambda solved: f" ({solved.sum()}/{len(solved)})")
    table = costs.map("{:,.0f}".format) + solved
    if OURS in costs:
        table["ours / best peer"] = (costs[OURS] / _best_peer(costs)).map("{:.2f}".format)
    return table


def _summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Average over tasks. A contestant that lacks one of them gets no figure."""
    costs = _pivot(runs, "cost", geometric_mean)
    logs = np.log(costs.assign(**{"best peer": _best_peer(costs)}))
    groups = dict(list(logs.groupby(lambda task: TASKS[task].kind))) | {"all": logs}
    rows = {}
    for kind, group in groups.items():
        means = np.exp(group.mean(skipna=False))
        rows[f"{kind}: cost"] = means.map("{:,.0f}".format, na_action="ignore")
        if OURS in means:
            rows[f"{kind}: ours / theirs"] = (means[OURS] / means).map(
                "{:.2f}".format, na_action="ignore"
            )
    return pd.DataFrame(rows).T


def _best_peer(costs: pd.DataFrame) -> pd.Series:
    return costs.drop(columns=[OURS, GENETIC], errors="ignore").min(axis=1)


def _pivot(runs: pd.DataFrame, column: str, summarise: object) -> pd.DataFrame:
    table = runs.groupby(["task", "contestant"])[column].agg(summarise).unstack()
    return table.loc[runs["task"].unique(), [name for name in CONTESTANTS if name in table]]


def _markdown(table: pd.DataFrame) -> str:
    return table.fillna("").to_markdown(disable_numparse=True)
