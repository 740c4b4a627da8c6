"""Exact statistics of numeric features, in float64 and in bounded memory."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.layout import Feature, Layout
from episeal.runtime.parallel import in_order

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
LEVELS = np.array(list(QUANTILES.values()))
MOMENTS = ("min", "max", "mean", "std")
BLOCK_BYTES = 32 * 2**20
VALUES_AT_A_TIME = 2**18
ROWS_TRANSPOSED = 512  # so that a block stays in the processor's cache

Result = TypeVar("Result")
Summary = dict[str, NDArray[np.float64]]


def as_arrays(summary: dict[str, list[float]]) -> Summary:
    return {name: np.array(values) for name, values in summary.items()}


def as_numbers(summary: Summary) -> dict[str, list[float]]:
    return {name: values.tolist() for name, values in summary.items()}


def numeric_columns(episode: Episode, layout: Layout) -> dict[str, NDArray[Any]]:
    """Return each column that has statistics, as (values, channels). As in lerobot, leading axes are pooled."""
    columns = {name: to_numpy(episode.rows[name]) for name in layout.measurements}
    columns |= {name: counter[:, None] for name, counter in episode.counters.items()}
    return {name: values.reshape(-1, values.shape[-1]) for name, values in columns.items()}


def by_channel(column: pa.ChunkedArray, feature: Feature) -> NDArray[Any]:
    """Copy a column into an array of (channels, values). Filling it chunk by chunk avoids a second copy."""
    width, filled = feature.shape[-1], 0
    values = np.empty((width, len(column) * feature.size // width), feature.dtype)
    for chunk in filter(len, column.chunks):
        rows = to_numpy(chunk).reshape(-1, width)
        for start in range(0, len(rows), ROWS_TRANSPOSED):
            block = rows[start : start + ROWS_TRANSPOSED]
            values[:, filled : filled + len(block)] = block.T
            filled += len(block)
    return values


def channel_groups(channels: int, values: int) -> list[slice]:
    """Split the channels into groups that are small enough to hold as float64."""
    step = max(1, VALUES_AT_A_TIME // values)
    return [slice(start, start + step) for start in range(0, channels, step)]


def interpolated(below: NDArray[Any], above: NDArray[Any], ranks: NDArray[np.float64]) -> NDArray[np.float64]:
    """Interpolate between the values on either side of each rank, as `numpy.quantile` does."""
    below, above = below.astype(np.float64), above.astype(np.float64)
    result: NDArray[np.float64] = np.minimum(below + (above - below) * (ranks % 1), above)
    return result


def quantiles(ordered: NDArray[Any], levels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the quantiles of sorted values, along the last axis."""
    ranks = levels * (ordered.shape[-1] - 1)
    return interpolated(ordered[..., ranks.astype(np.intp)], ordered[..., np.ceil(ranks).astype(np.intp)], ranks)


def moments(by_channel: NDArray[Any]) -> Summary:
    values = np.array(by_channel, dtype=np.float64, order="C")
    least, most, mean = values.min(axis=1), values.max(axis=1), values.sum(axis=1) / values.shape[1]
    values -= mean[:, None]
    std = np.sqrt(np.square(values, out=values).sum(axis=1) / values.shape[1])
    # Rounding in the sum would give a constant channel a deviation just above 0.
    constant = least == most
    mean[constant], std[constant] = least[constant], 0
    return {"min": least, "max": most, "mean": mean, "std": std}


def describe_sorted(ordered: NDArray[Any], frames: int) -> Summary:
    """Return all ten statistics of sorted (channels, values).

    Summing in sorted order makes them independent of the order of episodes.
    """
    at_levels = quantiles(ordered, LEVELS)
    return moments(ordered) | {"count": np.array([frames])} | dict(zip(QUANTILES, at_levels.T, strict=True))


def describe(values: NDArray[Any], frames: int) -> Summary:
    return describe_sorted(np.sort(np.ascontiguousarray(values.T), axis=1), frames)


def describe_episodes(values: NDArray[Any], counts: NDArray[np.intp]) -> Summary:
    """Return the moments and quantiles of each episode, as (episodes, channels).

    `values` is (channels, values), and each episode has `counts` of them. Episodes of one length are sorted together.
    """
    starts = counts.cumsum() - counts
    described = {name: np.empty((len(counts), len(values))) for name in (*MOMENTS, *QUANTILES)}
    for count in np.unique(counts).tolist():
        episodes = np.flatnonzero(counts == count)
        windows = np.lib.stride_tricks.sliding_window_view(values, count, axis=1)
        for channels in channel_groups(len(values), count * len(episodes)):
            ordered = np.ascontiguousarray(windows[channels, starts[episodes]]).reshape(-1, count)
            ordered.sort()
            found = describe_sorted(ordered, count)
            for name, table in described.items():
                table[episodes, channels] = found[name].reshape(-1, len(episodes)).T
    return described


def join_channels(summaries: list[Summary]) -> Summary:
    joined = {name: np.concatenate([summary[name] for summary in summaries]) for name in summaries[0]}
    return joined | {"count": summaries[0]["count"]}


class Channels:
    """Takes one feature block by block, and returns it channel by channel.

    Exact quantiles need a whole channel at once. Values beyond one block wait in a temporary file.
    """

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch
        self._pending: list[NDArray[Any]] = []
        self._pending_bytes = 0
        self._file: IO[bytes] | None = None
        self._blocks: list[tuple[int, int]] = []

    def add(self, values: NDArray[Any]) -> None:
        if self._pending_bytes >= BLOCK_BYTES:
            self._spill()
        # A copy, since a view would keep its whole row group alive, images included.
        self._pending.append(values.T.copy())
        self._pending_bytes += values.nbytes

    def _spill(self) -> None:
        self._file = self._file or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        block = np.concatenate(self._pending, axis=1)
        self._blocks.append((self._file.tell(), block[0].nbytes))
        self._file.write(block.data)
        self._pending, self._pending_bytes = [], 0

    def map_sorted(self, work: Callable[[NDArray[Any]], Result], threads: int = 1) -> list[Result]:
        """Call `work` on the sorted channels, a few at a time, and then discard the values."""

        def sort_and_work(values: NDArray[Any]) -> Result:
            values.sort()
            return work(values)

        return list(in_order(sort_and_work, self._channels(), threads))

    def _channels(self) -> Iterator[NDArray[Any]]:
        last, self._pending = np.concatenate(self._pending, axis=1), []
        step = 1 if self._file else max(1, VALUES_AT_A_TIME // last.shape[1])
        for channel in range(0, len(last), step):
            parts = []
            for start, size in self._blocks:
                assert self._file
                self._file.seek(start + channel * size)
                parts.append(np.frombuffer(self._file.read(size), last.dtype)[None])
            yield np.concatenate([*parts, last[channel : channel + step]], axis=1)
        if self._file:
            self._file.close()
