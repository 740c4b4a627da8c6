"""Tells lost chunks from those that a writer left out, as Zarr does with chunks of nothing but the fill value."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.tree import BLOCK_BYTES, Array
from episeal.model.codes import Code
from episeal.model.findings import Findings

SPARSE_CHANNEL, SPARSE_VECTOR = 0.1, 0.5  # the share of fill values from which whole chunks of them are plausible
LARGEST_LABEL = 255
NEARBY_ROWS, RESTING_SPEED = 1000, 0.1  # the speed is a share of the usual top speed in those rows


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


def _fill_of(array: Array) -> Any:
    return getattr(array.handle, "fill_value", None) or getattr(array.handle, "fillvalue", 0)


def _sides(array: Array, gap: range) -> list[NDArray[Any]]:
    """Returns up to two rows from each side of a gap, the nearest first."""
    before, after = range(gap.start)[-2:], range(gap.stop, array.shape[0])[:2]
    return [array.read(rows)[::order] for rows, order in ((before, -1), (after, 1)) if rows]


def _holds_a_value(side: NDArray[Any], fill: Any) -> bool:
    """Returns whether a channel stays at another value up to the gap, as a gripper or a target position does."""
    return bool(((side[0] != fill) & (side[0] == side[-1])).any())


def _rests(state: Array, gap: range) -> bool:
    if state.fault or state.dtype.kind not in "biuf" or not state.shape or state.shape[0] < max(2, gap.stop):
        return False
    nearby = range(max(0, gap.start - NEARBY_ROWS), min(gap.stop + NEARBY_ROWS, state.shape[0]))
    values = state.read(nearby).reshape(len(nearby), -1).astype(np.float64)
    speeds = np.linalg.norm(np.diff(values, axis=0), axis=1)
    is_still = speeds <= RESTING_SPEED * np.quantile(speeds, 0.9)
    moves = np.count_nonzero(~is_still[gap.start - nearby.start : gap.stop - nearby.start])
    return bool(moves <= min(1, len(gap) // 5))  # one step may be from an episode to the next


def lost_rows(array: Array, *, is_vital: bool, states: Sequence[Array] = ()) -> list[range]:
    """Returns the rows whose chunks seem lost.

    A state, an action or a camera `is_vital`. An action may be blank while the `states` that it moves are at rest.
    """
    gaps = _rows_without_chunks(array)
    if not gaps or array.dtype.kind not in "biuf":
        return gaps if is_vital else []
    bounds = [range(0), *gaps, range(array.shape[0], array.shape[0])]
    stored = max((range(before.stop, after.start) for before, after in itertools.pairwise(bounds)), key=len)
    is_channel = array.row_bytes == array.dtype.itemsize
    is_vital = is_vital or bool(is_channel and stored and "grip" in array.name.lower())
    if is_vital and not (stored and (is_channel or states)):
        return gaps
    values, fill = array.read((stored or gaps[0])[: max(1, BLOCK_BYTES // array.row_bytes)]), _fill_of(array)
    is_sparse = np.mean(values == fill) >= (SPARSE_CHANNEL if is_channel else SPARSE_VECTOR)
    if not is_vital:
        is_label = (is_channel or array.dtype == bool) and np.isin(values, range(-1, LARGEST_LABEL + 1)).all()
        return [] if is_label or is_sparse or "reward" in array.name else gaps
    sides = {gap: _sides(array, gap) for gap in gaps}
    if is_channel:
        return [gap for gap in gaps if any(side[0] != fill for side in sides[gap])]
    seen = np.concatenate([values, *itertools.chain(*sides.values())])
    if not (seen == fill).reshape(len(seen), -1).all(axis=1).any():  # differences are blank at times; positions are not
        return gaps
    return [
        gap
        for gap in gaps
        if any(_holds_a_value(side, fill) for side in sides[gap]) or not all(_rests(state, gap) for state in states)
    ]


def report_lost_rows(name: str, lost: Iterable[range], rows: range, episode: int, findings: Findings) -> None:
    """Reports those of the `lost` rows that are among an episode's `rows`."""
    overlaps = (range(max(gap.start, rows.start), min(gap.stop, rows.stop)) for gap in lost)
    if shared := list(filter(None, overlaps)):
        count, first = sum(map(len, shared)), shared[0].start - rows.start
        message = f"`{name}` lacks a chunk for {count:,} of the episode's {len(rows):,} rows, from row {first:,} on"
        findings.add(Code.SOURCE_GAPS, message, episode=episode)
