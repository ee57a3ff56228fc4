"""Tables as users have them, turned into the numbers that networks read."""

from neurodiverse.tables.columns import Column
from neurodiverse.tables.encoding import Encoding
from neurodiverse.tables.frames import Frame, as_frame
from neurodiverse.tables.learning import learn_column, learn_numbers, widened, without_rare

__all__ = [
    "Column",
    "Encoding",
    "Frame",
    "as_frame",
    "learn_column",
    "learn_numbers",
    "widened",
    "without_rare",
]
