"""Files that are never half written, and JSON documents that say which format they are in."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

PARTIAL = ".partial"
"""The suffix of a file that is being written, or was when its process was killed."""


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a reader finds the old content or the new."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_document(path: Path, kind: str, version: int, body: Any) -> None:
    """Write JSON that `read_document` can tell from any other."""
    document = {"neurodiverse": kind, "format": version, "body": body}
    write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def read_document(path: Path, kind: str, version: int) -> Any:
    """Return the body of a document of this kind and format version."""
    try:
        document = json.loads(path.read_bytes())
        found_kind, found_version, body = (
            document[key] for key in ("neurodiverse", "format", "body")
        )
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is damaged, or is not a neurodiverse {kind} file.") from None
    if found_kind != kind:
        raise ValueError(f"{path} is a {found_kind} file, not a {kind} file.")
    if found_version != version:
        raise ValueError(f"{path} has format {found_version}, but this release reads {version}.")
    return body
