"""A store's content as a stream, whether it comes from a source or from a finished store."""

import hashlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.lost_chunks import lost_rows, report_lost_rows
from episeal.formats.arrays.tree import Array
from episeal.model.findings import Findings
from episeal.model.manifest import Fingerprint
from episeal.model.record import digest_of

ENDS = "meta/episode_ends"
VITAL = ("data/action", "data/state", "data/agent_pos", "data/point_cloud", "obs/point_cloud")

Piece = tuple[int, NDArray[Any]]
"""An episode's number, and some of its rows."""


@dataclass(frozen=True)
class Column:
    """One array of a release. With `once`, it has one row per episode instead of one per step."""

    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    once: bool
    pieces: Callable[[], Iterator[Piece]]


@dataclass(frozen=True)
class SourceArrays:
    """The arrays of one source. `details` has the facts that trace each episode back to the source."""

    lengths: dict[int, int | None]
    columns: dict[str, Column]
    origin: dict[str, Any]
    used_files: set[str]
    details: dict[int, dict[str, Any]] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)


def report_lost_chunks(array: Array, lengths: list[int], findings: Findings) -> None:
    lost = lost_rows(array, is_vital=array.name in VITAL or len(array.shape) > 3)
    if not lost:
        return
    for number, (start, stop) in enumerate(itertools.pairwise([0, *itertools.accumulate(lengths)])):
        report_lost_rows(array.name, lost, range(start, stop), number, findings)


def pieces_of(array: Array, lengths: list[int]) -> Iterator[Piece]:
    """Reads each chunk once, in order, and cuts the blocks where episodes end."""
    ends, row = np.cumsum(lengths), 0
    for block in array.blocks(range(int(ends[-1]))):
        inside = ends[np.searchsorted(ends, row, side="right") : np.searchsorted(ends, row + len(block))]
        for start, stop in itertools.pairwise([row, *np.unique(inside).tolist(), row + len(block)]):
            yield int(np.searchsorted(ends, start, side="right")), block[start - row : stop - row]
        row += len(block)
        del block


class Digests:
    """Running checksums of each episode's bytes in each array."""

    def __init__(self) -> None:
        self._running: dict[int, dict[str, Any]] = {}

    def add(self, name: str, number: int, values: NDArray[Any]) -> None:
        self._running.setdefault(number, {}).setdefault(name, hashlib.sha256()).update(
            np.ascontiguousarray(values).data
        )

    def fingerprint(self, number: int) -> Fingerprint:
        return Fingerprint(
            rows=digest_of({name: digest.hexdigest() for name, digest in self._running.get(number, {}).items()})
        )
