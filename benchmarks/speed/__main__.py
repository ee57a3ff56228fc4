"""``python -m benchmarks.speed``: print the speed tables as Markdown, and draw their chart."""

import argparse
import platform
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from llvmlite.binding import get_host_cpu_name

from benchmarks.speed import estimators, evaluator, loop, processes
from benchmarks.speed.chart import draw_chart

SECTIONS = {
    "evaluator": evaluator.against_jax,
    "activations": evaluator.activation_costs,
    "outputs": evaluator.output_costs,
    "loop": loop.against_evosax,
    "loop-150": partial(loop.against_evosax, population_size=150),
    "error": loop.time_to_error,
    "others": loop.others,
    "fit": estimators.fitting,
    "predict": estimators.predicting,
    "cores": processes.two_cores,
    "start": processes.starting,
}
_LIBRARIES = ("numba", "numpy", "scikit-learn", "jax", "evosax", "neat-python")


def as_markdown(table: pd.DataFrame) -> str:
    """Write a table with three significant digits, and nothing for a gap."""
    digits = partial(np.format_float_positional, precision=3, fractional=False, trim="-")
    cells = table.map(digits, na_action="ignore").fillna("")
    return cells.to_markdown(disable_numparse=True, colalign=["left"] + ["right"] * table.shape[1])


def main() -> None:
    """Run the sections in turn."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="these sections, and no chart"
    )
    parser.add_argument("--chart", type=Path, default=Path("docs/speed.png"))
    options = parser.parse_args()
    if not options.chart.parent.is_dir():
        parser.error(f"There is no folder {options.chart.parent} for the chart.")

    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print(f"Python {platform.python_version()} on {get_host_cpu_name()}; {libraries}")
    tables = {}
    for name in options.only:
        tables[name] = SECTIONS[name]()
        print(f"\n## {name}\n\n{as_markdown(tables[name])}", flush=True)
    if set(tables) == set(SECTIONS):
        draw_chart(tables, options.chart)


if __name__ == "__main__":
    main()
