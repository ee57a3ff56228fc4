"""What the plots over generations share: the logbook, and the marks where the pool grew."""

from itertools import pairwise
from typing import TypeAlias

from deap.tools import Logbook
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from neurodiverse.evolution.state import Result
from neurodiverse.plots.style import (
    size_in_points,
)
from neurodiverse.plots.subjects import Estimator, is_estimator, wrong_type

Run: TypeAlias = Result | Logbook | Estimator


def read_logbook(run: Run, *fields: str) -> Logbook:
    """Return a run's logbook, which must have records, and these fields in each."""
    if is_estimator(run):
        logbook = run.logbook_
    elif isinstance(run, Result):
        logbook = run.logbook
    elif isinstance(run, Logbook):
        logbook = run
    else:
        raise wrong_type(run, "a Result, a Logbook")
    if not logbook:
        raise ValueError("The logbook is empty, as after an interrupted fit or loading a file.")
    for field in ("gen", "pool", *fields):
        if any(field not in record for record in logbook):
            raise ValueError(f"The logbook lacks {field!r}, which nd.evolve would have recorded.")
    return logbook


def mark_growth(ax: Axes, logbook: Logbook) -> list[Artist]:
    """Draw a line wherever the pool grew, with its new size above if there is room."""
    grown = [now for before, now in pairwise(logbook) if len(now["pool"]) > len(before["pool"])]
    if not grown:
        return []
    room = (logbook[-1]["gen"] - logbook[0]["gen"]) * 16 / size_in_points(ax)[0]
    sizes: dict[int, str] = {}
    for record in reversed(grown):
        if not sizes or record["gen"] <= min(sizes) - room:
            sizes[record["gen"]] = str(len(record["pool"]))
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(sizes), list(sizes.values()), fontsize="small")
    top.set_xlabel("pairs in the pool", fontsize="small", loc="left")
    top.spines["top"].set_visible(False)
    return [
        ax.axvline(record["gen"], color="0.25", linewidth=0.8, linestyle=":") for record in grown
    ]
