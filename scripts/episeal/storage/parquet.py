"""Reading parquet files by ranges of rows, and writing them reproducibly."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage import files
from episeal.storage.failures import raise_if_machine_failure
from episeal.storage.signatures import refuse_other_format

ROW_GROUP_BYTES = 16 * 2**20
LARGE_GROUP_BYTES = 4 * ROW_GROUP_BYTES


class RowFile:
    """Reads a parquet file by ranges of rows.

    It keeps the last row groups, so reading episodes in order reads each group once. If `columns` is set, `slice` reads
    only those.
    """

    def __init__(self, path: Path, name: str, columns: list[str] | None = None) -> None:
        self.path, self.name, self.columns = path, name, columns
        files.require_content(path, name)
        with self._explained():
            self._file = pq.ParquetFile(
                pa.OSFile(str(path)), page_checksum_verification=True, pre_buffer=False, buffer_size=2**20
            )
            self.schema: pa.Schema = self._file.schema_arrow
        if len(set(self.schema.names)) < len(self.schema.names):
            raise BadInputError(Code.FILE_UNREADABLE, "two columns have the same name", name)
        groups = list(map(self._file.metadata.row_group, range(self._file.num_row_groups)))
        self._bounds = np.cumsum([0, *(group.num_rows for group in groups)])
        self._sizes = [group.total_byte_size for group in groups]
        self._groups: dict[int, pa.Table] = {}
        self.rows = int(self._bounds[-1])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise_if_machine_failure(error)
            refuse_other_format(self.path, self.name, "a parquet file")
            cause = f"the parquet file is damaged ({str(error).strip().splitlines()[0]})"
            if "magic bytes" in str(error) or "file size is" in str(error):
                cause = "the parquet file has no footer: it was cut short, or its writer was never closed"
            raise BadInputError(Code.FILE_UNREADABLE, cause, self.name) from error

    def read(self, columns: list[str] | None = None) -> pa.Table:
        with self._explained():
            if max(self._sizes, default=0) > LARGE_GROUP_BYTES:
                return pa.concat_tables(self._read_group(group, columns) for group in range(len(self._sizes)))
            return _validated(self._file.read(columns, use_threads=False))

    def _read_group(self, group: int, columns: list[str] | None) -> pa.Table:
        """Decoding lists takes several times their size, so a large group, as one of depth maps, is read in pieces."""
        rows, size = int(self._bounds[group + 1] - self._bounds[group]), self._sizes[group]
        if size <= LARGE_GROUP_BYTES or not rows:
            return _validated(self._file.read_row_group(group, columns, use_threads=False))
        batch_rows = max(1, rows * ROW_GROUP_BYTES // size)
        batches = self._file.iter_batches(batch_rows, [group], columns, use_threads=False)
        return _validated(pa.Table.from_batches(batches))

    def slice(self, rows: range) -> pa.Table:
        first = int(np.searchsorted(self._bounds, rows.start, side="right")) - 1
        wanted = range(first, int(np.searchsorted(self._bounds, rows.stop)))
        self._groups = {group: table for group, table in self._groups.items() if group in wanted}
        with self._explained():
            for group in wanted:
                if group not in self._groups:
                    self._groups[group] = self._read_group(group, self.columns)
        return pa.concat_tables(self._groups[group] for group in wanted).slice(
            rows.start - self._bounds[first], len(rows)
        )


def _validated(table: pa.Table) -> pa.Table:
    table.validate(full=True)  # the reader does not check that text is UTF-8
    return table


class RowWriter:
    """Writes tables as they come, in row groups whose bounds depend on the tables alone."""

    def __init__(self, path: Path, schema: pa.Schema, *, compress: bool = True) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._sink = pa.OSFile(str(path), "wb")
        self._writer = pq.ParquetWriter(
            self._sink,
            schema,
            compression="snappy" if compress else "none",
            # Dictionaries of measured floats cost time and save nothing.
            use_dictionary=[field.name for field in schema if not pa.types.is_nested(field.type)],
            write_statistics=[field.name for field in schema if pa.types.is_integer(field.type)],
            write_page_checksum=True,
            write_page_index=True,
        )
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0

    def write(self, table: pa.Table) -> None:
        self._pending.append(table)
        self._pending_bytes += table.nbytes
        if self._pending_bytes >= ROW_GROUP_BYTES:
            self._flush()

    def write_group(self, table: pa.Table) -> None:
        """Writes a table as one row group."""
        self._flush()
        self._writer.write_table(table, row_group_size=len(table))

    def _flush(self) -> None:
        if self._pending:
            table = pa.concat_tables(self._pending)
            groups = max(1, self._pending_bytes // ROW_GROUP_BYTES)
            self._writer.write_table(table, row_group_size=max(1, -(-table.num_rows // groups)))
        self._pending, self._pending_bytes = [], 0

    def close(self) -> None:
        self._flush()
        self._writer.close()
        self._sink.close()


def write_table(path: Path, table: pa.Table) -> None:
    writer = RowWriter(path, table.schema)
    writer.write(table)
    writer.close()
