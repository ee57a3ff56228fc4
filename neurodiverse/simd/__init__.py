"""Vector arithmetic for numba: one value holds a whole tile of rows.

Code written with operators and NumPy's functions compiles to vector instructions when it is given
`Lanes`, and the same code runs as plain Python on arrays.
"""

from neurodiverse.simd.elementary import cos, exp, log, sin, tanh
from neurodiverse.simd.lanes import WIDTH, Lanes, lane_sum
from neurodiverse.simd.memory import (
    PARTS,
    add_to_sum,
    aligned_zeros,
    all_rows,
    gather_numbers,
    gather_rows,
    load,
    skip_rows,
    store,
    take_sum,
)
from neurodiverse.simd.processor import call, flush_denormals, restore_denormals

__all__ = [
    "PARTS",
    "WIDTH",
    "Lanes",
    "add_to_sum",
    "aligned_zeros",
    "all_rows",
    "call",
    "cos",
    "exp",
    "flush_denormals",
    "gather_numbers",
    "gather_rows",
    "lane_sum",
    "load",
    "log",
    "restore_denormals",
    "sin",
    "skip_rows",
    "store",
    "take_sum",
    "tanh",
]
