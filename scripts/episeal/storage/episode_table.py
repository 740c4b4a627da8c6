"""The table of episodes on disk: an Arrow file with a column for each field of `EpisodeRow`.

A part writes the columns that describe its episodes. The gate adds those that place them in a release.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pydantic_core

from episeal.model.episode_row import EpisodeRow
from episeal.model.measures import Measures
from episeal.storage.python_values import rows_of, values_of

TEXT = pa.string()
WHOLE = pa.int64()
REAL = pa.float64()
JSON_COLUMNS = ("notes", "metadata", "streams")  # their content differs from one format to the next

CLIP = pa.struct(
    {
        "file": TEXT,
        "start": WHOLE,
        "packets": TEXT,
        "made": TEXT,
        "source_file": TEXT,
        "source_start": WHOLE,
        "delay_frames": WHOLE,
        "psnr": REAL,
        "first_picture": TEXT,
        "retried": pa.bool_(),
        "margins": pa.list_(WHOLE),
        "trimmed_frames": pa.list_(WHOLE),
    }
)
OF_A_PART = {
    "number": WHOLE,
    "first_row": WHOLE,
    "frames": WHOLE,
    "tasks": pa.list_(TEXT),
    "fingerprint": pa.struct({"rows": TEXT, "tasks": TEXT, "pictures": pa.map_(TEXT, TEXT)}),
    "drift": REAL,
    "source_file": TEXT,
    "look": TEXT,
    "source_rows": pa.struct({"first": WHOLE, "last": WHOLE, "frames": WHOLE}),
    "source_steps": pa.list_(WHOLE),
    "subtasks": pa.list_(pa.struct({"frame": WHOLE, "text": TEXT})),
    "measures": pa.struct(dict.fromkeys(Measures._fields, REAL) | {"camera_swapped": pa.bool_()}),
    "group": TEXT,
    "other_bytes": WHOLE,
    "clips": pa.map_(TEXT, CLIP),
    "scores": pa.map_(TEXT, TEXT),
    **dict.fromkeys(JSON_COLUMNS, TEXT),
}
OF_A_RELEASE = OF_A_PART | {
    "record": TEXT,
    "position": WHOLE,
    "rows_sha256": TEXT,
    "samples_sha256": TEXT,
    "traces_sha256": TEXT,
    "clips_sha256": pa.map_(TEXT, TEXT),
    "videos": pa.map_(TEXT, pa.list_(WHOLE)),
    "listed_tasks": pa.list_(TEXT),
    "split": TEXT,
    "has_named_split": pa.bool_(),
    "robot": TEXT,
}


def write_table(path: Path, episodes: Sequence[EpisodeRow], columns: dict[str, pa.DataType]) -> None:
    rows = [episode.model_dump() for episode in episodes]
    for row in rows:
        row |= {name: pydantic_core.to_json(row[name], inf_nan_mode="null") for name in JSON_COLUMNS}
    table = pa.Table.from_pylist(rows, pa.schema(columns))
    with pa.ipc.new_file(str(path), table.schema) as file:
        file.write(table)


def read_table(path: Path) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def read_columns(path: Path, names: Sequence[str] = ()) -> dict[str, list[Any]]:
    """Return the named columns, or all of them, as Python values."""
    table = read_table(path)
    columns = {name: values_of(table[name]) for name in names or table.column_names}
    for name in columns.keys() & JSON_COLUMNS:
        columns[name] = json.loads(f"[{','.join(columns[name])}]")
    return columns


def read_rows(path: Path) -> list[dict[str, Any]]:
    return rows_of(read_columns(path))


def read_episodes(path: Path) -> list[EpisodeRow]:
    return list(map(EpisodeRow.model_validate, read_rows(path)))
