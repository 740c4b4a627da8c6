"""Flattens features into TsFile columns, and avoids the cases in which that library silently writes wrong data."""

import hashlib
import operator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from episeal.model.codes import Code
from episeal.model.columns import unnest
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout

TIME, TAGS, SAMPLE = "time", ("episode_index", "task_index"), "sample_index"
ALWAYS_VECTORS = ("state", "observation.state", "action", "actions")
# TsFile lacks the narrow types and does not cast. Each one maps to a wider type that holds all its values.
WIDENED = dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32") | {
    "bool": "int64",
    "uint32": "int64",
    "float16": "float32",
}
SUPPORTED = ("int32", "int64", "float32", "float64", "string")


class Flattened(NamedTuple):
    feature: str
    dtype: str
    columns: list[str]
    is_vector: bool


def flatten(layout: Layout, lists_of_one: set[str]) -> list[Flattened]:
    """Return each feature's columns, scalars before vectors. An array of several axes is flattened row-major."""
    found = [Flattened("frame_index", "int64", ["frame_index"], False), Flattened("index", "int64", [SAMPLE], False)]
    for name, feature in layout.features.items():
        if feature.is_camera or feature.dtype == "language":
            continue
        if (dtype := WIDENED.get(feature.dtype, feature.dtype)) not in SUPPORTED:
            raise BadInputError(
                Code.EXPORT_FEATURE, f"TsFile has no type that holds `{name}`, which is {feature.dtype}"
            )
        # An upper-case letter in the name would make the library write the column as nulls.
        stem = name.lower().replace(".", "_")
        is_vector = feature.shape != [1] or name in (*ALWAYS_VECTORS, *lists_of_one)
        found.append(
            Flattened(name, dtype, [f"{stem}_{i}" for i in range(feature.size)] if is_vector else [stem], is_vector)
        )
    owners = {TIME: "the time column", **{tag: f"the tag {tag}" for tag in TAGS}}
    for one in found:
        for column in one.columns:
            if (owner := owners.setdefault(column, f"`{one.feature}`")) != f"`{one.feature}`":
                raise BadInputError(
                    Code.EXPORT_FEATURE, f"`{one.feature}` and {owner} would both be the column `{column}`"
                )
    return sorted(found, key=lambda one: one.is_vector)


def as_table(episode: Episode, flattened: list[Flattened]) -> pa.Table:
    """Return an episode's rows. The tags are in the schema's order, since the library matches them by position."""
    times = np.rint(episode.counters["timestamp"].astype(np.float64) * 1000).astype(np.int64)
    if (collide := np.diff(times) <= 0).any():
        row = int(collide.argmax())
        message = f"rows {row} and {row + 1} of episode {episode.number} are both at {times[row]} ms"
        raise BadInputError(Code.EXPORT_FEATURE, message, remedy="Lower the dataset's `fps` to below 1,000.")
    columns = {TIME: pa.array(times)} | {tag: pa.array(episode.counters[tag]).cast(pa.string()) for tag in TAGS}
    for one in flattened:
        values = (
            pa.array(episode.counters[one.feature])
            if one.feature in episode.counters
            else unnest(episode.rows[one.feature])[0]
        )
        values, width = values.cast(one.dtype), len(one.columns)
        by_column = values.take(np.arange(len(values)).reshape(-1, width).T.ravel())
        columns |= {name: by_column.slice(i * episode.frames, episode.frames) for i, name in enumerate(one.columns)}
    return pa.table(columns)


def table_digest(table: pa.Table) -> str:
    """Return a checksum of every bit of every column. The order of the columns does not affect it."""
    digest = hashlib.sha256()
    columns = zip(table.column_names, table.combine_chunks().to_batches()[0].columns, strict=True)
    for name, found in sorted(columns, key=operator.itemgetter(0)):
        column = found.cast(pa.int64()) if name == TIME else found
        is_text = column.null_count or not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type))
        digest.update(name.encode())
        digest.update(repr(column.to_numpy(zero_copy_only=False).tolist()).encode() if is_text else column.to_numpy())
    return digest.hexdigest()
