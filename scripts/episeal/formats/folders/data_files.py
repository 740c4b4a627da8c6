"""Opens a file of numbers by its suffix: a table, JSON, NumPy's arrays, HDF5 or Zarr."""

import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from episeal.formats.arrays import is_hdf5, is_zarr
from episeal.formats.arrays.opening import open_tree
from episeal.formats.arrays.tree import Array, plain
from episeal.formats.folders.fields import AbsentFieldError, follow
from episeal.formats.folders.tables import numbers_in, read_table
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, QuotingError
from episeal.model.names import suggestion
from episeal.storage import files
from episeal.storage.failures import reading
from episeal.storage.signatures import format_by_signature

FORMATS = "CSV, parquet, JSON, JSON Lines, npy, npz, HDF5 and Zarr"
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
OBJECT_LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
NO_PICKLES = "Save its arrays of numbers with `numpy.savez`. episeal loads no pickle, as loading one runs code."


class DataFile(Protocol):
    """`fields` are its columns or arrays, in order. With `is_text`, it does not say which type a number has.

    Only the fields of one that `is_table` belong together. With `names_channels`, the name of a field with one value
    to a row is that channel's name.
    """

    fields: list[str]
    is_text: bool
    is_table: bool
    names_channels: bool

    def array(self, field: str) -> Array:
        """Return a field's values. An empty field means the file's only array."""

    def value(self, field: str) -> Any:
        """Return a field as plain Python values, for a task or a label."""


def open_data_file(root: Path, name: str) -> DataFile:
    path = root / name
    if is_zarr(path) or is_hdf5(path):
        return _Tree(path, name)
    files.require_content(path, name)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt" | ".dat":
            return _Csv(root, name)
        case ".json" | ".jsonl" | ".ndjson":
            return _Json(_json_in(root, name), name)
        case ".parquet":
            return _Parquet(path, name)
        case ".npy" | ".npz":
            return _NumPy(path, name)
    found = format_by_signature(path)
    if path.suffix.lower() in PICKLES or found == "a Python pickle":
        raise BadInputError(Code.SOURCE_FORMAT, "it is a pickle", name, NO_PICKLES)
    message = f"it is {found or 'of an unknown type'}. Numbers come from {FORMATS}"
    raise BadInputError(Code.SOURCE_FORMAT, message, name, "Give the file the suffix of its format, or convert it.")


def _json_in(root: Path, name: str) -> Any:
    """Recorders give JSON and JSON Lines each other's suffix, so a clear start decides."""
    text = files.read_text(root, name)
    is_one_value = not OBJECT_LINES.match(text) if name.lower().endswith(".json") else LIST_OF_OBJECTS.match(text)
    return files.parse_json(text, name) if is_one_value or not text.strip() else files.read_json_lines(root, name)


def in_memory(field: str, values: NDArray[Any], file: str) -> Array:
    return Array(field or Path(file).name, values, file, whole_chunks=False)


def _require(field: str, fields: list[str], file: str) -> None:
    if field not in fields:
        raise AbsentFieldError(f"it has no `{field}`: {suggestion(field, fields)}", file)


def _followed(content: Any, field: str, file: str) -> Any:
    try:
        return follow(content, field)
    except BadInputError as bad:
        bad.file = file
        raise


def as_array(values: Any, field: str, file: str) -> NDArray[Any]:
    """Return nested lists as an array of numbers, flags or texts. Nothing is padded, and null is not a number."""
    level = [values]
    while level and isinstance(level[0], list):
        lengths = [len(entry) if isinstance(entry, list) else None for entry in level]
        usual = Counter(lengths).most_common(1)[0][0]
        if odd := [place for place, length in enumerate(lengths) if length != usual]:
            message = (
                f"entry {odd[0]:,} of `{field}` has {lengths[odd[0]] or 'no list of'} values, and others have {usual}"
            )
            raise BadInputError(Code.ROWS_VALUE, message, file)
        level = [inner for entry in level for inner in entry]
    kinds = set(map(type, level))
    if kinds == {str}:
        return np.array(values, object)
    if not (kinds <= {int, float} or kinds == {bool}):
        place, value = next((place, one) for place, one in enumerate(level) if type(one) not in (int, float))
        if isinstance(value, dict):
            raise AbsentFieldError(f"`{field}` holds objects. Name one of their keys: {', '.join(value):.200}", file)
        shown = "null" if value is None else f"{value!r:.40}"
        raise QuotingError(Code.ROWS_VALUE, f"value {place:,} of `{field}` is {shown}, which is not a number", file)
    with reading(f"`{field}`", file):
        return np.array(values, bool if kinds == {bool} else np.int64 if kinds == {int} else np.float64)


class _Csv:
    is_text = is_table = True

    def __init__(self, root: Path, name: str) -> None:
        self._table = read_table(root, name)
        self.names_channels = self._table.has_headings
        # pandas writes its row numbers into a first column without a heading.
        self.fields = [column for place, column in enumerate(self._table.columns) if column or place]

    def array(self, field: str) -> Array:
        _require(field, self._table.columns, self._table.file)
        return in_memory(field, self._table.values(field), self._table.file)

    def value(self, field: str) -> Any:
        rows = [dict(zip(self._table.columns, row.cells, strict=True)) for row in self._table.rows]
        return _followed(rows, field, self._table.file)


class _Json:
    is_text = is_table = names_channels = True

    def __init__(self, content: Any, name: str) -> None:
        self._content, self._name = content, name
        first = content[0] if content and isinstance(content, list) else content
        self.fields = list(first) if isinstance(first, dict) else [""]

    def array(self, field: str) -> Array:
        values = as_array(self.value(field), field, self._name)
        return in_memory(field, numbers_in(values) if values.dtype == object else values, self._name)

    def value(self, field: str) -> Any:
        return _followed(self._content, field, self._name)


class _Parquet:
    is_text = False
    is_table = names_channels = True

    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        with reading("the parquet file", name):
            self._file = pq.ParquetFile(path)
            groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
            size = max(sum(group.total_byte_size for group in groups), 8 * self._file.metadata.num_rows)
        _refuse_large(size, name)
        self.fields = [column for column in self._file.schema_arrow.names if not column.startswith("__index_level_")]

    def array(self, field: str) -> Array:
        _require(field, self._file.schema_arrow.names, self._name)
        with reading(f"`{field}`", self._name):
            column = self._file.read([field])[field].combine_chunks()
        flat = column
        while (
            pa.types.is_list(flat.type) or pa.types.is_large_list(flat.type) or pa.types.is_fixed_size_list(flat.type)
        ):
            flat = flat.flatten()
        if pa.types.is_temporal(flat.type) and not flat.null_count:
            return in_memory(field, column.to_numpy(zero_copy_only=False), self._name)
        values = as_array(column.to_pylist(), field, self._name)
        is_number = pa.types.is_integer(flat.type) or pa.types.is_floating(flat.type)
        return in_memory(field, values.astype(flat.to_numpy().dtype) if is_number else values, self._name)

    def value(self, field: str) -> Any:
        with reading("the parquet file", self._name):
            return _followed(self._file.read().to_pylist(), field, self._name)


def _refuse_large(size: int, name: str) -> None:
    if size > limits.CHUNK_BYTES.value:
        raise BadInputError(Code.FILE_LIMIT, f"it has over {limits.CHUNK_BYTES.value:,} bytes of values", name)


class _NumPy:
    is_text = is_table = names_channels = False

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self.fields = [""]
        if zipfile.is_zipfile(path):
            with reading("the npz file", name), zipfile.ZipFile(path) as archive:
                _refuse_large(max((member.file_size for member in archive.infolist()), default=0), name)
                self.fields = [member.removesuffix(".npy") for member in archive.namelist()]

    def array(self, field: str) -> Array:
        if self.fields == [""] and field:
            raise AbsentFieldError(f"an npy file is one array, and has no `{field}`", self._name)
        _require(field, self.fields, self._name)
        with reading(f"`{field}`" if field else "the array", self._name):
            try:
                return in_memory(field, self._loaded(field), self._name)
            except ValueError as error:
                if "pickle" in str(error) or "Python objects" in str(error):
                    raise BadInputError(
                        Code.SOURCE_FORMAT, "it holds pickled objects", self._name, NO_PICKLES
                    ) from error
                raise

    def _loaded(self, field: str) -> NDArray[Any]:
        if self.fields == [""]:
            return np.asarray(np.load(self._path, mmap_mode="r", allow_pickle=False))
        with np.load(self._path, allow_pickle=False) as archive:
            return np.asarray(archive[field])

    def value(self, field: str) -> Any:
        return plain(self.array(field).read())


class _Tree:
    is_text = is_table = names_channels = False

    def __init__(self, path: Path, name: str) -> None:
        self._name = name
        self._tree = open_tree(path, name)
        self.fields = self._tree.names

    def array(self, field: str) -> Array:
        field = field.strip("/")
        _require(field, self.fields, self._name)
        return self._tree.array(field)

    def value(self, field: str) -> Any:
        """An attribute is named as if it were an array of its group."""
        group, _, key = field.strip("/").rpartition("/")
        attributes = self._tree.attributes(group)
        return attributes[key] if key in attributes else plain(self.array(field).read())
