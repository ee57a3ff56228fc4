"""The one way to write files, never half of one, and JSON documents that name their format."""

import hashlib
import json
import math
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PARTIAL = ".partial"
"""The suffix of a file that is being written, or was when its process was killed."""

_WAITS = [0.01 * 2**attempt for attempt in range(9)]  # seconds; five in all

_END = 2**16  # bytes at each end of a file, which hold all but the body
_KIND_FIELD = re.compile(rb'"neurodiverse"\s*:\s*"(\w+)"')


def write_atomically(path: Path, content: str | bytes, *, overwrite: bool = True) -> None:
    """Write a file in one step, so that a reader finds the old content or the new.

    Without `overwrite` an existing file stays, so that of several writers the first one wins.
    """
    with _partial_file(path) as partial:
        with partial.open("wb") as file:
            if path.exists():  # a private file must stay so
                shutil.copymode(path, partial)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        (_replace if overwrite else _create)(partial, path.resolve())


def prepare_to_write(path: Path) -> None:
    """Fail now if a file cannot be written, and delete what killed writers of it have left."""
    with _partial_file(path) as partial:
        partial.touch()
        for leftover in partial.parent.glob(_partial_name(path, "*")):
            with suppress(PermissionError):  # on Windows, it is open somewhere
                leftover.unlink(missing_ok=True)


def write_document(
    path: Path,
    kind: str,
    version: int,
    body: Any,
    *,
    max_bytes: float = math.inf,
    overwrite: bool = True,
) -> None:
    """Write JSON with its kind, its format version and a checksum, laid out for reading."""
    checksum = digest(canonical(body))
    document = {"neurodiverse": kind, "format": version, "sha256": checksum, "body": body}
    content = f"{_lay_out(document)}\n".encode()
    _check_size(path, len(content), max_bytes)
    write_atomically(path, content, overwrite=overwrite)


def read_document(
    path: Path, kind: str, version: int, *, max_bytes: float = math.inf, needs_checksum: bool = True
) -> str:
    """Return the body, as JSON text, of a document of this kind in this version or an earlier one.

    A checksum must match if it is there, whether or not one is needed.
    """
    _check_size(path, path.stat().st_size, max_bytes)
    document = _read_envelope(path, kind, version)
    try:
        body = canonical(document["body"])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None
    if (needs_checksum or "sha256" in document) and digest(body) != document.get("sha256"):
        raise ValueError(f"{path} was edited or damaged: its checksum does not match.")
    return body


def canonical(body: Any) -> str:
    """Spell JSON in the one way that checksums are taken of."""
    return json.dumps(body, allow_nan=False, sort_keys=True, separators=(",", ":"))


def digest(content: str | bytes) -> str:
    """Return a SHA-256 digest in hexadecimal."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


@contextmanager
def _partial_file(path: Path) -> Iterator[Path]:
    _refuse_special(path)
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


def _create(source: Path, target: Path) -> None:
    """Give a file a second name, unless that is taken. A rename would replace the other file."""
    with suppress(FileExistsError):
        try:
            target.hardlink_to(source)
        except OSError:  # FAT and some network drives have no links
            with target.open("xb") as file:
                file.write(source.read_bytes())


def _refuse_special(path: Path) -> None:
    """Refuse a path at which there is something other than a file."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a folder or a device, not a file.")


def _check_size(path: Path, n_bytes: int, max_bytes: float) -> None:
    if n_bytes > max_bytes:
        raise ValueError(f"{path} is too large: {n_bytes:,} bytes pass the limit of {max_bytes:,}.")


def _read_envelope(path: Path, kind: str, version: int) -> dict[str, Any]:
    _refuse_special(path)
    refusal = f"{path} is damaged, or is not a neurodiverse {kind} file"
    if path.stat().st_size > 2 * _END:
        kinds = _kinds_at_ends(path)
        if not kinds:
            raise ValueError(f"{refusal}.")
        if kind not in kinds:
            raise _other_kind(path, kinds[0], kind)
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{refusal}: {error}.") from None
    match document:
        case {"neurodiverse": str(found)} if found != kind:
            raise _other_kind(path, found, kind)
        case {"neurodiverse": str(), "format": int(found)} if not 1 <= found <= version:
            advice = " Upgrade neurodiverse to open it." if found > version else ""
            raise ValueError(
                f"{path} has format {found}, but this release reads up to {version}.{advice}"
            )
        case {"neurodiverse": str(), "format": int(), "body": _}:
            return dict(document)
    raise ValueError(f"{refusal}.")


def _kinds_at_ends(path: Path) -> list[str]:
    """Return what a large file says it is, without reading it whole.

    Only the body is long, so the other fields are near an end in any order of the keys.
    """
    with path.open("rb") as file:
        head = file.read(_END)
        file.seek(-_END, os.SEEK_END)
        # Without its zero bytes, UTF-16 or UTF-32 spells these fields as UTF-8 does.
        head, tail = (end.replace(b"\0", b"") for end in (head, file.read()))
    is_closed = tail.rstrip().endswith(b"}")
    return [kind.decode() for kind in _KIND_FIELD.findall(head + tail)] if is_closed else []


def _other_kind(path: Path, found: str, kind: str) -> ValueError:
    return ValueError(f"{path} is a {found:.40} file, not a {kind} file.")


def _lay_out(value: Any, indent: str = "\n") -> str:
    """Spell JSON with each innermost record on one line."""
    inner = indent + " "
    if isinstance(value, dict) and any(map(_holds_records, value.values())):
        fields = (f"{inner}{_lay_out(key)}: {_lay_out(item, inner)}" for key, item in value.items())
        return "{" + ",".join(fields) + indent + "}"
    if isinstance(value, list) and _holds_records(value):
        return "[" + ",".join(inner + _lay_out(item, inner) for item in value) + indent + "]"
    return json.dumps(value, ensure_ascii=False)


def _holds_records(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict)
