"""The pieces of a LeRobot v3.0 dataset: numbered rows, the episode table, statistics and metadata."""

import itertools
import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.labels import NO_LABEL, write_label_table
from episeal.model.columns import arrow_type, as_lists
from episeal.model.layout import Layout
from episeal.statistics.exact import Summary
from episeal.storage import files, parquet

DATA_FILE_MIB = 32
VIDEO_FILE_MIB = 200
# A row group adds about 1 kB to the footer, which every reader loads. So tiny episodes share one.
TINY_EPISODE_BYTES = 4 * 2**10
SHARED_GROUP_BYTES = 32 * 2**10
EPISODE_TABLE = paths.EPISODES_V3.format(**paths.pointer_to(0))

Texts = dict[str, dict[str, int]]
"""The index of each text, by label table."""


class Start(NamedTuple):
    """Where a data file begins in its dataset."""

    file: int = 0
    episode: int = 0
    row: int = 0


class Entry(NamedTuple):
    """An episode in the episode table. `videos` has each camera's file number, and the first frame there."""

    frames: int
    tasks: list[str]
    videos: dict[str, tuple[int, int]]


def data_name(number: int) -> str:
    return paths.DATA_V3.format(**paths.pointer_to(number))


def video_name(camera: str, number: int) -> str:
    return paths.VIDEO_V3.format(video_key=camera, **paths.pointer_to(number))


def data_schema(layout: Layout) -> pa.Schema:
    columns = {name: feature for name, feature in layout.all_features.items() if feature.dtype != "video"}
    schema = pa.schema([(name, arrow_type(name, feature)) for name, feature in columns.items()])
    # `datasets` infers every other type, and spells lists differently from one release to the next.
    images = {name: {"_type": "Image"} for name, feature in columns.items() if feature.dtype == "image"}
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": images}})}) if images else schema


def _without_folders(images: pa.ChunkedArray) -> pa.ChunkedArray:
    """An embedded image may name the folder that it was recorded in, which is not ours to publish."""
    paths = pc.struct_field(images, "path")
    names = pc.replace_substring_regex(paths, r"^.*[/\\]", "")
    if names.equals(paths):
        return images
    return pc.make_struct(pc.struct_field(images, "bytes"), names, field_names=["bytes", "path"]).cast(images.type)


def numbered_rows(rows: pa.Table, layout: Layout, lengths: list[int], start: Start, texts: Texts) -> pa.Table:
    """Returns the rows of consecutive episodes, with index columns added and texts replaced by their indices."""
    offsets = np.arange(len(rows))
    frame_index = offsets - np.repeat(np.cumsum(lengths) - lengths, lengths)
    numbers = {
        "timestamp": (frame_index / layout.fps).astype(np.float32),
        "frame_index": frame_index,
        "episode_index": start.episode + np.repeat(np.arange(len(lengths)), lengths),
        "index": start.row + offsets,
    }
    for name, table in layout.labels.items():
        coded = rows[name].dictionary_encode().combine_chunks()
        lookup = pa.array([texts[table][text] for text in coded.dictionary.to_pylist()], pa.int64())
        numbers[name] = lookup.take(coded.indices).fill_null(NO_LABEL)
    images = {name: _without_folders(rows[name]) for name, feature in layout.values.items() if feature.dtype == "image"}
    schema, changed = data_schema(layout), numbers | images
    return pa.Table.from_arrays(
        [changed[name] if name in changed else rows[name] for name in schema.names], schema=schema
    )


def frame_bytes(layout: Layout) -> int:
    """Returns the size of one row's numbers."""
    numbers = (feature for feature in layout.all_features.values() if feature.is_numeric)
    return sum(feature.size * np.dtype(feature.dtype).itemsize for feature in numbers)


def _group_lengths(lengths: list[int], sizes: list[int]) -> list[int]:
    groups: list[int] = []
    room = 0
    for length, size in zip(lengths, sizes, strict=True):
        is_tiny = size < TINY_EPISODE_BYTES
        if not is_tiny or size > room:
            groups.append(0)
            room = SHARED_GROUP_BYTES if is_tiny else 0
        groups[-1] += length
        room -= size
    return groups


def write_rows(path: Path, rows: pa.Table, *, lengths: list[int], sizes: list[int]) -> None:
    """Writes a data file with a row group for each episode, so that a reader can fetch one without the others.

    `lengths` are the episodes' numbers of rows, and `sizes` their bytes.
    """
    bounds = itertools.accumulate(_group_lengths(lengths, sizes), initial=0)
    with closing(parquet.RowWriter(path, rows.schema)) as file:
        for first, stop in itertools.pairwise(bounds):
            file.write_group(rows.slice(first, stop - first))


def episode_entries(layout: Layout, entries: list[Entry], start: Start) -> pa.Table:
    """Returns the episode table's rows for one data file, without statistics."""
    lengths = np.array([entry.frames for entry in entries])
    ends = start.row + lengths.cumsum()

    def pointers(prefix: str, numbers: Any) -> dict[str, Any]:
        chunks, within = np.divmod(np.broadcast_to(numbers, len(entries)), paths.CHUNK_SIZE)
        return {f"{prefix}/chunk_index": chunks, f"{prefix}/file_index": within}

    columns = {
        "episode_index": start.episode + np.arange(len(entries)),
        "tasks": [entry.tasks for entry in entries],
        "length": lengths,
        **pointers("data", start.file),
        "dataset_from_index": ends - lengths,
        "dataset_to_index": ends,
    }
    for camera in layout.videos:
        numbers, firsts = np.array([entry.videos[camera] for entry in entries]).T
        columns |= pointers(f"videos/{camera}", numbers)
        # From frame counts, since sums of durations drift off the frames.
        columns[f"videos/{camera}/from_timestamp"] = firsts / layout.fps
        columns[f"videos/{camera}/to_timestamp"] = (firsts + lengths) / layout.fps
    return pa.table(columns | pointers("meta/episodes", 0))


def statistics_columns(layout: Layout, of_episodes: dict[str, Summary]) -> pa.Table:
    """Returns the episode table's `stats/` columns. Each statistic comes as (episodes, channels)."""
    columns = {}
    for feature, summary in of_episodes.items():
        for name, values in summary.items():
            shape = [values.shape[1], *([1, 1] if feature in layout.cameras and name != "count" else [])]
            columns[f"stats/{feature}/{name}"] = as_lists(pa.array(values.ravel()), shape)
    return pa.table(columns)


def side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])


def write_episode_table(root: Path, pieces: Iterable[pa.Table]) -> None:
    remaining = iter(pieces)
    first = next(remaining)
    with files.replacing(root / EPISODE_TABLE) as partial:
        writer = parquet.RowWriter(partial, first.schema)
        for piece in itertools.chain([first], remaining):
            writer.write(piece)
        writer.close()


def write_metadata(
    root: Path, layout: Layout, end: Start, texts: Texts, documents: dict[str, Any], split: str = "train"
) -> None:
    """Writes the label tables, modality.json and info.json. `end` is where the next data file would begin."""
    for table, numbers in texts.items():
        write_label_table(root, table, list(numbers))
    if "modality" in documents:
        files.write_json(root / paths.MODALITY, documents["modality"])
    files.write_json(root / paths.INFO, _info(layout, end, len(texts["tasks"]), documents, split))


def _info(layout: Layout, end: Start, tasks: int, documents: dict[str, Any], split: str) -> dict[str, Any]:
    return {
        "codebase_version": "v3.0",
        "robot_type": layout.robot_type,
        "fps": layout.fps,
        "total_episodes": end.episode,
        "total_frames": end.row,
        "total_tasks": tasks,
        "splits": {split: f"0:{end.episode}"},
        "chunks_size": paths.CHUNK_SIZE,
        "data_files_size_in_mb": DATA_FILE_MIB,
        "video_files_size_in_mb": VIDEO_FILE_MIB,
        "data_path": paths.DATA_V3,
        "video_path": paths.VIDEO_V3 if layout.videos else None,
        "features": layout.all_features,
    } | ({"tools": documents["tools"]} if "tools" in documents else {})


def _shaped(summary: Summary, *, is_camera: bool) -> dict[str, list[Any]]:
    return {
        name: (values[:, None, None] if is_camera and name != "count" else values).tolist()
        for name, values in summary.items()
    }


def write_statistics(
    root: Path, layout: Layout, overall: dict[str, Summary], name_in_dataset: str = paths.STATS
) -> None:
    shaped = {name: _shaped(summary, is_camera=name in layout.cameras) for name, summary in overall.items()}
    files.write_json(root / name_in_dataset, shaped)
