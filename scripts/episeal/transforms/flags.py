"""Finds the flags and rewards that are lost or distorted when rows are cut or repeated."""

import numpy as np
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.layout import Layout, Role


def lost_flags(episode: Episode, kept: NDArray[np.intp], layout: Layout, used: frozenset[str]) -> list[str]:
    """Return those of the `used` flags and rewards that keeping only these rows would distort."""
    uses, lost = np.bincount(kept, minlength=episode.frames), []
    for name, feature in layout.measurements.items():
        is_reward = layout.roles[name] is Role.REWARD
        is_flag = layout.roles[name] is Role.FLAG
        if name in used and (feature.size == 1 or is_flag or is_reward):
            is_set = to_numpy(episode.rows[name]) != 0
            is_gone = (is_set.any(axis=0) & ~is_set[kept].any(axis=0)).any()
            is_sum_changed = is_reward and is_set[uses != 1].any()
            is_end_blurred = is_flag and (is_set[-1] & (~is_set[kept[-1]] | (~is_set[0] & (uses[-1] > 1)))).any()
            if is_gone or is_sum_changed or is_end_blurred:
                lost.append(name)
    return lost
