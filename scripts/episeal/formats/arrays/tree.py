"""What HDF5 and Zarr have in common."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage.failures import reading

BLOCK_BYTES = 4 * 2**20
LARGEST_SHARED_BLOCK = 64 * 2**20
LONGEST_ATTRIBUTE = 2000


class Unreadable(NamedTuple):
    """A placeholder for an array that cannot be read. It becomes a fault only when its values are needed."""

    fault: BadInputError
    shape: tuple[int, ...] = (1,)
    dtype: np.dtype[Any] = np.dtype("V0")
    chunks: None = None


class StoredChunks(NamedTuple):
    """The shape of an array's chunks, and the place in their grid of each that is stored."""

    shape: tuple[int, ...]
    places: list[tuple[int, ...]]


class Array:
    """An h5py or zarr array. `whole_chunks` means that reading part of a chunk takes the whole chunk's memory."""

    def __init__(
        self,
        name: str,
        handle: Any,
        file: str | None,
        *,
        whole_chunks: bool,
        list_chunks: Callable[[Any], StoredChunks | None] = lambda _handle: None,
    ) -> None:
        self._list_chunks = list_chunks
        self.name, self.handle, self._file, self._whole_chunks = name, handle, file, whole_chunks
        self.shape: tuple[int, ...] = tuple(handle.shape or ())
        self.dtype: np.dtype[Any] = handle.dtype
        self.row_bytes = max(1, math.prod(self.shape[1:]) * self.dtype.itemsize)
        self._chunks = getattr(handle, "shards", None) or getattr(handle, "chunks", None) or (1, *self.shape[1:])
        self.fault = handle.fault if isinstance(handle, Unreadable) else None
        if not self.fault and math.prod(self._chunks) * self.dtype.itemsize > limits.CHUNK_BYTES.value:
            message = f"a chunk of `{name}` has over {limits.CHUNK_BYTES.value:,} bytes"
            self.fault = BadInputError(Code.FILE_LIMIT, message, file)

    def stored_chunks(self) -> StoredChunks | None:
        """Returns None if the array cannot lack any."""
        with reading(f"`{self.name}`", self._file):
            return self._list_chunks(self.handle)

    def _values(self, where: Any) -> NDArray[Any]:
        if self.fault:
            raise self.fault
        with reading(f"`{self.name}`", self._file):
            return np.asarray(self.handle[where])

    def read(self, rows: range | None = None) -> NDArray[Any]:
        if (len(rows) if rows else math.prod(self.shape[:1])) * self.row_bytes > limits.CHUNK_BYTES.value:
            raise BadInputError(
                Code.FILE_LIMIT, f"`{self.name}` has over {limits.CHUNK_BYTES.value:,} bytes", self._file
            )
        values = self._values(() if rows is None else slice(rows.start, rows.stop))
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))

    def blocks(self, rows: range) -> Iterator[NDArray[Any]]:
        """Yields the rows in blocks that end where chunks do, so that none is decompressed twice."""
        chunk = self._chunks[0]
        step = 16 if self.dtype.kind == "O" else max(1, BLOCK_BYTES // (self.row_bytes * chunk)) * chunk
        if not self._whole_chunks:
            step = min(step, max(1, LARGEST_SHARED_BLOCK // self.row_bytes))
        for start in range(rows.start - rows.start % step, rows.stop, step):
            yield self.read(range(max(start, rows.start), min(start + step, rows.stop)))

    def exactly(self) -> NDArray[Any]:
        """Returns the whole array, in its stored byte order."""
        return self._values(())

    def slabs(self) -> Iterator[tuple[tuple[slice, ...], NDArray[Any]]]:
        """Yields the whole array in slabs one chunk thick, across whichever axis makes them smallest."""
        axis = min(range(len(self.shape)), key=lambda axis: self._chunks[axis] / self.shape[axis])
        for start in range(0, self.shape[axis], self._chunks[axis]):
            where = (*[slice(None)] * axis, slice(start, start + self._chunks[axis]))
            values = self._values(where)
            yield where, values.astype(values.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True)
class Tree:
    """The arrays and groups of a file or store. `names` and `groups` are their paths. `file` is None for a folder."""

    file: str | None
    names: list[str]
    groups: list[str]
    open_array: Callable[[str], Array]
    raw_attributes: Callable[[str], dict[str, Any]]

    @cached_property
    def _by_group(self) -> dict[str, list[str]]:
        below: dict[str, list[str]] = {}
        for name in self.names:
            parts = name.split("/")
            for depth in range(len(parts)):
                below.setdefault("/".join(parts[:depth]), []).append("/".join(parts[depth:]))
        return below

    def below(self, group: str) -> list[str]:
        return self._by_group.get(group, [])

    def array(self, group: str, name: str = "") -> Array:
        path = f"{group}/{name}".strip("/")
        with reading(f"`{path}`", self.file):
            return self.open_array(path)

    def require_readable(self, names: Iterable[str]) -> None:
        for name in names:
            if fault := self.array(name).fault:
                raise fault

    def attributes(self, group: str) -> dict[str, Any]:
        if group and group not in self._by_group and group not in self.groups:
            return {}
        with reading(f"the attributes of `{group or '/'}`", self.file):
            return {plain(key): plain(value) for key, value in self.raw_attributes(group).items()}


def plain(value: Any) -> Any:
    """Converts a value to one that JSON can hold."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    is_json = value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)


def brief(values: dict[str, Any]) -> dict[str, Any]:
    """Replaces long values, such as a model's XML, with a placeholder for the manifest."""
    return {
        key: value if not limits.is_too_deep(value) and len(str(value)) <= LONGEST_ATTRIBUTE else "(too long to keep)"
        for key, value in values.items()
    }
