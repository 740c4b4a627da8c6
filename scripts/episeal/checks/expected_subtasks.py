"""Works out row by row which subtask a trainer must get. comparison.py says why this is separate."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from episeal.checks.fingerprints import rows_digest
from episeal.model.columns import cell_runs
from episeal.model.episode import Episode
from episeal.model.episode_row import EpisodeRow
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT, TASK_COLUMN, Layout
from episeal.model.subtasks import STYLE, Subtasks

Entries = list[dict[str, Any]]


def _cells(rows: pa.Table, name: str) -> list[Entries]:
    if name not in rows.column_names:
        return [[]] * len(rows)
    return [cell or [] for cell, count in cell_runs(rows[name]) for _ in range(count)]


def active_subtasks(rows: pa.Table, fps: float) -> list[str | None]:
    """Reads the rows as lerobot does: each has the latest subtask at or before its float32 timestamp."""
    active = []
    for row, entries in enumerate(_cells(rows, PERSISTENT)):
        now = float(np.float32(row / fps))
        begun = (entry for entry in entries if entry["style"] == STYLE and entry["timestamp"] <= now)
        latest = max(begun, key=lambda entry: entry["timestamp"], default=None)
        active.append((latest["content"] or None) if latest else None)
    return active


def _source_frames(episode: EpisodeRow) -> list[int]:
    """Returns each row's frame in the source, or none unless they end at the last frame that was compared."""
    if not (episode.source_rows and episode.source_steps):
        return []
    steps = itertools.islice(itertools.cycle(episode.source_steps), episode.frames - 1)
    frames = list(itertools.accumulate(steps, initial=episode.source_rows.first))
    return frames if frames[-1] == episode.source_rows.last else []


def _expected(episode: EpisodeRow, subtasks: Subtasks) -> Iterator[str | None]:
    for frame in _source_frames(episode):
        begun = [subtask for subtask in subtasks if subtask.frame <= frame]
        yield max(begun).text if begun else None


def _has_only_own_rows(cells: list[Entries], fps: float) -> bool:
    """Whether all rows have one list, in which each subtask has the time of a row, and no other has that time."""
    own = [entry for entry in cells[0] if entry["style"] == STYLE]
    times = {entry["timestamp"] for entry in own} & {float(np.float32(row / fps)) for row in range(len(cells))}
    is_repeated = all(cell is cells[0] or [one for one in cell if one["style"] == STYLE] == own for cell in cells)
    return is_repeated and len(times) == len(own) and all(one["role"] == "assistant" for one in own)


def wrong_subtasks(
    episode: EpisodeRow, subtasks: Subtasks, before: pa.Table, after: pa.Table, layout: Layout, *, as_tasks: bool
) -> Iterator[str]:
    """Yields what is wrong with the rows `after` they got these subtasks. Without any, they keep their own."""
    expected = list(_expected(episode, subtasks)) if subtasks else active_subtasks(before, layout.fps)
    if active_subtasks(after, layout.fps) != expected:
        yield "its subtasks"
    if subtasks and not _has_only_own_rows(_cells(after, PERSISTENT), layout.fps):
        yield "the list of its subtasks"
    changes_tasks = as_tasks and any(expected)
    replaced = {STYLE} if subtasks else set()
    gone = replaced | ({"task_aug"} if changes_tasks else set())
    for name in LANGUAGE_COLUMNS:
        for old, new in zip(_cells(before, name), _cells(after, name), strict=True):
            if [one for one in old if one["style"] not in gone] != [one for one in new if one["style"] not in replaced]:
                yield f"the other entries of `{name}`"
    tasks = before[TASK_COLUMN].to_pylist()
    for name, table in layout.labels.items():
        texts = before[name].to_pylist()
        for row, subtask in enumerate(expected if changes_tasks and table == "tasks" else ()):
            if subtask is not None and texts[row] == tasks[row]:
                texts[row] = subtask
        if after[name].to_pylist() != texts:
            yield f"the texts of `{name}`"
    others = {name: feature for name, feature in layout.features.items() if name not in LANGUAGE_COLUMNS}
    digests = (rows_digest(Episode(episode.number, rows), layout.changed(features=others)) for rows in (before, after))
    if len(set(digests)) > 1:
        yield "its other values"
