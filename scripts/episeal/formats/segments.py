"""Makes subtasks of a source's segments, such as AgiBot's `action_config` or GR00T's `sub_tasks`."""

import itertools
import re
from typing import Any

from episeal.model.codes import Code
from episeal.model.findings import QuotingError
from episeal.model.subtasks import Subtask, Subtasks
from episeal.recipe.subtask_cells import check_subtasks, parse_subtasks

AGIBOT_COLUMN = "action_config"
FRAME_KEYS = ("start_frame", "start", "frame")
TEXT_KEYS = ("action_text", "text")
WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0*)?")


def are_agibot_segments(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(segment, dict) and _subtask_of(segment) and {"start_frame", "action_text"} <= segment.keys()
        for segment in value
    )


def _subtask_of(segment: Any) -> Subtask | None:
    if not isinstance(segment, dict):
        return None
    frame = next((segment[key] for key in FRAME_KEYS if key in segment), None)
    text = next((segment[key] for key in TEXT_KEYS if key in segment), None)
    number = WHOLE_NUMBER.fullmatch(str(frame).strip())
    if not (number and isinstance(text, str) and text.strip()):
        return None
    return Subtask(int(number[1]), " ".join(text.split()))


def subtasks_in(value: Any, what: str, file: str | None = None) -> Subtasks:
    """`value` is a list of segments, or text as in the review sheet. Ends are not read, as lerobot has none."""
    if isinstance(value, str):
        try:
            return parse_subtasks(value)
        except ValueError as problem:
            raise QuotingError(Code.SUBTASKS_INVALID, str(problem), file) from None
    if not isinstance(value, list | None):
        raise QuotingError(Code.SUBTASKS_INVALID, f"{what} is not a list of segments: {value!s:.80}", file)
    subtasks = []
    for place, segment in enumerate(value or ()):
        if (subtask := _subtask_of(segment)) is None:
            needed = f"a whole `{'` or `'.join(FRAME_KEYS)}`, and an `{'` or `'.join(TEXT_KEYS)}`"
            message = f"segment {place} of {what} needs {needed}, and is {segment!s:.80}"
            raise QuotingError(Code.SUBTASKS_INVALID, message, file)
        subtasks.append(subtask)
    return tuple(sorted(subtasks))


def require_own_frames(subtasks: Subtasks, frames: int) -> None:
    """Raises unless each of a source's subtasks starts at a frame of its own that the episode has."""
    for subtask, following in itertools.pairwise(subtasks):
        if subtask.frame == following.frame:
            raise QuotingError(Code.SUBTASKS_INVALID, f"two subtasks start at frame {subtask.frame}")
    try:
        check_subtasks(subtasks, frames)
    except ValueError as problem:
        raise QuotingError(Code.SUBTASKS_INVALID, str(problem)) from None
