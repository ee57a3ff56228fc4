"""The benchmark's tables in Markdown, from its runs."""

from collections.abc import Iterable

import pandas as pd
from scipy.stats import gmean

from benchmarks.formulas.contestants import CONTESTANTS, OPERON, OURS
from benchmarks.formulas.laws import CONDITIONS, N_ROWS
from benchmarks.formulas.runs import Run
from benchmarks.formulas.tasks import TABLE

_LAWS = (
    f"Each law has {N_ROWS} rows. Noise is Gaussian, in percent of the target's standard "
    "deviation. A law is found if the formula that the contestant chooses is the law, and on the "
    "front if any of its formulas is. Size is the chosen formula's nodes in sympy. Times are in "
    "seconds."
)
_TABLES = (
    "Test RMSE of the formula that is best in training within each limit on its nodes in sympy, as "
    "the median over splits. The training mean stands in where a formula is undefined, or none is "
    "small enough."
)
_RATIOS = "Our RMSE over Operon's, as the geometric mean over the splits that both have run:"


def write_report(runs: Iterable[Run]) -> str:
    """Return the laws found, with those held out of tuning apart, and the errors on tables."""
    frame, parts = pd.DataFrame(runs), []
    for (is_table, source), part in frame.groupby([frame["condition"] == TABLE, "source"]):
        parts += [f"## {source}", *(_table_parts(part) if is_table else _law_parts(part))]
    return "\n\n".join(parts)


def _law_parts(runs: pd.DataFrame) -> list[str]:
    halves, parts = dict(list(runs.groupby("half"))), [_LAWS]
    for half, part in (halves | ({"both halves": runs} if len(halves) > 1 else {})).items():
        parts += [f"### {half}", _markdown(_laws_found(part), ".3g")]
    return parts


def _laws_found(runs: pd.DataFrame) -> pd.DataFrame:
    groups = runs.astype({"found": int, "on_front": int}).groupby(["condition", "contestant"])
    counts = {
        "runs": groups.size(),
        "found": groups["found"].sum(),
        "on the front": groups["on_front"].sum(),
        "median size": groups["size"].median(),
    }
    table = pd.DataFrame(counts).join(_times(groups))
    order = pd.MultiIndex.from_product([CONDITIONS, CONTESTANTS], names=table.index.names)
    return table.reindex(order).dropna()


def _table_parts(runs: pd.DataFrame) -> list[str]:
    runs = runs.rename(columns={"name": "table"}).set_index(["contestant", "table", "seed"])
    errors = pd.DataFrame(list(runs["rmse"]), runs.index)
    groups = errors.groupby(["table", "contestant"])
    parts = [_TABLES, _markdown(groups.median().assign(splits=groups.size()), ".4g")]
    if {OURS, OPERON} <= set(errors.index.unique("contestant")):
        ratios = errors.loc[OURS].div(errors.loc[OPERON]).dropna()
        parts += [_RATIOS, _markdown(_geometric_means(ratios), ".3f")] if len(ratios) else []
    return [*parts, "Seconds a fit:", _markdown(_times(runs.groupby("contestant")), ".3g")]


def _geometric_means(ratios: pd.DataFrame) -> pd.DataFrame:
    means = ratios.groupby("table").agg(gmean)
    means["all sizes"] = gmean(means, axis=1)
    means.loc["all tables"] = gmean(means)
    return means


def _times(groups: pd.api.typing.DataFrameGroupBy) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "median CPU": groups["cpu"].median(),
            "mean CPU": groups["cpu"].mean(),
            "median wall": groups["wall"].median(),
            "mean wall": groups["wall"].mean(),
        }
    )


def _markdown(table: pd.DataFrame, style: str) -> str:
    return table.reset_index().to_markdown(index=False, floatfmt=style)
