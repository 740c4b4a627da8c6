"""The Arrow type of each feature, and conversions to and from it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.model.layout import Feature

IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def image_column(contents: Iterable[bytes]) -> pa.Array:
    """Returns a column of embedded image files."""
    return pa.array([{"bytes": content, "path": None} for content in contents], IMAGE_TYPE)


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def arrow_type(name: str, feature: Feature) -> pa.DataType:
    if feature.dtype == "image":
        return IMAGE_TYPE
    if feature.dtype == "language":
        return _language_type(timed=name == "language_persistent")
    nested = pa.string() if feature.dtype == "string" else pa.from_numpy_dtype(np.dtype(feature.dtype))
    if len(feature.shape) == 1:
        return nested if feature.shape == [1] else pa.list_(nested, feature.shape[0])
    for _ in feature.shape:
        nested = pa.list_(nested)
    return nested


def _language_type(*, timed: bool) -> pa.DataType:
    texts = [(name, pa.string()) for name in ("role", "content", "style")]
    time = [("timestamp", pa.float32())] if timed else []
    return pa.list_(pa.struct([*texts, *time, ("camera", pa.string()), ("tool_calls", pa.list_(pa.json_()))]))


def unnest(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, list[int]]:
    """Return a column's innermost values and the shape of a row. Raise ValueError for nulls or unequal rows."""
    values = _whole(column)
    shape: list[int] = []
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if values.null_count:
            raise ValueError("holds a null")
        if not is_list(values.type):
            return values, shape
        shape.append(_row_length(values))
        values = values.flatten()


def _row_length(lists: pa.Array) -> int:
    if len(lists) and pa.types.is_fixed_size_list(lists.type):
        return int(lists.type.list_size)
    lengths = pc.list_value_length(lists).to_numpy()
    if not len(lengths) or lengths.min() != lengths.max():
        raise ValueError("has rows of unequal length")
    return int(lengths[0])


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column as one array. `combine_chunks` would copy even a single chunk."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def nest(values: pa.Array, shape: list[int]) -> pa.Array:
    """Nest flat values as a column of the type that `arrow_type` gives."""
    if len(shape) == 1:
        return values if shape == [1] else pa.FixedSizeListArray.from_arrays(values, shape[0])
    return as_lists(values, shape)


def as_lists(values: pa.Array, shape: list[int]) -> pa.Array:
    for length in reversed(shape):
        values = pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)
    return values


def dtype_name(values: pa.Array) -> str | None:
    """LeRobot's name for the type of flat values, if it has one."""
    kind = values.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return "string"
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return str(values.slice(0, 0).to_numpy(zero_copy_only=False).dtype.name)
    return None


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a column as an array with one row per frame. A scalar column has shape (frames, 1)."""
    values = _whole(column)
    shape = []
    while is_list(values.type):
        flat = values.flatten()
        shape.append(len(flat) // len(values))
        values = flat
    array: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    return array.reshape(len(column), *(shape or [1]))


def from_numpy(array: NDArray[Any]) -> pa.Array:
    shape = list(array.shape[1:]) or [1]
    return nest(pa.array(array.reshape(len(array) * math.prod(shape))), shape)


def repeated_text(text: str, rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), rows)


def feature_of(values: NDArray[Any], names: list[str] | None = None) -> Feature:
    dtype = "string" if values.dtype.kind in "OU" else values.dtype.name
    return Feature(dtype=dtype, shape=list(values.shape[1:]), names=names)
