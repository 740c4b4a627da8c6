"""Reads the statistics that a dataset has stored, so that they can be checked."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.episode_table import Listed, Opener, position_of
from episeal.formats.lerobot.info import Info
from episeal.model.codes import Code
from episeal.model.columns import unnest
from episeal.model.episode import Statistics, StoredStatistics
from episeal.model.findings import BadInputError, Findings
from episeal.statistics.exact import MOMENTS
from episeal.statistics.pooling import pool
from episeal.storage import files

ENTRIES_AT_A_TIME = 1000


def read_stored_statistics(
    root: Path, info: Info, entries: list[Listed], opened: Opener, findings: Findings
) -> StoredStatistics:
    overall: dict[str, Statistics] = {}
    of_episodes: dict[int, Statistics] = {}
    own = paths.EPISODE_STATS_V2 if info.codebase_version == "v2.1" else paths.STATS
    # GR00T reads stats.json beside a v2.1 dataset, so that file is checked too.
    for name in dict.fromkeys([own, paths.STATS] if (root / paths.STATS).is_file() else [own]):
        try:
            if name == paths.STATS:
                overall[name] = parse_statistics(files.read_json(root, name))
            else:
                lines = [line for line in files.read_json_lines(root, name) if isinstance(line, dict)]
                numbered = (line for line in lines if isinstance(line.get("episode_index"), int))
                of_episodes = {line["episode_index"]: parse_statistics(line.get("stats")) for line in numbered}
                overall[name] = _pooled(list(of_episodes.values()))
        except BadInputError as bad:
            findings.add(
                Code.STATS_MISSING if bad.code is Code.FILE_MISSING else Code.STATS_WRONG, bad.message, file=name
            )
    if info.is_v2:
        return StoredStatistics(overall, lambda number: of_episodes.get(number, {}), paths.EPISODE_STATS_V2)
    columns = _Columns(opened, findings)
    return StoredStatistics(overall, lambda number: columns.of(entries[position_of(entries, number)]), "meta/episodes")


def _numbers(value: Any) -> Any:
    try:
        return np.asarray(value, dtype=np.float64).ravel()
    except (TypeError, ValueError, OverflowError):
        return np.array([np.nan])


def parse_statistics(stored: Any) -> Statistics:
    return {
        feature: {name: _numbers(value) for name, value in summary.items()}
        for feature, summary in (stored.items() if isinstance(stored, dict) else ())
        if isinstance(summary, dict)
    }


class _Columns:
    """The moments in the episode table, read one block of entries at a time."""

    def __init__(self, opened: Opener, findings: Findings) -> None:
        self._opened, self._findings = opened, findings
        self._block, self._cells = ("", 0), dict[str, dict[str, Any]]()

    def of(self, entry: Listed) -> Statistics:
        block, row = divmod(entry.row, ENTRIES_AT_A_TIME)
        if self._block != (entry.file, block):
            self._block, self._cells = (entry.file, block), defaultdict(dict)
            try:
                self._read(entry.file, block * ENTRIES_AT_A_TIME)
            except BadInputError as bad:
                self._findings.add(Code.STATS_WRONG, bad.message, file=entry.file)
        return {
            feature: {key: values for key, cells in columns.items() if (values := cells[row]) is not None}
            for feature, columns in self._cells.items()
        }

    def _read(self, name: str, first: int) -> None:
        file = self._opened(name)
        file.columns = [one for one in file.schema.names if one.startswith("stats/") and one.endswith(MOMENTS)]
        table = file.slice(range(first, min(first + ENTRIES_AT_A_TIME, file.rows)))
        for column in table.column_names:
            feature, _, key = column.removeprefix("stats/").rpartition("/")
            self._cells[feature][key] = _cells(table[column])


def _cells(column: pa.ChunkedArray) -> Any:
    """Returns each row's numbers, or None."""
    try:
        values = unnest(column)[0]
        floats = values if values.type == pa.float64() else values.cast(pa.float64(), safe=False)
        return floats.to_numpy().reshape(len(column), -1)
    except (ValueError, NotImplementedError):  # nulls, text, or rows of unequal length
        return [None if cell is None else _numbers(cell) for cell in column.to_pylist()]


def _pooled(episodes: list[Statistics]) -> Statistics:
    """Pools a v2.1 dataset's statistics, as lerobot does when it loads them."""
    pooled = {}
    for feature in episodes[0] if episodes else ():
        try:
            pooled[feature] = pool([(episode[feature], episode[feature]["count"][0]) for episode in episodes])
        except (LookupError, ValueError, ZeroDivisionError):
            continue  # the feature then counts as having no statistics
    return pooled
