"""Keeps the frame numbers in an episode's metadata true when rows are cut or the rate changes.

SARM has parallel lists, such as `dense_subtask_start_frames`, whose ends are inclusive. GR00T's `sub_tasks` and
AgiBot's `action_config` are lists of entries, whose ends are exclusive.
"""

import itertools
import re
from dataclasses import replace
from typing import Any

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.manifest import LABEL

STARTS, ENDS = "start_frames", "end_frames"
ENTRY_KEYS = (("start", "end"), ("start_frame", "end_frame"))
POSITION_NAME = re.compile(
    r"frame|step|start|(\b|_)end|duration|length|index|idx|time|sec|bound|onset|segment", re.IGNORECASE
)


def follow_rows(source: Episode, edited: Episode, fps: float, findings: Findings) -> Episode:
    """Update the frame numbers in an edited episode's metadata. `fps` is the rate before the transforms."""
    if not edited.metadata or np.array_equal(edited.source_rows, source.source_rows):
        return edited
    rows, followed = _Rows(source, edited, fps), dict[str, Any]()
    for key, value in edited.metadata.items():
        if key.endswith(STARTS):
            followed |= _parallel_lists(edited.metadata, key.removesuffix(STARTS), rows)
        elif keys := next((pair for pair in ENTRY_KEYS if _are_entries(value, pair)), None):
            # A bare `end` that is far short of the episode's may be in seconds.
            if keys[1] == "end" and key != "sub_tasks" and all(one["end"] < source.frames / 2 for one in value):
                continue
            moved = (entry | {key: rows.at_or_after(entry[key]) for key in keys} for entry in value)
            followed[key] = [entry for entry in moved if entry[keys[0]] < entry[keys[1]]]
    count = len(edited.metadata[STARTS]) if STARTS in followed else None
    for key, value in edited.metadata.items():
        if key not in followed and not key.startswith(LABEL) and _may_hold_positions(key, value):
            findings.add(
                Code.EPISODES_COLUMN, f"`{key}` may hold frame numbers or seconds, which still refer to the source"
            )
        elif key not in followed and isinstance(value, list) and len(followed.get(STARTS, value)) < len(value) == count:
            findings.add(Code.EPISODES_COLUMN, f"`{key}` may have a value for each segment, and some segments are gone")
    return replace(edited, metadata=edited.metadata | followed)


class _Rows:
    def __init__(self, source: Episode, edited: Episode, fps: float) -> None:
        self._kept, self._source_frames, self._fps = edited.source_rows, source.frames, fps
        self._edited = edited
        self.count = edited.frames

    def at_or_after(self, frame: float) -> int:
        return int(np.searchsorted(self._kept, frame))

    def at_or_before(self, frame: float) -> int:
        """Map an inclusive end to a new row. An end beyond the episode's last frame stays beyond it."""
        return int(np.searchsorted(self._kept, frame, side="right")) - (frame < self._source_frames)

    def seconds(self, time: float) -> float:
        return round(self._edited.frames_before(min(time * self._fps, int(self._kept[-1]) + 1)) / self._fps, 6)


def _is_frame(value: Any) -> bool:
    """Whether a value is a whole number. Pandas often turns integers into floats; a fraction means seconds."""
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def _are_entries(value: Any, keys: tuple[str, str]) -> bool:
    return isinstance(value, list) and all(
        isinstance(one, dict) and all(_is_frame(one.get(key)) for key in keys) for one in value
    )


def _parallel_lists(metadata: dict[str, Any], prefix: str, rows: _Rows) -> dict[str, Any]:
    starts, ends = metadata[prefix + STARTS], metadata.get(prefix + ENDS)
    if not (
        isinstance(starts, list)
        and isinstance(ends, list)
        and len(starts) == len(ends)
        and all(map(_is_frame, starts + ends))
    ):
        return {}
    others = tuple(
        key.removesuffix(STARTS) for key in metadata if key.endswith(STARTS) and len(key) > len(prefix + STARTS)
    )
    lists = {
        key: value
        for key, value in metadata.items()
        if key.startswith(prefix)
        and not key.startswith(others)
        and isinstance(value, list)
        and len(value) == len(starts)
        # Without a prefix, a list of numbers may have that length by chance, as a position has.
        and (prefix or key.endswith(("_frames", "_times")) or all(isinstance(one, str) for one in value))
    }
    for key, values in lists.items():
        if key.endswith("_times") and all(isinstance(time, int | float) for time in values):
            lists[key] = list(map(rows.seconds, values))
    lists[prefix + STARTS] = starts = list(map(rows.at_or_after, starts))
    lists[prefix + ENDS] = ends = list(map(rows.at_or_before, ends))
    # Neighbours may share a frame, and a segment that has only that one left is gone.
    is_kept = [
        start <= min(end, rows.count - 1) and not (start == end and start in starts[place + 1 :])
        for place, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    return {key: list(itertools.compress(values, is_kept)) for key, values in lists.items()}


def _may_hold_positions(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(_may_hold_positions(f"{key}_{inner}", part) for inner, part in value.items())
    if isinstance(value, list):
        return any(_may_hold_positions(key, part) for part in value)
    return type(value) in (int, float) and bool(POSITION_NAME.search(key))
