"""Vector arithmetic for numba: one value holds many rows.

Code written with operators and NumPy's functions compiles to vector instructions when it is given
`Lanes`, and the same code runs as plain Python on arrays.
"""

from neurodiverse.simd.lanes import WIDTH, Lanes
from neurodiverse.simd.memory import (
    PARTS,
    add_to_sum,
    aligned_empty,
    aligned_zeros,
    copy_row,
    gather,
    lane_sum,
    list_true,
    load,
    part,
    scratch,
    skip_values,
    store,
    take_sum,
    unsigned,
)
from neurodiverse.simd.processor import (
    REGISTER_LANES,
    Parcel,
    call,
    flush_denormals,
    item,
    packaging,
    restore_denormals,
)

__all__ = [
    "PARTS",
    "REGISTER_LANES",
    "WIDTH",
    "Lanes",
    "Parcel",
    "add_to_sum",
    "aligned_empty",
    "aligned_zeros",
    "call",
    "copy_row",
    "flush_denormals",
    "gather",
    "item",
    "lane_sum",
    "list_true",
    "load",
    "packaging",
    "part",
    "restore_denormals",
    "scratch",
    "skip_values",
    "store",
    "take_sum",
    "unsigned",
]
