"""Vector arithmetic for numba: one value holds many rows.

Code written with operators and NumPy's functions compiles to vector instructions when it is given
`Lanes`, and the same code runs as plain Python on arrays.
"""

from neurodiverse.simd.elementary import cos, exp, log, sin, tanh
from neurodiverse.simd.lanes import WIDTH, Lanes
from neurodiverse.simd.lists import list_true
from neurodiverse.simd.memory import (
    aligned_zeros,
    copy_row,
    gather,
    load,
    part,
    scratch,
    skip_values,
    store,
    unsigned,
)
from neurodiverse.simd.processor import (
    REGISTER_LANES,
    call,
    flush_denormals,
    item,
    restore_denormals,
)
from neurodiverse.simd.sums import PARTS, add_to_sum, lane_sum, take_sum

__all__ = [
    "PARTS",
    "REGISTER_LANES",
    "WIDTH",
    "Lanes",
    "add_to_sum",
    "aligned_zeros",
    "call",
    "copy_row",
    "cos",
    "exp",
    "flush_denormals",
    "gather",
    "item",
    "lane_sum",
    "list_true",
    "load",
    "log",
    "part",
    "restore_denormals",
    "scratch",
    "sin",
    "skip_values",
    "store",
    "take_sum",
    "tanh",
    "unsigned",
]
