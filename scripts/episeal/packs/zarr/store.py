"""Writing a Zarr format 2 store from a stream, and reading one back."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray

from episeal.formats.arrays.zarr_store import open_zarr
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.packs.zarr import schema
from episeal.packs.zarr.content import ENDS, Column, Digests, pieces_of, report_lost_chunks

CHUNK_ROWS, CHUNK_BYTES = 4096, 4 * 2**20


def write_array(root: zarr.Group, name: str, column: Column, rows: int, pieces: Iterable[NDArray[Any]]) -> None:
    """Writes an array from its pieces. A per-episode array gets one row per chunk, as readers fetch one per sample."""
    row_bytes = math.prod(column.row_shape) * column.dtype.itemsize
    chunk = 1 if column.once else max(1, min(CHUNK_ROWS, CHUNK_BYTES // row_bytes, rows))
    array = root.create_array(
        name,
        shape=(rows, *column.row_shape),
        chunks=(chunk, *column.row_shape),
        dtype=column.dtype,
        compressors=Blosc("zstd", 3, Blosc.SHUFFLE),
        config={"write_empty_chunks": True},  # so that a missing chunk is always damage
    )
    pending, held, written = [], 0, 0
    for piece in pieces:
        pending.append(piece)
        held += len(piece)
        if held >= chunk or written + held == rows:
            block = np.concatenate(pending)
            whole = held if written + held == rows else held - held % chunk
            array[written : written + whole] = block[:whole]
            pending, held, written = [block[whole:]], held - whole, written + whole


@dataclass(frozen=True)
class StoredArrays:
    """A store that was read back. `arrays` describes each array as a category's manifest does."""

    lengths: list[int]
    arrays: dict[str, dict[str, Any]]
    digests: Digests
    attributes: dict[str, Any]

    @property
    def logical_bytes(self) -> int:
        return sum(math.prod(array["shape"]) * np.dtype(array["dtype"]).itemsize for array in self.arrays.values())


def read_store(path: Path, horizon: int | None, findings: Findings, file: str | None) -> StoredArrays:
    """Reads and checks every value. `horizon` is None without the schema."""
    if not (path / ".zgroup").is_file():
        raise BadInputError(Code.STORE_LAYOUT, "the folder is not a Zarr format 2 store", file)
    tree = open_zarr(path)
    ends = tree.array(ENDS).read() if ENDS in tree.names else np.empty(0)
    if ends.dtype != np.int64 or ends.ndim != 1 or not len(ends) or (np.diff(ends, prepend=0) < 0).any():
        raise BadInputError(Code.STORE_LAYOUT, f"`{ENDS}` is not a list of ascending int64", file)
    lengths, columns = np.diff(ends, prepend=0).tolist(), {}
    for name in tree.names:
        if name != ENDS:
            array, once = tree.array(name), name.startswith("obs/")
            rows = [1] * len(lengths) if once else lengths
            if array.shape[:1] != (sum(rows),) or array.dtype.kind not in "biuf":
                raise BadInputError(
                    Code.STORE_LAYOUT,
                    f"`{name}` is {array.dtype} {array.shape}, but needs {sum(rows):,} rows of numbers",
                    file,
                )
            report_lost_chunks(array, rows, findings)
            columns[name] = Column(array.dtype, array.shape[1:], once, partial(pieces_of, array, rows))
    if horizon is not None:
        schema.check_columns(columns)
    checks, digests = schema.ValueChecks(findings, horizon, file), Digests()
    arrays = {ENDS: {"dtype": "int64", "sha256": hashlib.sha256(ends.data).hexdigest(), "shape": [len(ends)]}}
    for name, column in columns.items():
        whole = hashlib.sha256()
        for number, values in column.pieces():
            checks.add(name, number, values)
            digests.add(name, number, values)
            whole.update(np.ascontiguousarray(values).data)
        arrays[name] = {"dtype": column.dtype.name, "sha256": whole.hexdigest(), "shape": list(tree.array(name).shape)}
    checks.finish(dict(enumerate(lengths)))
    return StoredArrays(lengths, arrays, digests, tree.attributes(""))
