"""The Arrow type of each feature, and conversions to and from it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.layout import PERSISTENT, Feature

LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
INTEGER_NAMES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
NUMBER_NAMES = ("bool", "float16", "float32", "float64", *INTEGER_NAMES)
NUMBER_TYPES: dict[int, str] = {pa.from_numpy_dtype(np.dtype(name)).id: name for name in NUMBER_NAMES}
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def image_column(contents: Iterable[bytes]) -> pa.Array:
    """Returns a column of embedded image files."""
    return pa.array([{"bytes": content, "path": None} for content in contents], IMAGE_TYPE)


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, LIST_TYPES)


def arrow_type(name: str, feature: Feature) -> pa.DataType:
    if feature.dtype == "image":
        return IMAGE_TYPE
    if feature.dtype == "language":
        return _language_type(timed=name == PERSISTENT)
    nested = pa.string() if feature.dtype == "string" else pa.from_numpy_dtype(np.dtype(feature.dtype))
    if len(feature.shape) == 1:
        return nested if feature.shape == [1] else pa.list_(nested, feature.shape[0])
    for _ in feature.shape:
        nested = pa.list_(nested)
    return nested


def _language_type(*, timed: bool, call: pa.DataType | None = None) -> pa.DataType:
    texts = [(name, pa.string()) for name in ("role", "content", "style")]
    time = [("timestamp", pa.float32())] if timed else []
    return pa.list_(pa.struct([*texts, *time, ("camera", pa.string()), ("tool_calls", pa.list_(call or pa.json_()))]))


def language_column(name: str, runs: list[tuple[list[dict[str, Any]], int]]) -> pa.Array:
    """Returns a language column from lists of entries, each with the number of rows that repeat it."""
    timed = name == PERSISTENT
    # Arrow cannot build JSON from Python values, but can cast text to it.
    cells = pa.array([entries for entries, _ in runs], _language_type(timed=timed, call=pa.string()))
    return cells.take(np.arange(len(runs)).repeat([count for _, count in runs])).cast(_language_type(timed=timed))


def cell_runs(column: pa.Array | pa.ChunkedArray) -> list[tuple[Any, int]]:
    """Returns the cells as Python values, each with its number of rows. A cell that all rows repeat is made once."""
    cells = whole(column)
    if len(cells) and cells.slice(1).equals(cells.slice(0, len(cells) - 1)):
        return [(cells[0].as_py(), len(cells))]
    return [(cell, 1) for cell in cells.to_pylist()]


def unnest(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, list[int]]:
    """Return a column's innermost values and the shape of a row. Raise ValueError for nulls or unequal rows."""
    values = whole(column)
    shape: list[int] = []
    while True:
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
        if isinstance(values, pa.DictionaryArray):
            values = values.dictionary_decode()
        if values.null_count:
            raise ValueError("holds a null")
        if not is_list(values.type):
            return values, shape
        shape.append(_row_length(values))
        values = flattened(values)


def flattened(lists: pa.Array) -> pa.Array:
    """Return the values in a column of lists. For a short column, a slice costs a fraction of Arrow's `flatten`."""
    if lists.null_count or not len(lists):
        return lists.flatten()
    if isinstance(lists, pa.FixedSizeListArray):
        size = lists.type.list_size
        return lists.values.slice(lists.offset * size, len(lists) * size)
    offsets = lists.offsets.to_numpy()
    return lists.values.slice(offsets[0], offsets[-1] - offsets[0])


def _row_length(lists: pa.Array) -> int:
    if len(lists):
        if pa.types.is_fixed_size_list(lists.type):
            return int(lists.type.list_size)
        offsets = lists.offsets.to_numpy()
        lengths = offsets[1:] - offsets[:-1]
        if not np.count_nonzero(lengths != lengths[0]):
            return int(lengths[0])
    raise ValueError("has rows of unequal length")


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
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
    return NUMBER_TYPES.get(kind.id)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Return a column as an array with one row per frame. A scalar column has shape (frames, 1)."""
    values = whole(column)
    shape = []
    while is_list(values.type):
        flat = flattened(values)
        shape.append(len(flat) // len(values))
        values = flat
    array: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    return array.reshape(len(column), *(shape or [1]))


def from_numpy(array: NDArray[Any]) -> pa.Array:
    shape = list(array.shape[1:]) or [1]
    return nest(pa.array(array.reshape(len(array) * math.prod(shape))), shape)


def repeated_text(text: str, rows: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), rows)


def only_text(column: pa.Array | pa.ChunkedArray) -> str | None:
    """Return the text that all rows have, if there is one. That is usual, and cheap to see."""
    texts = whole(column)
    is_constant = len(texts) and texts.slice(1).equals(texts.slice(0, len(texts) - 1))
    return texts[0].as_py() if is_constant else None


def distinct_texts(column: pa.Array | pa.ChunkedArray) -> list[str]:
    """Return each text once, in the order of the rows."""
    text = only_text(column)
    return column.unique().to_pylist() if text is None else [text]


def feature_of(values: NDArray[Any], names: list[str] | None = None) -> Feature:
    dtype = "string" if values.dtype.kind in "OU" else values.dtype.name
    return Feature(dtype=dtype, shape=list(values.shape[1:]), names=names)
