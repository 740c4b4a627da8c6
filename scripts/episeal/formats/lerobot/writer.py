"""Writes a LeRobot v3.0 dataset from an ordered stream of episodes."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.labels import NO_LABEL, write_label_table
from episeal.model.columns import arrow_type, as_lists
from episeal.model.episode import Episode
from episeal.model.layout import Layout
from episeal.statistics.exact import Summary
from episeal.storage import files, parquet

DATA_FILE_MIB = 100
VIDEO_FILE_MIB = 200
EPISODE_TABLE = paths.EPISODES_V3.format(**paths.pointer_to(0))
EPISODES_AT_A_TIME = 500

PlaceVideo = Callable[[Path, str], None]
"""Puts a video file into the dataset under the given name."""


def data_schema(layout: Layout) -> pa.Schema:
    columns = {name: feature for name, feature in layout.all_features.items() if feature.dtype != "video"}
    schema = pa.schema([(name, arrow_type(name, feature)) for name, feature in columns.items()])
    # `datasets` infers every other type, and spells lists differently from one release to the next.
    images = {name: {"_type": "Image"} for name, feature in columns.items() if feature.dtype == "image"}
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": images}})}) if images else schema


class Numbering:
    """Gives episodes, rows and texts their numbers, in order of first appearance."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.episodes = self.frames = 0
        self.texts: dict[str, dict[str, int]] = {table: {} for table in layout.labels.values()}

    def add(self, episode: Episode, schema: pa.Schema) -> tuple[pa.Table, list[str]]:
        """The episode's rows with all their numbers, and the tasks to list for it."""
        frame_index = np.arange(episode.frames)
        numbers = {
            "timestamp": (frame_index / self._layout.fps).astype(np.float32),
            "frame_index": frame_index,
            "episode_index": np.full(episode.frames, self.episodes),
            "index": self.frames + frame_index,
        }
        tasks: list[str] = []
        for name, table in self._layout.labels.items():
            coded, known = episode.rows[name].combine_chunks().dictionary_encode(), self.texts[table]
            texts = coded.dictionary.to_pylist()
            lookup = pa.array([known.setdefault(text, len(known)) for text in texts], pa.int64())
            numbers[name] = lookup.take(coded.indices).fill_null(NO_LABEL)
            tasks += texts if table == "tasks" else []
        self.episodes += 1
        self.frames += episode.frames
        columns = [numbers[name] if name in numbers else episode.rows[name] for name in schema.names]
        return pa.Table.from_arrays(columns, schema=schema), list(dict.fromkeys(tasks))


def write_dataset(
    root: Path,
    layout: Layout,
    episodes: Iterable[Episode],
    place_video: PlaceVideo,
    documents: dict[str, Any],
    split: str = "train",
) -> None:
    """Writes all but the statistics. Each video file of the episodes becomes one of the dataset, whole."""
    numbering, schema = Numbering(layout), data_schema(layout)
    data = _RollingFiles(root, schema)
    file_numbers: dict[str, dict[Path, int]] = {camera: {} for camera in layout.videos}
    entries = []
    for episode in episodes:
        number, first_row = numbering.episodes, numbering.frames
        table, tasks = numbering.add(episode, schema)
        entry = {"episode_index": number, "tasks": tasks, "length": episode.frames}
        entry |= _prefixed("data", data.write(table))
        entry |= {"dataset_from_index": first_row, "dataset_to_index": numbering.frames}
        for camera, numbers in file_numbers.items():
            window = episode.windows[camera]
            is_new = window.path not in numbers
            pointer = paths.pointer_to(numbers.setdefault(window.path, len(numbers)))
            if is_new:
                place_video(window.path, paths.VIDEO_V3.format(video_key=camera, **pointer))
            # From frame counts, since sums of durations drift off the frames.
            times = {
                "from_timestamp": window.start / layout.fps,
                "to_timestamp": (window.start + episode.frames) / layout.fps,
            }
            entry |= _prefixed(f"videos/{camera}", pointer | times)
        entries.append(entry | _prefixed("meta/episodes", paths.pointer_to(0)))
    data.close()

    parquet.write_table(root / EPISODE_TABLE, pa.Table.from_pylist(entries))
    for table_name, texts in numbering.texts.items():
        write_label_table(root, table_name, list(texts))
    if "modality" in documents:
        files.write_json(root / paths.MODALITY, documents["modality"])
    files.write_json(root / paths.INFO, _info(layout, numbering, documents, split))


def _prefixed(prefix: str, cells: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in cells.items()}


def _info(layout: Layout, numbering: Numbering, documents: dict[str, Any], split: str) -> dict[str, Any]:
    return {
        "codebase_version": "v3.0",
        "robot_type": layout.robot_type,
        "fps": layout.fps,
        "total_episodes": numbering.episodes,
        "total_frames": numbering.frames,
        "total_tasks": len(numbering.texts["tasks"]),
        "splits": {split: f"0:{numbering.episodes}"},
        "chunks_size": paths.CHUNK_SIZE,
        "data_files_size_in_mb": DATA_FILE_MIB,
        "video_files_size_in_mb": VIDEO_FILE_MIB,
        "data_path": paths.DATA_V3,
        "video_path": paths.VIDEO_V3 if layout.videos else None,
        "features": layout.all_features,
    } | ({"tools": documents["tools"]} if "tools" in documents else {})


class _RollingFiles:
    def __init__(self, root: Path, schema: pa.Schema) -> None:
        self._root, self._schema = root, schema
        self._writer: parquet.RowWriter | None = None
        self._number, self._bytes = -1, 0

    def write(self, table: pa.Table) -> paths.Pointer:
        if self._writer is None or self._bytes + table.nbytes > DATA_FILE_MIB * 2**20:
            self.close()
            self._number, self._bytes = self._number + 1, 0
            path = self._root / paths.DATA_V3.format(**paths.pointer_to(self._number))
            self._writer = parquet.RowWriter(path, self._schema)
        self._writer.write(table)
        self._bytes += table.nbytes
        return paths.pointer_to(self._number)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _shaped(summary: Summary, *, is_camera: bool) -> dict[str, list[Any]]:
    return {
        name: (values[:, None, None] if is_camera and name != "count" else values).tolist()
        for name, values in summary.items()
    }


def write_episode_statistics(root: Path, layout: Layout, of_episodes: Iterable[dict[str, Summary]]) -> None:
    """Adds the `stats/` columns to the episode table that `write_dataset` wrote."""
    path, cameras = root / EPISODE_TABLE, layout.cameras
    entries = parquet.RowFile(path, EPISODE_TABLE).read()
    statistics = iter(of_episodes)
    with files.replacing(path) as partial:
        writer = None
        for first in range(0, len(entries), EPISODES_AT_A_TIME):
            table = entries.slice(first, EPISODES_AT_A_TIME)
            part = [next(statistics) for _ in range(len(table))]
            columns = dict(zip(table.column_names, table.columns, strict=True))
            for feature, summary in part[0].items():
                for name in summary:
                    values = np.stack([episode[feature][name] for episode in part])
                    shape = [values.shape[1], 1, 1] if feature in cameras and name != "count" else values.shape[1:]
                    columns[f"stats/{feature}/{name}"] = as_lists(pa.array(values.ravel()), list(shape))
            table = pa.table(columns)
            writer = writer or parquet.RowWriter(partial, table.schema)
            writer.write(table)
        assert writer
        writer.close()


def write_statistics(
    root: Path, layout: Layout, overall: dict[str, Summary], name_in_dataset: str = paths.STATS
) -> None:
    shaped = {name: _shaped(summary, is_camera=name in layout.cameras) for name, summary in overall.items()}
    files.write_json(root / name_in_dataset, shaped)
