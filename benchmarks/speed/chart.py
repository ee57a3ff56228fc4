"""One picture of every ratio to a peer."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

_PANELS = {
    "evaluator": ("JAX / ours", "Evaluator, against JAX"),
    "loop": ("evosax / ours", "Whole loop, against evosax"),
    "fit": ("MLP / ours", "Fit, against the MLP"),
    "predict": ("boosting / ours", "Predict, against boosting"),
}


def draw_chart(tables: dict[str, pd.DataFrame], path: Path) -> None:
    """Draw a panel for each of the main sections."""
    panels = {
        title: tables[name][column].drop("geometric mean").dropna()
        for name, (column, title) in _PANELS.items()
    }
    heights = [len(ratios) for ratios in panels.values()]
    figure = Figure(
        figsize=(7, 0.6 + 0.4 * len(panels) + 0.22 * sum(heights)), layout="constrained"
    )
    axes = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for ax, (title, ratios) in zip(axes, panels.items(), strict=True):
        colours = ["#2b6cb0" if ratio >= 1 else "#dd6b20" for ratio in ratios]
        bars = ax.barh(ratios.index, ratios - 1, left=1, color=colours, height=0.6)
        ax.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=3)
        ax.axvline(1, color="#718096")
        ax.set_xscale("log", base=2)
        ax.margins(x=0.13)
        ax.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    axes[-1].xaxis.set_major_formatter("{x:g}")
    axes[-1].set_xlabel("the peer's time over ours (to the right of 1, we are faster)")
    figure.savefig(path, dpi=110)
