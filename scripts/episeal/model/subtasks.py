"""The steps of an episode, each with its own sentence."""

from typing import NamedTuple

STYLE = "subtask"  # of their entries in lerobot's `language_persistent`
ANNOTATION = "annotation.human.subtask"  # their column in the `gr00t` export


class Subtask(NamedTuple):
    """A step that starts at a frame of the source, and lasts until the next one."""

    frame: int
    text: str


Subtasks = tuple[Subtask, ...]
"""An episode's subtasks, in the order of their frames."""
