"""Finds and reads an episode's record a second time, for the proof. It shares the parser with the reader."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.rlds import values
from episeal.formats.rlds.example import Example
from episeal.formats.rlds.features import Leaf
from episeal.model.episode import Reread
from episeal.model.layout import Feature


def reread(record: bytes, leaves: dict[str, Leaf], features: dict[str, Feature], task: Leaf | None) -> Reread:
    example, frames, ends, pictures = Example(record), 0, {}, {}
    for path, leaf in leaves.items():
        steps = values.stored(example, leaf)
        frames = len(steps)
        if features[path].is_numeric:
            ends[f"/{path}"] = np.stack(list(values.decoded(leaf, [steps[0], steps[-1]])))
        elif features[path].dtype == "video":
            pictures[f"/{path}"] = partial(_picture, leaf, [steps[0], steps[-1]])
    tasks = None
    if task and task.is_of_steps:
        tasks = [text if text.strip() else "" for text in values.texts(task, values.stored(example, task))]
    return Reread(frames, ends, videos={}, pictures=dict(pictures), tasks=tasks)


def _picture(leaf: Leaf, ends: list[Any], row: int) -> NDArray[Any]:
    return next(values.decoded(leaf, [ends[row]])).repeat(3 if leaf.shape[2] == 1 else 1, axis=2)
