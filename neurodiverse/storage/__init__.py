"""Files that are never half written, and JSON documents that say which format they are in."""

from neurodiverse.storage.documents import (
    canonical,
    check_size,
    read_document,
    read_sealed,
    seal,
    write_document,
)
from neurodiverse.storage.files import PARTIAL, digest, prepare_to_write, write_atomically

__all__ = [
    "PARTIAL",
    "canonical",
    "check_size",
    "digest",
    "prepare_to_write",
    "read_document",
    "read_sealed",
    "seal",
    "write_atomically",
    "write_document",
]
