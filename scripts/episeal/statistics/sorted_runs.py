"""Exact quantiles over many data files, from each file's values in sorted order.

A sample of each run brackets the wanted ranks. Only the few values inside the brackets are then read.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from episeal.statistics.exact import LEVELS, interpolated

STRIDE = 256
CANDIDATES_AT_A_TIME = 2**23
ALIGNMENT = 8


class Run(BaseModel):
    """Where one feature's sorted (channels, count) values lie in a file. Their samples follow them."""

    offset: int
    dtype: str
    channels: int
    count: int

    def read(self, path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the values and the samples as memory-mapped arrays."""
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        size, sampled = self.channels * self.count, self.channels * len(sample_positions(self.count))
        both = np.frombuffer(content, self.dtype, size + sampled, self.offset)
        return both[:size].reshape(self.channels, -1), both[size:].reshape(self.channels, -1)


Runs = list[tuple[Path, Run]]


def sample_positions(count: int) -> NDArray[np.intp]:
    """Return the positions of every `STRIDE`-th value and of the largest."""
    return np.append(np.arange(0, count, STRIDE), count - 1)


def write_run(file: IO[bytes], ordered: NDArray[Any]) -> Run:
    file.write(bytes(-file.tell() % ALIGNMENT))
    run = Run(offset=file.tell(), dtype=ordered.dtype.name, channels=len(ordered), count=ordered.shape[1])
    for values in (ordered, ordered[:, sample_positions(run.count)]):
        file.write(np.ascontiguousarray(values).data)
    return run


def quantiles(runs: Runs) -> NDArray[np.float64]:
    """Return the quantiles at `LEVELS`, as (channels, levels)."""
    ranks = LEVELS * (sum(run.count for _, run in runs) - 1)
    wanted = np.column_stack([np.floor(ranks), np.ceil(ranks)]).astype(np.intp)
    channels = range(runs[0][1].channels)
    step = max(1, CANDIDATES_AT_A_TIME // sum(run.count // STRIDE + len(LEVELS) * STRIDE for _, run in runs))
    found = np.array([one for start in channels[::step] for one in _select(runs, slice(start, start + step), wanted)])
    return interpolated(found[..., 0], found[..., 1], ranks)


def _brackets(runs: Runs, channels: slice, wanted: NDArray[np.intp]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a lower and an upper bound on the values at each pair of ranks, for each channel."""
    samples = [run.read(path)[1][channels].copy() for path, run in runs]
    largest = np.max([one[:, -1:] for one in samples], axis=0)
    pooled = np.sort(np.hstack([*(one[:, :-1] for one in samples), largest]))
    # Each sample stands for the values up to the next, so a rank is uncertain by one stride for each run.
    high = np.minimum(wanted[:, 1] // STRIDE + len(runs) + 1, pooled.shape[1] - 1)
    return pooled[:, wanted[:, 0] // STRIDE], pooled[:, high]


def _select(runs: Runs, channels: slice, wanted: NDArray[np.intp]) -> Iterator[list[NDArray[Any]]]:
    """Yield each channel's values at the wanted ranks."""
    low, high = _brackets(runs, channels, wanted)
    passed = np.zeros(low.shape, np.intp)
    between: list[list[list[NDArray[Any]]]] = [[[] for _ in wanted] for _ in low]
    for path, run in runs:
        for channel, ordered in enumerate(run.read(path)[0][channels]):
            starts, stops = ordered.searchsorted(low[channel], "right"), ordered.searchsorted(high[channel], "left")
            passed[channel] += starts
            for pieces, start, stop in zip(between[channel], starts.tolist(), stops.tolist(), strict=True):
                pieces.append(ordered[start:stop].copy())
    for channel, of_levels in enumerate(between):
        chosen = []
        for level, pieces in enumerate(of_levels):
            candidates = np.sort(np.concatenate([low[channel, [level]], *pieces, high[channel, [level]]]))
            chosen.append(candidates.take(wanted[level] - passed[channel, level] + 1, mode="clip"))
        yield chosen


def ranks_of(runs: Runs, values: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Count each channel's values that are below, and those not above, each of the (channels, n) `values`.

    `values` are first cast to the channel's own type, where it is narrower than float64.
    """
    below, not_above = np.zeros(values.shape, np.intp), np.zeros(values.shape, np.intp)
    is_wide = np.dtype(runs[0][1].dtype).kind != "f" and np.abs(values).max() >= 2**53
    needles = values if is_wide else values.astype(runs[0][1].dtype)
    for path, run in runs:
        for channel, ordered in enumerate(run.read(path)[0]):
            below[channel] += ordered.searchsorted(needles[channel], "left")
            not_above[channel] += ordered.searchsorted(needles[channel], "right")
    return below, not_above
