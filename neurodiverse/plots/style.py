"""What the plots share: axes, colours, scales, plain text, and telling what they were given."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeGuard, cast

import numpy as np
from deap.tools import Logbook
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from neurodiverse.evolution.signature import Signature
from neurodiverse.network import Errors, Network
from neurodiverse.problems import WORST

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

# Okabe and Ito's blue and vermilion, and Paul Tol's muted scheme: made for colour-blind readers.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#7d8590"
_MUTED = "#332288 #88ccee #cc6677 #ddcc77 #117733 #aa4499 #44aa99 #882255 #bbbbbb #999933"
PALETTE = _MUTED.split()


class HasFront(Protocol):
    """Any fitted estimator."""

    @property
    def front_(self) -> Any:
        """A table with the columns size and error, and either members or chosen."""


class Estimator(HasFront, Protocol):
    """As much of a fitted ensemble as the plots read."""

    networks_: list[Network]
    signature_: Signature | None
    logbook_: Logbook

    @property
    def input_names_(self) -> list[str]:
        """What each input of the networks stands for."""

    @property
    def output_names_(self) -> list[str]:
        """What each output of the networks stands for."""


def is_estimator(thing: object) -> TypeGuard[Estimator]:
    """Tell whether something is one of our estimators; an unfitted one raises NotFittedError."""
    # Ask the class: on the object, hasattr would swallow that error.
    is_ours = hasattr(type(thing), "input_names_")
    return is_ours and cast(Estimator, thing).input_names_ is not None


def wrong_type(thing: object, others: str) -> TypeError:
    """Return the error for something that is no estimator, nor one of the `others`."""
    return TypeError(
        f"This plot takes {others} or a fitted DiverseClassifier or DiverseRegressor, "
        f"not a {type(thing).__name__}."
    )


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (7.0, 4.2)) -> Axes:
    """Return the given Axes, or that of a new figure of some size in inches."""
    if ax is None:
        return plt.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def size_in_points(ax: Axes) -> Errors:
    """Return the width and height of an Axes."""
    return np.array([side * 72 / ax.figure.dpi for side in ax.bbox.size])


def ink_on(background: ColorType) -> str:
    """Return the colour of text that shows on a background."""
    return "white" if np.dot(to_rgb(background), (0.3, 0.59, 0.11)) < 0.5 else "black"


def plain_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> Legend:
    """Add a legend without a frame, whose labels are not read as markup."""
    handles, labels = zip(*entries, strict=True)
    legend = ax.legend(handles, labels, frameon=False, **options)
    plt.setp(legend.get_texts(), **PLAIN)
    return legend


def overflow_as_nan(errors: ArrayLike) -> Errors:
    """Replace the stand-in for an infinite error by NaN, which is not drawn."""
    values = np.asarray(errors, dtype=np.float64)
    return np.where(values < WORST / 4, values, np.nan)  # a median may be half of it


def whole_ticks(ax: Axes) -> None:
    """Put the x axis's ticks at whole numbers."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1))


def log_scale_if_wide(ax: Axes, name: str, values: Errors) -> None:
    """Make the "x" or "y" axis logarithmic, if its values are positive and far apart."""
    low, high = np.nanmin(values), np.nanmax(values)
    if low <= 0 or high < 10 * low:
        return
    ax.set(**{f"{name}scale": "log"})
    axis = ax.xaxis if name == "x" else ax.yaxis
    if high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())


def text_width(text: str, size: float, weight: Literal["normal", "bold"] = "normal") -> float:
    """Measure a line of plain text, in points."""
    font = FontProperties(size=size, weight=weight)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
