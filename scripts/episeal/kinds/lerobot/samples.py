"""A record's file of picture samples: a histogram and two thumbnails for each episode and camera."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from episeal.kinds.lerobot.payload import SAMPLES
from episeal.model.columns import as_lists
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


def as_row(episode: int, camera: str, histogram: Histogram, first: bytes, last: bytes) -> pa.Table:
    levels, weights = (
        as_lists(pa.array(values.ravel()), [values.size]) for values in (histogram.levels, histogram.weights)
    )
    return pa.Table.from_arrays([[episode], [camera], levels, weights, [first], [last]], schema=SCHEMA)


class Samples:
    """Rows lie in the order of the record's episodes, with all cameras of each together."""

    def __init__(self, path: Path, cameras: int) -> None:
        self._file, self._cameras = parquet.RowFile(path, SAMPLES), cameras

    def _rows(self, position: int) -> Iterator[pa.StructScalar]:
        rows = self._file.slice(range(position * self._cameras, (position + 1) * self._cameras))
        yield from rows.to_struct_array()

    def histograms(self, position: int) -> dict[str, Histogram]:
        found = {}
        for row in self._rows(position):
            levels = np.array(row["levels"].values)
            found[row["camera"].as_py()] = Histogram(levels, np.array(row["weights"].values).reshape(-1, len(levels)))
        return found

    def thumbnails(self, position: int) -> dict[str, tuple[bytes, bytes]]:
        return {row["camera"].as_py(): (row["first"].as_py(), row["last"].as_py()) for row in self._rows(position)}
