"""The output folder: each model's scores, and the table and chart of all that are there."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from benchmarks.verification.evaluation import SOURCE_BEST, measures, operating_point
from benchmarks.verification.models import MODELS, OURS
from benchmarks.verification.pairs import FORGERIES
from benchmarks.verification.trajectories import Trajectories
from neurodiverse.storage import digest, prepare_to_write, write_atomically

_COLOURS = ("#2b6cb0", "#dd6b20", "#718096", "#b7950b", "#2f855a", "#9b2c6b")
_HEADINGS = {
    "tpr": "TPR",
    "fpr": "FPR",
    "eer": "EER",
    "auc": "area",
    "tpr_at_source_fpr": f"TPR at {SOURCE_BEST[0]}",
    "tpr_at_validation_threshold": "TPR*",
    "fpr_at_validation_threshold": "FPR*",
    "fit_seconds": "fit seconds",
}


def claim_folder(out: Path, trajectories: Trajectories, seed: int) -> None:
    """Fail before any training if the folder cannot be written, or holds another run's scores."""
    (out / "scores").mkdir(parents=True, exist_ok=True)
    prepare_to_write(out / "results.csv")
    stamp = out / "scores" / "run.txt"
    data = digest(b"".join(field.tobytes() for field in trajectories))
    run = f"seed {seed}, data {data}\n"
    if any(stamp.parent.glob("*.csv")) and stamp.read_text(encoding="ascii") != run:
        raise ValueError(
            f"{out} holds results for other data or another seed: choose another --out."
        )
    write_atomically(stamp, run)


def record(out: Path, model: str, tested: pd.DataFrame) -> pd.DataFrame:
    """Store a model's scores, rewrite the reports from all stored ones, and return the results."""
    paths = {name: out / "scores" / f"{name}.csv" for name in MODELS}
    write_atomically(paths[model], tested.to_csv(index=False))
    stored = {name: pd.read_csv(path) for name, path in paths.items() if path.exists()}
    results = pd.DataFrame(
        {"model": name, "forgeries": kind, **measures(rows[rows.forgeries == kind])}
        for kind in FORGERIES
        for name, rows in stored.items()
    )
    write_atomically(out / "results.csv", results.to_csv(index=False))
    draw_chart(stored).savefig(out / "verification.png", dpi=110)
    return results


def markdown_table(results: pd.DataFrame) -> str:
    """Return the results as the table in the docs."""
    styles = ("", "", ".3f", ".4f", ".4f", ".4f", ".3f", ".3f", ".4f", "", ".1f")
    table = results.rename(columns=_HEADINGS)
    return str(table.to_markdown(index=False, floatfmt=styles, intfmt=","))


def draw_chart(stored: dict[str, pd.DataFrame]) -> Figure:
    """Draw each model's ROC curve and operating point, in a panel for each kind of forgery."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = dict(zip(FORGERIES, figure.subplots(1, 2, sharey=True), strict=True))
    for kind, ax in panels.items():
        for name, rows in stored.items():
            _draw_curve(ax, name, rows[rows.forgeries == kind])
        # The best curves differ only near FPR 0.
        ax.set_xscale("symlog", linthresh=0.001, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set(title=f"{kind} forgeries", xlabel="false positive rate", xlim=(0, 1), ylim=(0, 1.02))
        ax.grid(alpha=0.25)
        ax.spines[["top", "right"]].set_visible(False)
    ax = panels["random"]
    ax.set_ylabel("true positive rate")
    ax.plot([], "ko", markerfacecolor="none", label="nearest to (0, 1)")
    ax.plot(*SOURCE_BEST, "k*", markersize=9, label="the source's best, on its own data")
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def _draw_curve(ax: Axes, name: str, rows: pd.DataFrame) -> None:
    colour = dict(zip(MODELS, _COLOURS, strict=True))[name]
    style: dict[str, Any] = {"color": colour, "zorder": 3 if name == OURS else 2}
    ax.plot(*roc_curve(rows.is_match, rows.score)[:2], label=name, **style)
    ax.plot(*operating_point(rows.is_match, rows.score)[:2], "o", markerfacecolor="none", **style)
