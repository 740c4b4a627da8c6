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

from episeal.model.source_fingerprint import with_frame_count

BYTES_AT_EACH_END = 2**20


def source_fingerprint(contents: Iterable[bytes | NDArray[Any]], frames: int) -> str:
    """The order of the contents does not matter."""
    digests = sorted(
        hashlib.sha256(content if isinstance(content, bytes) else np.ascontiguousarray(content).tobytes()).digest()
        for content in contents
    )
    return with_frame_count(hashlib.sha256(b"".join(digests)).hexdigest(), frames)


def digest_of_ends(path: Path) -> bytes:
    """Hash a file's first and last bytes. A bag has its first messages there, and its index with all their times."""
    with path.open("rb") as file:
        head = file.read(BYTES_AT_EACH_END)
        file.seek(max(len(head), os.fstat(file.fileno()).st_size - BYTES_AT_EACH_END))
        return hashlib.sha256(head + file.read()).digest()
