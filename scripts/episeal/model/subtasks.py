"""The steps of an episode, each with its own sentence."""

from typing import NamedTuple


class Subtask(NamedTuple):
    """A step that starts at a frame of the source, and lasts until the next one."""

    frame: int
    text: str


Subtasks = tuple[Subtask, ...]
"""An episode's subtasks, in the order of their frames. No two have the same frame."""
