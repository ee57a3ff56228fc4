"""Files that are never half written."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial"
"""The suffix of a file that is being written, or was when its process was killed."""

_WAITS = [0.01 * 2**attempt for attempt in range(9)]  # seconds; five in all


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a reader finds the old content or the new."""
    with _partial_file(path) as partial:
        with partial.open("wb") as file:
            if path.exists():  # a private file must stay so
                shutil.copymode(path, partial)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path.resolve())


def _replace(source: Path, target: Path) -> None:
    """Rename a file. Windows refuses while another program has either one open, so wait for it."""
    for seconds in _WAITS:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(seconds)
        else:
            return
    source.replace(target)


def prepare_to_write(path: Path) -> None:
    """Fail now if a file cannot be written, and delete what killed writers of it have left."""
    with _partial_file(path) as partial:
        partial.touch()
        for leftover in partial.parent.glob(_partial_name(path, "*")):
            with suppress(PermissionError):  # on Windows, it is open somewhere
                leftover.unlink(missing_ok=True)


@contextmanager
def _partial_file(path: Path) -> Iterator[Path]:
    refuse_special(path)
    partial = path.resolve().with_name(_partial_name(path, uuid.uuid4().hex))
    try:
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _partial_name(path: Path, writer: str) -> str:
    return f".{digest(os.fsencode(path.resolve().name))[:16]}-{writer}{PARTIAL}"


def refuse_special(path: Path) -> None:
    """Refuse a path at which there is something other than a file."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, not a file.")


def digest(content: str | bytes) -> str:
    """Return a SHA-256 digest in hexadecimal."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
