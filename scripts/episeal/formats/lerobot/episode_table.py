"""The episode table, as a dataset declares it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import to_jsonable_python

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.info import Info
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.misnamed import misnamed_file
from episeal.storage import files, parquet

LARGEST_COUNT = 2**40
STANDARD_KEYS = ("episode_index", "length", "tasks", "dataset_from_index", "dataset_to_index")
STANDARD_PREFIXES = ("data/", "videos/", "meta/episodes/", "stats/")


@dataclass(frozen=True, slots=True)
class Listed:
    """One episode's entry. In v3.0, `row` is its place in the `file`, and `cells` lacks the `stats/` columns."""

    number: int
    file: str
    cells: dict[str, Any]
    row: int = 0

    def real(self, key: str) -> float | None:
        value = self.cells.get(key)
        return value if isinstance(value, int | float) and math.isfinite(value) else None

    def whole(self, key: str) -> int | None:
        """Returns a cell as a count or index. Whole floats are accepted, as pandas often turns integers into floats."""
        value = self.real(key)
        return int(value) if value is not None and value == int(value) and 0 <= value < LARGEST_COUNT else None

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
            key: to_jsonable_python(value, bytes_mode="hex")
            for key, value in self.cells.items()
            if is_further_column(key)
        }


def is_further_column(name: str) -> bool:
    return name not in STANDARD_KEYS and not name.startswith(STANDARD_PREFIXES)


def read_episode_table(root: Path, names: list[str], info: Info, findings: Findings) -> list[Listed]:
    """Returns the entries in order of episode number."""
    entries = _read_v2(root) if info.is_v2 else _read_v3(root, names, findings)
    by_number: dict[int, Listed] = {}
    for entry in entries:
        if by_number.setdefault(entry.number, entry).cells != entry.cells:
            raise BadInputError(Code.EPISODES_INVALID, f"episode {entry.number} has two different entries", entry.file)
    if misplaced := [(row, entry) for row, entry in enumerate(entries) if entry.number != row]:
        row, entry = misplaced[0]
        findings.add(Code.EPISODES_ORDER, f"entry {row} of the table is episode {entry.number}", file=entry.file)
    return [by_number[number] for number in sorted(by_number)]


def _entry(cells: Any, file: str, row: int = 0) -> Listed:
    number = Listed(0, file, cells).whole("episode_index") if isinstance(cells, dict) else None
    if number is None:
        raise BadInputError(Code.EPISODES_INVALID, f"an entry has no episode_index: {cells!r:.80}", file)
    return Listed(number, file, cells, row)


def _read_v2(root: Path) -> list[Listed]:
    return [_entry(line, paths.EPISODES_V2) for line in files.read_json_lines(root, paths.EPISODES_V2)]


def _read_v3(root: Path, names: list[str], findings: Findings) -> list[Listed]:
    # Found by listing, as lerobot's own merge can leave the table's pointers to itself wrong.
    tables = [name for name in names if name.startswith("meta/episodes/") and name.endswith(".parquet")]
    if not tables:
        if others := [name for name in names if name.lower().startswith(("meta/episodes/", "meta/episodes."))]:
            raise misnamed_file(paths.EPISODES_V3.format(chunk_index=0, file_index=0), others[0])
        raise BadInputError(Code.FILE_MISSING, "there is no episode table", "meta/episodes")
    entries = []
    for name in tables:
        with findings.catching():
            file = parquet.RowFile(root / name, name)
            table = file.read([column for column in file.schema.names if not column.startswith("stats/")])
            for field in table.schema:
                if field.name.endswith("_index") and pa.types.is_floating(field.type):
                    findings.add(Code.EPISODES_POINTER, f"`{field.name}` holds floats", file=name)
            entries += [_entry(cells, name, row) for row, cells in enumerate(table.to_pylist())]
    return entries
