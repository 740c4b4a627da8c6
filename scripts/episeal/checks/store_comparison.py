"""Compares a written Zarr store with a second reading of its replay buffer. It shares no code with the conversion."""

import hashlib

import numpy as np

from episeal.formats.arrays.conventions import ENDS
from episeal.formats.arrays.tree import Array, Tree
from episeal.model.findings import ProofError
from episeal.model.manifest import FeatureProof


def _digest(array: Array, is_wanted: np.ndarray, dtype: np.dtype) -> bytes:
    """Hash the wanted rows in one pass, so that no chunk is decompressed twice."""
    digest, row = hashlib.sha256(), 0
    for block in array.blocks(range(array.shape[0])):
        wanted = is_wanted[row : row + len(block)]
        digest.update(np.ascontiguousarray(block if wanted.all() else block[wanted], dtype).data)
        row += len(block)
        del block  # or it would stay in memory while the next is read
    return digest.digest()


def compare_array(source: Tree, stored: Tree, name: str, episodes: list[int]) -> FeatureProof:
    """Compare a stored array with its source.

    `episodes` are the source's numbers of the stored episodes. An array under obs/ has only the first row of each.
    """
    bounds, is_once = [0, *source.array(ENDS).read().tolist()], name.startswith("obs/")
    original, copy = source.array("data", name.partition("/")[2]), stored.array(name)
    is_stored = np.zeros(original.shape[0], bool)
    for number in episodes:
        is_stored[bounds[number] : bounds[number] + 1 if is_once else bounds[number + 1]] = True
    ends = np.cumsum([bounds[number + 1] - bounds[number] for number in episodes])
    has_its_rows = copy.shape == (is_stored.sum(), *original.shape[1:]) and np.array_equal(
        stored.array(ENDS).read(), ends
    )
    if not has_its_rows or _digest(original, is_stored, copy.dtype) != _digest(
        copy, np.ones(len(is_stored), bool), copy.dtype
    ):
        raise ProofError(f"`{name}` in the written store differs from its source (proof.rows)")
    return "copied" if original.dtype.newbyteorder("=") == copy.dtype else "cast"
