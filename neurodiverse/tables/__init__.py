"""Tables as users have them, turned into the numbers that networks read."""

from neurodiverse.tables.columns import Column, learn_column, learn_numbers
from neurodiverse.tables.encoding import Encoding
from neurodiverse.tables.frames import Frame, as_frame

__all__ = ["Column", "Encoding", "Frame", "as_frame", "learn_column", "learn_numbers"]
