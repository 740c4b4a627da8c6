"""Exact statistics of action chunks. A chunk holds the next few actions, and trainers may subtract its first state."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.statistics import sorted_runs
from episeal.statistics.exact import QUANTILES, Summary, moments
from episeal.statistics.pooling import pool

VALUES_IN_A_RUN = 2**22


def chunks_of(actions: NDArray[Any], origins: NDArray[Any], horizon: int, *, padded: bool) -> Iterator[NDArray[Any]]:
    """One episode's actions[t + k] - origins[t], in blocks of (chunks, horizon, channels).

    With `padded`, the last action repeats, so that every frame starts a chunk. Otherwise a chunk must fit.
    """
    actions = np.pad(actions.astype(np.float64), [(0, horizon - 1 if padded else 0), (0, 0)], mode="edge")
    if len(actions) >= horizon:
        windows = sliding_window_view(actions, horizon, axis=0).transpose(0, 2, 1)
        step = max(1, VALUES_IN_A_RUN // windows[0].size)
        for start in range(0, len(windows), step):
            block = windows[start : start + step]
            yield block - origins[start : start + len(block), None]


def describe_blocks(blocks: Iterable[NDArray[Any]], scratch: Path) -> Summary:
    """Return exact statistics over the first axis of at least one block. Sorted runs are spilled to disk."""
    parts: list[tuple[Summary, float]] = []
    runs: sorted_runs.Runs = []
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        for values in _joined(blocks):
            shape, ordered = values.shape[1:], np.ascontiguousarray(values.reshape(len(values), -1).T)
            ordered.sort()
            parts.append((moments(ordered), len(values)))
            runs.append((Path(file.name), sorted_runs.write_run(file.file, ordered)))
        file.flush()
        described = pool(parts) | dict(zip(QUANTILES, sorted_runs.quantiles(runs).T, strict=True))
    count = np.array([sum(run.count for _, run in runs)])
    return {name: values.reshape(shape) for name, values in described.items()} | {"count": count}


def _joined(blocks: Iterable[NDArray[Any]]) -> Iterator[NDArray[np.float64]]:
    pending, size = [], 0
    for block in blocks:
        pending.append(block.astype(np.float64))
        size += block.size
        if size >= VALUES_IN_A_RUN:
            yield np.concatenate(pending)
            pending, size = [], 0
    if pending:
        yield np.concatenate(pending)
