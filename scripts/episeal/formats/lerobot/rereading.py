"""Reads an episode's numbers and tasks a second time, for the proof. It finds them by `episode_index` alone."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.episode_table import Listed
from episeal.formats.lerobot.info import Info
from episeal.formats.reading import Reading
from episeal.model.columns import unnest
from episeal.model.episode import Reread
from episeal.model.layout import TASK_COLUMN, Layout
from episeal.storage.parquet import RowFile


def _numbers(rows: pa.Table, name: str) -> NDArray[Any]:
    return np.asarray(unnest(rows[name])[0].to_numpy(zero_copy_only=False)).reshape(len(rows), -1)


class _Places(NamedTuple):
    """The episodes of a file, in order of their numbers."""

    numbers: NDArray[np.int64]
    first_rows: NDArray[np.intp]
    lengths: NDArray[np.intp]

    def rows_of(self, number: int) -> range | None:
        place = self.numbers.searchsorted(number)
        if place == len(self.numbers) or self.numbers[place] != number:
            return None
        first = int(self.first_rows[place])
        return range(first, first + int(self.lengths[place]))


def _open(root: Path, columns: list[str], name: str) -> tuple[RowFile, _Places | None]:
    file = RowFile(root / name, name, columns)
    if "episode_index" not in file.schema.names or not file.rows:
        return file, None
    numbers = _numbers(file.read(["episode_index"]), "episode_index").astype(np.int64)
    return file, _Places(*np.unique(numbers, return_index=True, return_counts=True))


class Rereader:
    def __init__(self, reading: Reading, info: Info, layout: Layout, names: list[str], tasks: dict[int, str]) -> None:
        self._reading, self._info, self._layout, self._names, self._tasks = reading, info, layout, set(names), tasks
        self._numeric = [name for name, feature in layout.values.items() if feature.is_numeric]
        self._opened = lru_cache(1)(partial(_open, reading.path, [*self._numeric, TASK_COLUMN]))

    def episode(self, entry: Listed, data_file: str) -> Reread | None:
        file, places = self._opened(data_file)
        if places is None:
            return None
        if (span := places.rows_of(entry.number)) is None:
            return Reread(0, {}, videos={}, pictures={})
        rows = file.slice(span)
        tasks = None
        videos = {}
        if TASK_COLUMN in rows.column_names and not self._reading.tasks.given_for(entry.number):
            tasks = list(map(self._tasks.get, _numbers(rows, TASK_COLUMN).astype(np.int64).ravel().tolist()))
        for camera in self._layout.videos:
            name = paths.fill(self._info.video_path, entry.pointer(f"videos/{camera}", self._info), camera)
            seconds = 0 if self._info.is_v2 else entry.real(f"videos/{camera}/from_timestamp")
            if name in self._names and seconds is not None:  # or else the reader has repaired the pointer
                videos[camera] = name, round(seconds * self._info.fps)
        ends = {name: _numbers(rows, name).take((0, -1), axis=0) for name in self._numeric}
        return Reread(len(rows), ends, videos=videos, pictures={}, tasks=tasks)
