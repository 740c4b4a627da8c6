"""Updates lerobot's language columns after the other transforms change tasks, camera names, frames or rows."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from episeal import ops
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings, counted
from episeal.model.layout import LANGUAGE_COLUMNS
from episeal.model.subtasks import STYLE
from episeal.transforms.delay import frames_later

PERSISTENT, EVENTS = LANGUAGE_COLUMNS
FORMULA = "the source's entries, following its tasks, cameras and rows"
ON_A_ROW = 1e-2  # of a row; a float32 time that is this near a row's is that row's

Entry = dict[str, Any]


class FollowLanguage:
    """Runs last, and sees each episode both as it was `named` and as it is now."""

    def __init__(self, op: ops.FollowLanguage, named: Recording, edited: Recording, findings: Findings) -> None:
        self._op = op
        self._findings = findings
        self._fps, self._new_fps = named.layout.fps, edited.layout.fps
        self._cameras = {edited.origins[name].name: name for name in edited.layout.cameras}
        origins = {name: edited.origins[name]._replace(formula=FORMULA) for name in op.columns}
        self.after = replace(edited, origins=edited.origins | origins)

    def apply(self, named: Episode, edited: Episode) -> Episode:
        for name in self._op.columns:
            self._lost, column = Counter[str](), named.rows[name]
            cells = self._persistent(named, edited) if name == PERSISTENT else self._events(named, edited)
            plain = pa.array(cells, _without_json(column.type))
            edited = edited.with_column(name, plain.cast(column.type))
            for reason, count in self._lost.items():
                message = f"`{name}` loses {counted(count, 'item')} {reason}"
                self._findings.add(Code.LANGUAGE_LOST, message, episode=edited.number)
        return edited

    def _with_cameras(self, entries: list[Entry]) -> list[Entry]:
        kept = [entry for entry in entries if entry["camera"] not in self._op.lost_cameras]
        self._lose(entries, kept, "about a camera that is dropped, or whose pixels are moved")
        return [entry | {"camera": self._cameras.get(entry["camera"], entry["camera"])} for entry in kept]

    def _lose(self, before: list[Entry], after: list[Entry], reason: str) -> None:
        if len(after) < len(before):
            self._lost[reason] += len(before) - len(after)

    def _events(self, named: Episode, edited: Episode) -> list[list[Entry]]:
        """Move each event to the nearest kept row. A row keeps one of each kind, as lerobot cannot choose among two."""
        rows, cells = edited.source_rows, [list[Entry]() for _ in range(edited.frames)]
        step = self._fps / self._new_fps
        events: dict[int, list[Entry]] = defaultdict(list)
        for row, entries in enumerate(named.rows[EVENTS].to_pylist()):
            for entry in entries or ():  # one that is about a picture goes where `delay` has put that
                events[row - frames_later(self._op.delays.get(entry["camera"], 0), self._fps)].append(entry)
        for row, entries in sorted(events.items(), key=lambda pair: np.abs(rows - pair[0]).min()):
            if (resumed := edited.without_pause(row)) != row:  # what is said in a pause is what the robot then acts on
                spoken = [entry for entry in entries if not entry["camera"]]
                self._lose(entries, spoken, "about images that are cut")
                row, entries = int(resumed), spoken
            nearest = int(np.abs(rows - row).argmin())
            if not rows[0] <= row < rows[-1] + max(step, 1):
                self._lose(entries, [], "on rows that are cut")
                continue
            entries, taken = self._with_cameras(entries), set(map(_kind, cells[nearest]))
            kept = [entry for entry in entries if _kind(entry) not in taken]
            self._lose(entries, kept, "whose nearest row already has one of the same kind")
            cells[nearest] += kept
            if rows[nearest] != row and any(entry["camera"] for entry in kept):
                message = f"an event of `{EVENTS}` is about an image that is left out"
                self._findings.add(Code.LANGUAGE_MOVED, message, episode=edited.number)
        return cells

    def _persistent(self, named: Episode, edited: Episode) -> list[list[Entry]]:
        """Update the persistent entries. Rows repeat one list, so a run of equal rows is processed and counted once."""
        cells: list[list[Entry]] = []
        last: list[Entry] | None = None
        for entries in named.rows[PERSISTENT].take(edited.source_rows).to_pylist():
            cells.append(cells[-1] if cells and entries == last else self._followed(entries or [], named, edited))
            last = entries
        return cells

    def _followed(self, entries: list[Entry], named: Episode, edited: Episode) -> list[Entry]:
        entries = self._with_cameras([one for one in entries if self._op.has_subtasks or one["style"] != STYLE])
        if "source_tasks" in edited.notes:  # lerobot trains on these rephrasings in place of the task
            kept = [entry for entry in entries if entry["style"] != "task_aug"]
            self._lose(entries, kept, "of the style task_aug, as the task has changed")
            entries = kept
        rows = [self._row_at(entry["timestamp"]) for entry in entries]
        times = [self._new_time(entry, row, named, edited) for entry, row in zip(entries, rows, strict=True)]
        # Of the entries from before the new start, or from one pause, only the latest of each kind is still active.
        latest: dict[Any, float] = {}
        for entry, row, time in zip(entries, rows, times, strict=True):
            latest[_kind(entry), time] = max(row, latest.get((_kind(entry), time), row))
        kept = [
            entry | {"timestamp": time}
            for entry, row, time in zip(entries, rows, times, strict=True)
            if entry["style"] == "task_aug" or not (time is None or row < latest.get((_kind(entry), time), row))
        ]
        self._lose(entries, kept, "that are active only on rows that are cut")
        return kept

    def _new_time(self, entry: Entry, row: float, named: Episode, edited: Episode) -> float | None:
        """Return the timestamp of an entry that starts at this row of the source, or None if that is past the end."""
        rows = edited.source_rows
        if entry["style"] == STYLE and self._fps != self._new_fps:  # each row keeps the subtask of its source frame
            return None if row > rows[-1] else int(rows.searchsorted(row)) / self._new_fps
        stop = rows[-1] + max(self._fps / self._new_fps, 1)
        if entry["style"] != "task_aug" and stop < named.frames and row >= stop:
            return None
        return edited.frames_before(row) / self._fps if rows[0] or edited.joins else float(entry["timestamp"])

    def _row_at(self, seconds: float) -> float:
        row = seconds * self._fps
        return round(row) if np.isfinite(row) and abs(row - round(row)) <= ON_A_ROW else row


def _kind(entry: Entry) -> tuple[str | None, ...]:
    return entry["style"], entry["role"], entry["camera"]


def _without_json(column: pa.DataType) -> pa.DataType:
    """Replace the JSON type with text. Arrow cannot build JSON from Python values, but can cast text to it."""
    fields = [
        field.with_type(pa.list_(pa.string())) if field.name == "tool_calls" else field for field in column.value_type
    ]
    return pa.list_(pa.struct(fields))
