"""Tells lost chunks from those that a writer left out, as Zarr does with chunks of nothing but the fill value."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from episeal.formats.arrays.tree import BLOCK_BYTES, Array
from episeal.model.codes import Code
from episeal.model.findings import Findings

SPARSE_CHANNEL, SPARSE_VECTOR = 0.1, 0.5  # the share of fill values from which whole chunks of them are plausible
LARGEST_LABEL = 255


def _rows_without_chunks(array: Array) -> list[range]:
    if array.fault or not array.shape or 0 in array.shape or (stored := array.stored_chunks()) is None:
        return []
    counts = [-(-length // size) for length, size in zip(array.shape, stored.shape, strict=True)]
    inside = {place for place in stored.places if all(map(int.__lt__, place, counts))}
    by_rows = Counter(place[0] for place in inside)
    complete = sorted(position for position, count in by_rows.items() if count == math.prod(counts[1:]))
    return [
        range((before + 1) * stored.shape[0], min(after * stored.shape[0], array.shape[0]))
        for before, after in itertools.pairwise([-1, *complete, counts[0]])
        if after > before + 1
    ]


def _is_sparse(array: Array, gaps: list[range], *, is_vital: bool) -> bool:
    """Returns whether the stored values make it plausible that whole chunks hold only the fill value."""
    if array.dtype.kind not in "biuf":
        return not is_vital
    bounds = [range(0), *gaps, range(array.shape[0], array.shape[0])]
    stored = max((range(before.stop, after.start) for before, after in itertools.pairwise(bounds)), key=len)
    is_channel = array.row_bytes == array.dtype.itemsize
    if is_vital and not (is_channel and stored):
        return False
    values = array.read((stored or gaps[0])[: max(1, BLOCK_BYTES // array.row_bytes)])
    fill = getattr(array.handle, "fill_value", None) or getattr(array.handle, "fillvalue", 0)
    is_label = (is_channel or array.dtype == bool) and np.isin(values, range(-1, LARGEST_LABEL + 1)).all()
    if not is_vital and (is_label or "reward" in array.name):
        return True
    return bool(np.mean(values == fill) >= (SPARSE_CHANNEL if is_channel else SPARSE_VECTOR))


def lost_rows(array: Array, *, is_vital: bool) -> list[range]:
    """Returns the rows whose chunks seem lost. A state, an action or a camera `is_vital`, and is never blank."""
    gaps = _rows_without_chunks(array)
    return [] if not gaps or _is_sparse(array, gaps, is_vital=is_vital) else gaps


def report_lost_rows(name: str, lost: Iterable[range], rows: range, episode: int, findings: Findings) -> None:
    """Reports those of the `lost` rows that are among an episode's `rows`."""
    overlaps = (range(max(gap.start, rows.start), min(gap.stop, rows.stop)) for gap in lost)
    if shared := list(filter(None, overlaps)):
        count, first = sum(map(len, shared)), shared[0].start - rows.start
        message = f"`{name}` lacks a chunk for {count:,} of the episode's {len(rows):,} rows, from row {first:,} on"
        findings.add(Code.SOURCE_GAPS, message, episode=episode)
