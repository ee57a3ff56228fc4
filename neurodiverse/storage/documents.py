"""JSON documents that say which kind and format they are, some of them with a checksum."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from neurodiverse.storage.files import digest, refuse_special, write_atomically

_END = 2**16  # bytes at each end of a file, which hold all but the body
_KIND_FIELD = re.compile(rb'"neurodiverse"\s*:\s*"(\w+)"')


def canonical(body: Any) -> str:
    """Spell JSON in the one way that checksums are taken of."""
    return json.dumps(body, allow_nan=False, sort_keys=True, separators=(",", ":"))


def write_document(path: Path, kind: str, version: int, body: Any) -> None:
    """Write JSON that `read_document` can tell from any other."""
    document = {"neurodiverse": kind, "format": version, "body": body}
    write_atomically(path, json.dumps(document, allow_nan=False) + "\n")


def read_document(path: Path, kind: str, version: int) -> Any:
    """Return the body of a document of this kind, in this format version or an earlier one."""
    return _read_envelope(path, kind, version)["body"]


def seal(kind: str, version: int, body: Any) -> bytes:
    """Return a document with a checksum, laid out for reading, that `read_sealed` opens."""
    checksum = digest(canonical(body))
    document = {"neurodiverse": kind, "format": version, "sha256": checksum, "body": body}
    return f"{_lay_out(document)}\n".encode()


def read_sealed(path: Path, kind: str, version: int, max_bytes: float = math.inf) -> str:
    """Return the body of a sealed document as JSON text, if it is as it was written."""
    check_size(path, path.stat().st_size, max_bytes)
    document = _read_envelope(path, kind, version)
    try:
        body = canonical(document["body"])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from None
    if digest(body) != document.get("sha256"):
        raise ValueError(f"{path} was edited or damaged: its checksum does not match.")
    return body


def check_size(path: Path, n_bytes: int, max_bytes: float) -> None:
    """Refuse a file that is too large."""
    if n_bytes > max_bytes:
        raise ValueError(f"{path} is too large: {n_bytes:,} bytes pass the limit of {max_bytes:,}.")


def _read_envelope(path: Path, kind: str, version: int) -> dict[str, Any]:
    refuse_special(path)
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
