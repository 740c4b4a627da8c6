"""Turns an episode's rows, as they are stored, into the layout's columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.formats.lerobot.episode_table import Listed
from episeal.formats.lerobot.labels import NO_LABEL, LabelTable
from episeal.model import columns
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import INDEX_TYPES, TASK_COLUMN, Feature


def value_column(stored: pa.Table, name: str, feature: Feature) -> pa.Array | pa.ChunkedArray:
    try:
        if feature.dtype in ("image", "language"):
            return _structured(stored[name], name, feature)
        values, shape = columns.unnest(stored[name])
    except (ValueError, TypeError, NotImplementedError) as error:
        raise BadInputError(Code.ROWS_VALUE, f"`{name}` {error}") from error
    found = (columns.dtype_name(values) or values.type, shape or [1])
    if found != (feature.dtype, feature.shape):
        message = f"`{name}` is {found[0]} {found[1]} here, but {feature.dtype} {feature.shape} elsewhere"
        raise BadInputError(Code.FEATURE_CONFLICT, message, remedy=Code.ROWS_VALUE.remedy)
    return columns.nest(values.cast(pa.string()) if feature.dtype == "string" else values, feature.shape)


def _structured(column: pa.ChunkedArray, name: str, feature: Feature) -> pa.ChunkedArray:
    wanted = columns.arrow_type(name, feature)
    has_entries = feature.dtype == "language" and columns.is_list(column.type) and column.type.value_type.num_fields
    # A cast would drop unknown fields in silence.
    if has_entries and (unknown := set(column.type.value_type.names) - set(wanted.value_type.names)):
        raise ValueError(f"has fields that lerobot's language columns lack: {sorted(unknown)}")
    column = column.cast(wanted)
    if feature.dtype == "image" and pc.struct_field(column, "bytes").null_count:
        raise ValueError("has a row without image bytes")
    return column


def plain_column(stored: pa.Table, name: str) -> NDArray[Any]:
    """Returns any column's values in their stored type, or none if they do not make an array."""
    try:
        values: NDArray[Any] = columns.unnest(stored[name])[0].to_numpy(zero_copy_only=False)
        return values.reshape(len(stored), -1)
    except (ValueError, TypeError, NotImplementedError):
        return np.empty(0)


def counter_column(stored: pa.Table, name: str) -> NDArray[Any]:
    """Returns an index or label column as int64, or the timestamps as float64."""
    try:
        values, _ = columns.unnest(stored[name])
        if name == "timestamp" and isinstance(values, pa.FloatingPointArray):
            counter: NDArray[Any] = values.to_numpy().astype(np.float64)
        elif name != "timestamp" and isinstance(values, pa.Int64Array):
            counter = values.to_numpy()
        else:
            counter = values.cast(pa.float64() if name == "timestamp" else pa.int64()).to_numpy()
    except (ValueError, NotImplementedError) as error:
        raise BadInputError(Code.ROWS_VALUE, f"`{name}` is not a column of numbers ({error})") from error
    if len(counter) != len(stored):
        raise BadInputError(Code.ROWS_VALUE, f"`{name}` has several values in a row")
    return counter


def text_column(numbers: NDArray[np.int64], name: str, table: LabelTable) -> pa.Array:
    if len(numbers) and numbers[0] in table.texts and not np.count_nonzero(numbers != numbers[0]):
        return columns.repeated_text(table.texts[numbers[0]], len(numbers))
    distinct, which = np.unique(numbers, return_inverse=True)
    for number in distinct.tolist():
        if number not in table.texts and (name == TASK_COLUMN or number != NO_LABEL):
            row = int(np.argmax(numbers == number))
            remedy = (
                None if name == TASK_COLUMN else "If it does not hold task indices, set the source's `task_columns`."
            )
            raise BadInputError(
                Code.TASKS_UNKNOWN, f"`{name}` is {number} in row {row}, which {table.file} lacks", remedy=remedy
            )
    return pa.array([table.texts.get(number) for number in distinct.tolist()], pa.string()).take(which)


def only_task(entry: Listed, frames: int) -> pa.Array:
    """Returns the task column for rows without `task_index`, which requires that the episode lists exactly one task."""
    if entry.tasks is None or len(entry.tasks) != 1:
        raise BadInputError(Code.TASKS_UNKNOWN, "there is no `task_index`, and the episode does not list one task")
    return columns.repeated_text(entry.tasks[0], frames)


def check_listed_tasks(
    entry: Listed, tasks: list[str], annotations: list[str], table: LabelTable, findings: Findings
) -> None:
    if (listed := entry.tasks) is None:
        if not table.in_order:
            message = "the task table gives different tasks by row and by index, and the episode lists none"
            raise BadInputError(Code.TASKS_MISMATCH, message, table.file)
        return
    known, used = set(listed), {*tasks, *annotations}
    for task in tasks:
        if task not in known:
            raise BadInputError(Code.TASKS_MISMATCH, f"rows have the task {task!r}, but {entry.file} lists {listed}")
    for task in listed:
        if task not in used:
            findings.add(
                Code.TASKS_UNUSED,
                f"the episode lists {task!r}, which none of its rows has",
                episode=entry.number,
                file=entry.file,
            )


def check_counting(
    counters: dict[str, NDArray[Any]], first_index: int | None, number: int, file: str, findings: Findings
) -> None:
    """Checks the order of the rows by `frame_index`, or by the other counters if it is absent."""
    messages = []
    for name, first in (("frame_index", 0), ("index", first_index)):
        if name in counters and first is not None:
            (wrong_rows,) = (counters[name] != np.arange(first, first + len(counters[name]))).nonzero()
            if len(wrong_rows):
                row = int(wrong_rows[0])
                messages.append(f"`{name}` is {counters[name][row]} in row {row}, but should be {first + row}")
    if "frame_index" in counters and not messages:
        return
    for name in ("frame_index",) if "frame_index" in counters else ("index", "timestamp"):
        steps = np.diff(counters.get(name, []))
        if (wrong := steps < 0 if name == "timestamp" else steps != 1).any():
            row = int(wrong.argmax()) + 1
            message = f"`{name}` goes from {counters[name][row - 1]} to {counters[name][row]} at row {row}"
            raise BadInputError(Code.ROWS_ORDER, message)
    for message in messages:
        findings.add(Code.ROWS_INDEX, message, episode=number, file=file)


def float_values(stored: pa.Table) -> list[NDArray[np.float32]]:
    """Returns the recorded floats, by column. They are what stays of an episode when a tool rewrites its dataset."""
    found = []
    for name in stored.column_names:
        if name in INDEX_TYPES:
            continue
        values = columns.whole(stored[name])
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        while columns.is_list(values.type):
            values = columns.flattened(values)
        if pa.types.is_floating(values.type):
            with np.errstate(over="ignore", invalid="ignore"):
                found.append(values.to_numpy(zero_copy_only=False).astype(np.float32, copy=False))
    return found
