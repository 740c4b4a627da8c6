"""A record's file of image samples: a histogram and two thumbnails for each episode and camera."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.checks.pictures import PictureSample
from episeal.convert.payload import SAMPLES
from episeal.statistics.pictures import Histogram
from episeal.storage import parquet

SCHEMA = pa.schema(
    [
        ("episode", pa.int64()),
        ("camera", pa.string()),
        ("levels", pa.list_(pa.float64())),
        ("weights", pa.list_(pa.float64())),
        ("first", pa.binary()),
        ("last", pa.binary()),
    ]
)
ROWS_AT_A_TIME = 200


def _as_lists(arrays: list[NDArray[Any]]) -> pa.Array:
    offsets = np.cumsum([0, *(values.size for values in arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate(arrays, axis=None))


def _as_arrays(column: pa.ChunkedArray) -> list[NDArray[np.float64]]:
    lists = column.combine_chunks()
    values = lists.values.to_numpy()
    return [values[start:stop] for start, stop in itertools.pairwise(lists.offsets.to_pylist())]


class SampleWriter:
    def __init__(self, path: Path) -> None:
        self._writer = parquet.RowWriter(path, SCHEMA)
        self._pending: list[tuple[int, str, PictureSample]] = []

    def add(self, episode: int, camera: str, sample: PictureSample) -> None:
        self._pending.append((episode, camera, sample))
        if len(self._pending) >= ROWS_AT_A_TIME:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            episodes, cameras, samples = zip(*self._pending, strict=True)
            levels, weights = [one.histogram.levels for one in samples], [one.histogram.weights for one in samples]
            thumbnails = [one.first for one in samples], [one.last for one in samples]
            columns = [list(episodes), list(cameras), _as_lists(levels), _as_lists(weights), *thumbnails]
            self._writer.write(pa.Table.from_arrays(columns, schema=SCHEMA))
        self._pending = []

    def close(self) -> None:
        self._flush()
        self._writer.close()


def _histograms(rows: pa.Table) -> Iterator[Histogram]:
    for levels, weights in zip(_as_arrays(rows["levels"]), _as_arrays(rows["weights"]), strict=True):
        yield Histogram(levels, weights.reshape(-1, len(levels)))


def stored_samples(path: Path, camera: str) -> Iterator[tuple[Histogram, bytes, bytes]]:
    """Returns one camera's histogram and thumbnails for each episode."""
    rows = parquet.RowFile(path, SAMPLES).read()
    rows = rows.filter(pc.equal(rows["camera"], camera))
    return zip(_histograms(rows), rows["first"].to_pylist(), rows["last"].to_pylist(), strict=True)


class Samples:
    """Reads a samples file. Its rows are in episode order, with each episode's cameras together."""

    def __init__(self, path: Path, cameras: int) -> None:
        self.path, self._cameras = path, cameras
        self._files = cache(lambda *columns: parquet.RowFile(path, SAMPLES, ["camera", *columns]))

    def _rows(self, positions: range, *columns: str) -> pa.Table:
        return self._files(*columns).slice(range(positions.start * self._cameras, positions.stop * self._cameras))

    def histograms(self, positions: range) -> dict[str, list[Histogram]]:
        rows, found = self._rows(positions, "levels", "weights"), defaultdict(list)
        for camera, histogram in zip(rows["camera"].to_pylist(), _histograms(rows), strict=True):
            found[camera].append(histogram)
        return found

    def thumbnails(self, position: int) -> dict[str, tuple[bytes, bytes]]:
        rows = self._rows(range(position, position + 1), "first", "last")
        return {row["camera"]: (row["first"], row["last"]) for row in rows.to_pylist()}

    def samples(self, position: int) -> dict[str, PictureSample]:
        """Returns an episode's samples, as far as the file stores them, for copying into another file."""
        histograms = self.histograms(range(position, position + 1))
        return {
            camera: PictureSample([], histograms[camera][0], first, last, is_black=False, is_frozen=False)
            for camera, (first, last) in self.thumbnails(position).items()
        }
