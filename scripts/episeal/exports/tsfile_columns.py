"""Flattens features into TsFile columns, and avoids the cases in which that library silently writes wrong data."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from episeal.model.codes import Code
from episeal.model.columns import unnest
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


def as_table(rows: pa.Table, flattened: list[Flattened]) -> pa.Table:
    """Flatten whole episodes. The tags are in the schema's order, since the library matches them by position."""
    columns = {TIME: _times(rows)} | {tag: rows[tag].combine_chunks().cast(pa.string()) for tag in TAGS}
    for one in flattened:
        values = unnest(rows[one.feature])[0].cast(one.dtype)
        by_column = values.to_numpy(zero_copy_only=False).reshape(len(rows), -1).T.copy()
        columns |= {name: pa.array(column, values.type) for name, column in zip(one.columns, by_column, strict=True)}
    return pa.table(columns)


def _times(rows: pa.Table) -> pa.Array:
    times = np.rint(rows["timestamp"].to_numpy().astype(np.float64) * 1000).astype(np.int64)
    episodes = rows["episode_index"].to_numpy()
    if (collide := (np.diff(times) <= 0) & (np.diff(episodes) == 0)).any():
        row = int(collide.argmax())
        frame = rows["frame_index"][row].as_py()
        message = f"rows {frame} and {frame + 1} of episode {episodes[row]} are both at {times[row]} ms"
        raise BadInputError(Code.EXPORT_FEATURE, message, remedy="Lower the dataset's `fps` to below 1,000.")
    return pa.array(times)


def spans_of(lengths: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def episode_digests(table: pa.Table, spans: list[slice]) -> list[str]:
    """Return for each episode a checksum of every bit of every column. The order of the columns does not affect it."""
    digests = [hashlib.sha256() for _ in spans]
    for name in sorted(table.column_names):
        column = table[name].cast(pa.int64()) if name == TIME else table[name]
        label = name.encode()
        for digest, content in zip(digests, _contents(column, spans), strict=True):
            digest.update(label)
            digest.update(content)
    return [digest.hexdigest() for digest in digests]


def _contents(column: pa.ChunkedArray, spans: list[slice]) -> Iterator[Any]:
    """Yield each span's bytes. Text, and numbers with a null among them, are spelled out."""
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if is_number and not column.null_count:
        values = column.to_numpy()
        yield from (values[span] for span in spans)
        return
    for span in spans:
        piece = column[span]
        values = piece.to_numpy()
        yield values if is_number and not piece.null_count else repr(values.tolist()).encode()
