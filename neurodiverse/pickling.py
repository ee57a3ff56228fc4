"""Pickles that hold a model file's body rather than our classes, whose layout may then change."""

import copy
from typing import Any, Self, SupportsIndex


class PickledAsFile:
    """A model that pickles as a call of `restore`, where a file can describe it.

    Otherwise, and for copies, it is taken apart by its ``__getstate__`` or ``__reduce__`` as usual.
    """

    def _may_fit_file(self) -> bool:
        """Tell whether a file is worth a try, which loads pydantic."""
        return True

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self._may_fit_file():
            from neurodiverse.saving.pickles import pack

            if packed := pack(self):
                arguments, attributes = packed
                return restore, arguments, attributes or None
        return super().__reduce_ex__(protocol)

    # Without these two, the copy module would call __reduce_ex__.

    def __copy__(self) -> Self:
        make, arguments, *rest = self._parts()
        twin: Self = make(*arguments)
        if rest and rest[0] is not None:
            twin.__setstate__(rest[0])  # type: ignore[attr-defined]
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        make, arguments, *rest = self._parts()
        twin: Self = make(*copy.deepcopy(arguments, memo))
        memo[id(self)] = twin
        if rest and rest[0] is not None:
            twin.__setstate__(copy.deepcopy(rest[0], memo))  # type: ignore[attr-defined]
        return twin

    def _parts(self) -> Any:
        return super().__reduce_ex__(4)


def restore(version: int, body: bytes, recipes: list[bytes]) -> Any:
    """Make a pickled model again. Pickles name this function, so it must never move or change.

    Parameters
    ----------
    version : int
        The format of model files that the body is in.
    body : bytes
        JSON, compressed by zlib.
    recipes : list of bytes
        What registers the user's own functions.
    """
    from neurodiverse.saving.pickles import unpack

    return unpack(version, body, recipes)
