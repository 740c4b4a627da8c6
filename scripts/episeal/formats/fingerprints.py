"""Fingerprints that identify an episode in its source. Review sheets store them, so their formulas must never change.

A reader makes one from what is recorded, whatever the recipe selects. Names, numbering and tasks do not count, so it
survives a tool that renumbers or rewords episodes.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DIGITS = 16
BYTES_AT_EACH_END = 2**20


def source_fingerprint(contents: Iterable[bytes | NDArray[Any]], frames: int) -> str:
    """Return a checksum of the contents in any order, and the number of frames, as in `3f2a9c81d0e47b65-120`."""
    digests = sorted(
        hashlib.sha256(content if isinstance(content, bytes) else np.ascontiguousarray(content).tobytes()).digest()
        for content in contents
    )
    return f"{hashlib.sha256(b''.join(digests)).hexdigest()[:DIGITS]}-{frames}"


def ends_of(path: Path) -> bytes:
    """Return a file's first and last bytes. A bag has its first messages there, and its index with all their times."""
    with path.open("rb") as file:
        head = file.read(BYTES_AT_EACH_END)
        file.seek(max(len(head), os.fstat(file.fileno()).st_size - BYTES_AT_EACH_END))
        return head + file.read()
