"""The episode table, as a dataset declares it."""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import to_jsonable_python

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.info import Info
from episeal.model.codes import Code
from episeal.model.columns import is_list
from episeal.model.findings import BadInputError, Findings
from episeal.model.manifest import LABEL
from episeal.model.misnamed import misnamed_file
from episeal.storage import files, parquet

Opener = Callable[[str], parquet.RowFile]
LARGEST_COUNT = 2**40
STANDARD_KEYS = ("episode_index", "length", "tasks", "dataset_from_index", "dataset_to_index")
STANDARD_PREFIXES = ("data/", "videos/", "meta/episodes/", "stats/")


class _Cells(Mapping[str, Any]):
    """One row of a table. The rows share its columns, as a dict for each would take a kilobyte."""

    __slots__ = ("_columns", "_row")

    def __init__(self, columns: dict[str, Sequence[Any]], row: int) -> None:
        self._columns = columns
        self._row = row

    def __getitem__(self, key: str) -> Any:
        return self._columns[key][self._row]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))


def _compact(column: pa.ChunkedArray) -> Sequence[Any]:
    """Returns a column's cells. Numbers stay packed until they are asked for, and equal lists of tasks are shared."""
    if not column.null_count and (pa.types.is_integer(column.type) or column.type == pa.float64()):
        # A memoryview gives Python's own numbers, where an array would give NumPy's.
        return column.to_numpy().copy().data  # type: ignore[no-any-return]
    cells: list[Any] = column.to_pylist()
    if is_list(column.type) and column.type.value_type in (pa.string(), pa.large_string()):
        shared: dict[tuple[str, ...], list[str]] = {}
        return [cell and shared.setdefault(tuple(cell), cell) for cell in cells]
    return cells


@dataclass(frozen=True, slots=True)
class Listed:
    """One episode's entry. In v3.0, `row` is its place in the `file`, and `cells` lacks the `stats/` columns."""

    number: int
    file: str
    cells: Mapping[str, Any]
    row: int = 0

    def real(self, key: str) -> float | None:
        value = self.cells.get(key)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def whole(self, key: str) -> int | None:
        """Returns a cell as a count or index. Whole floats are accepted, as pandas often turns integers into floats."""
        value = self.cells.get(key)
        if isinstance(value, (int, float)) and 0 <= value < LARGEST_COUNT and value == int(value):
            return int(value)
        return None

    def pointer(self, prefix: str, info: Info) -> paths.Pointer | None:
        if info.is_v2:
            return info.pointer_of_v2(self.number)
        chunk, file = self.whole(f"{prefix}/chunk_index"), self.whole(f"{prefix}/file_index")
        return None if chunk is None or file is None else {"chunk_index": chunk, "file_index": file}

    @property
    def tasks(self) -> list[str] | None:
        tasks = self.cells.get("tasks")
        tasks = [tasks] if isinstance(tasks, str) else tasks
        return tasks if isinstance(tasks, list) and tasks and all(isinstance(task, str) for task in tasks) else None

    @property
    def notes(self) -> dict[str, Any]:
        """The other values that the recorder noted about the episode."""
        return {
            key: to_jsonable_python(self.cells[key], bytes_mode="hex") for key in self.cells if is_further_column(key)
        }

    @property
    def labels(self) -> dict[str, Any]:
        return {key.removeprefix(LABEL): self.cells[key] for key in self.cells if key.startswith(LABEL)}


def is_further_column(name: str) -> bool:
    return name not in STANDARD_KEYS and not name.startswith(STANDARD_PREFIXES)


def opener(root: Path) -> Opener:
    """Returns a way to open parquet files that keeps the last one, as a wide table is slow to open."""
    return lru_cache(1)(lambda name: parquet.RowFile(root / name, name))


def position_of(entries: list[Listed], number: int) -> int:
    """Finds an episode among entries that are in order."""
    if number < len(entries) and entries[number].number == number:
        return number
    return bisect.bisect_left(entries, number, key=lambda entry: entry.number)


def read_episode_table(root: Path, names: list[str], info: Info, opened: Opener, findings: Findings) -> list[Listed]:
    """Returns the entries in order of episode number."""
    entries = _read_v2(root) if info.is_v2 else _read_v3(opened, names, findings)
    by_number: dict[int, Listed] = {}
    for entry in entries:
        first = by_number.setdefault(entry.number, entry)
        if first is not entry and first.cells != entry.cells:
            raise BadInputError(Code.EPISODES_INVALID, f"episode {entry.number} has two different entries", entry.file)
    if misplaced := [(row, entry) for row, entry in enumerate(entries) if entry.number != row]:
        row, entry = misplaced[0]
        findings.add(Code.EPISODES_ORDER, f"entry {row} of the table is episode {entry.number}", file=entry.file)
    return [by_number[number] for number in sorted(by_number)]


def _entry(cells: Any, file: str, row: int = 0) -> Listed:
    number = Listed(0, file, cells).whole("episode_index") if isinstance(cells, Mapping) else None
    if number is None:
        raise BadInputError(Code.EPISODES_INVALID, f"an entry has no episode_index: {cells!r:.80}", file)
    return Listed(number, file, cells, row)


def _read_v2(root: Path) -> list[Listed]:
    return [_entry(line, paths.EPISODES_V2) for line in files.read_json_lines(root, paths.EPISODES_V2)]


def _read_v3(opened: Opener, names: list[str], findings: Findings) -> list[Listed]:
    # Found by listing, as lerobot's own merge can leave the table's pointers to itself wrong.
    tables = [name for name in names if name.startswith("meta/episodes/") and name.endswith(".parquet")]
    if not tables:
        if others := [name for name in names if name.lower().startswith(("meta/episodes/", "meta/episodes."))]:
            raise misnamed_file(paths.EPISODES_V3.format(chunk_index=0, file_index=0), others[0])
        raise BadInputError(Code.FILE_MISSING, "there is no episode table", "meta/episodes")
    entries = []
    for name in tables:
        with findings.catching():
            file = opened(name)
            table = file.read([column for column in file.schema.names if not column.startswith("stats/")])
            for field in table.schema:
                if field.name.endswith("_index") and pa.types.is_floating(field.type):
                    findings.add(Code.EPISODES_POINTER, f"`{field.name}` holds floats", file=name)
            columns = {column: _compact(table[column]) for column in table.column_names}
            entries += [_entry(_Cells(columns, row), name, row) for row in range(len(table))]
    return entries
