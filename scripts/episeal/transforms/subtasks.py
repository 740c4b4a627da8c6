"""Puts subtasks into lerobot's `language_persistent`, on the rows that an episode has kept."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.columns import cell_runs, language_column
from episeal.model.findings import BadInputError
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT, TASK_COLUMN, Feature, Layout
from episeal.model.subtasks import STYLE, Subtasks

LANGUAGE = Feature(dtype="language", shape=[1])


def starts_among(subtasks: Subtasks, source_frames: NDArray[np.intp]) -> dict[int, str]:
    """Returns each subtask by its first row. One that has no row left is left out."""
    starts = {int(source_frames.searchsorted(frame)): text for frame, text in subtasks}  # the latest wins
    starts.pop(len(source_frames), None)
    return starts


def _edited(rows: pa.Table, without_style: str, added: list[dict[str, Any]]) -> pa.Table:
    runs = [
        ([*(entry for entry in entries or () if entry["style"] != without_style), *added], count)
        for entries, count in cell_runs(rows[PERSISTENT])
    ]
    return rows.set_column(rows.schema.get_field_index(PERSISTENT), PERSISTENT, language_column(PERSISTENT, runs))


def with_subtasks(rows: pa.Table, starts: dict[int, str], fps: float) -> pa.Table:
    """Replaces the rows' subtasks. lerobot compares float32 times, so each has exactly that of its first row."""
    entries = [
        {"role": "assistant", "content": text, "style": STYLE, "timestamp": float(np.float32(row / fps))}
        for row, text in starts.items()
    ]
    return _edited(rows, STYLE, entries)


def texts_of_rows(rows: pa.Table, fps: float) -> list[str | None]:
    """Returns each row's subtask, or None before the first."""
    times = (np.arange(len(rows)) / fps).astype(np.float32)
    texts: list[str | None] = []
    for entries, count in cell_runs(rows[PERSISTENT]):
        by_time: dict[float, str | None] = {}
        for entry in entries or ():
            if entry["style"] == STYLE and by_time.setdefault(entry["timestamp"], entry["content"]) != entry["content"]:
                message = f"`{PERSISTENT}` has two subtasks at {entry['timestamp']:g} s"
                remedy = "Give the episode its `subtasks` in the review sheet."
                raise BadInputError(Code.SUBTASKS_INVALID, message, remedy=remedy)
        starts = sorted(by_time)
        choices = [None, *(by_time[start] or None for start in starts)]
        own_times = times[len(texts) : len(texts) + count]
        texts += [choices[place] for place in np.searchsorted(starts, own_times, "right")]
    return texts


def with_subtasks_as_tasks(rows: pa.Table, layout: Layout) -> pa.Table:
    """Also changes any column that repeats a row's task, as GR00T's annotations do."""
    subtasks = texts_of_rows(rows, layout.fps)
    if not any(subtasks):
        return rows
    tasks = rows[TASK_COLUMN].to_pylist()
    for name in (name for name, table in layout.labels.items() if table == "tasks"):
        cells = zip(rows[name].to_pylist(), tasks, subtasks, strict=True)
        texts = [subtask if subtask and text == task else text for text, task, subtask in cells]
        rows = rows.set_column(rows.schema.get_field_index(name), name, pa.array(texts, pa.string()))
    return _edited(rows, "task_aug", [])  # lerobot would train on these rephrasings of the old task


def as_released(rows: pa.Table, layout: Layout, starts: dict[int, str] | None, *, as_tasks: bool) -> pa.Table:
    """Returns the rows with each of the layout's language columns, and with the subtasks of any `starts`."""
    for column in layout.features:
        if column in LANGUAGE_COLUMNS and column not in rows.column_names:
            rows = rows.append_column(column, language_column(column, [([], len(rows))]))
    if starts is not None:
        rows = with_subtasks(rows, starts, layout.fps)
    return with_subtasks_as_tasks(rows, layout) if as_tasks else rows
