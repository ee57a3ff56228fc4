"""The benchmark's tables and its chart."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.accuracy.models import CONTESTANTS, OURS, SCIKIT_LEARN

_SEPARABLE = ["banknote"]  # every good model's error is near 0, so ratios mean nothing
_LOWEST_RATIO = 0.5  # so that one easy table cannot carry the mean


def _by_table(results: pd.DataFrame, measure: str) -> pd.DataFrame:
    return results.pivot_table(measure, "table", "model", sort=False)


def _ratios(results: pd.DataFrame) -> pd.DataFrame:
    errors = _by_table(results, "error").drop(_SEPARABLE, errors="ignore")
    return errors.div(errors[list(SCIKIT_LEARN)].min(axis=1), axis=0)


def write_tables(results: pd.DataFrame) -> str:
    """Return the summary, and the contestants' errors on each table, as Markdown."""
    errors, ratios = _by_table(results, "error"), _ratios(results)
    summary = pd.DataFrame(
        {
            "mean rank": errors[list(CONTESTANTS)].rank(axis=1).mean(),
            "error ratio": ratios.clip(lower=_LOWEST_RATIO).apply(gmean),
            "median ratio": ratios.median(),
            f"beats CatBoost (of {len(errors)})": errors.lt(errors["CatBoost"], axis=0).sum(),
            "fit seconds": _by_table(results, "seconds").apply(gmean),
            "size, kB": _by_table(results, "bytes").apply(gmean) / 1000,
        },
        index=errors.columns,
    )
    styles = ("", ".1f", ".3f", ".3f", ".0f", ".2f", ",.0f")
    summary_table = summary.to_markdown(floatfmt=styles).replace(" nan ", "     ")
    return f"{summary_table}\n\n{errors[list(CONTESTANTS)].to_markdown(floatfmt='.3g')}\n"


def draw_chart(results: pd.DataFrame, path: Path) -> None:
    """Draw our error and CatBoost's on each table, as a share of the best scikit-learn model's."""
    ratios = _ratios(results).sort_values(OURS, ascending=False)
    best_peers = ratios[list(SCIKIT_LEARN)].idxmin(axis=1)
    figure = Figure(figsize=(7.5, 1.3 + 0.27 * len(ratios)), layout="constrained")
    ax, rows = figure.add_subplot(), np.arange(len(ratios))
    ax.axvline(1, color="#718096", label="best scikit-learn model (in brackets)")
    ax.hlines(rows, 1, ratios[OURS], color="#2b6cb0", linewidth=1)
    ax.plot(ratios[OURS], rows, "o", color="#2b6cb0", label=OURS)
    ax.plot(ratios["CatBoost"], rows, "D", color="#dd6b20", markersize=5, label="CatBoost")
    ax.set_yticks(
        rows, [f"{table} ({peer})" for table, peer in best_peers.items()], parse_math=False
    )
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("test error, relative to the best scikit-learn model (lower is better)")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
