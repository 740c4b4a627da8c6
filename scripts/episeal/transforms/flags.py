"""Finds the flags and rewards that are lost or distorted when rows are cut or repeated."""

import numpy as np
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.recipe.dropping import dropped_from
from episeal.recipe.transforms import Transforms
from episeal.transforms.base import Transform


def lost_flags(transform: Transform, episode: Episode, kept: NDArray[np.intp], later: list[Transforms]) -> list[str]:
    """Return the flags and rewards that keeping only these rows would distort.

    `later` are the levels whose formulas are still to run. A feature that they recompute does not count.
    """
    uses, lost = np.bincount(kept, minlength=episode.frames), []
    for name, feature in transform.before.layout.measurements.items():
        is_reward = "reward" in name.lower()
        if feature.size == 1 or feature.dtype == "bool" or is_reward:
            is_set = to_numpy(episode.rows[name]) != 0
            is_gone = (is_set.any(axis=0) & ~is_set[kept].any(axis=0)).any()
            is_sum_changed = is_reward and is_set[uses != 1].any()
            is_flag = feature.dtype == "bool" or name.startswith("next.")
            is_end_blurred = is_flag and (is_set[-1] & (~is_set[kept[-1]] | (~is_set[0] & (uses[-1] > 1)))).any()
            if (is_gone or is_sum_changed or is_end_blurred) and _is_used(transform, name, later):
                lost.append(name)
    return lost


def _is_used(transform: Transform, name: str, later: list[Transforms]) -> bool:
    """False for a feature that is dropped or replaced before any formula reads it."""
    is_shipped = transform.before.origins[name].name not in dropped_from(transform.dataset, transform.source)
    for level in later:
        name = name if level is transform.level else level.rename.get(name, name)
        for result, derived in level.derive.items():
            if name in derived.formula.names or name == result:
                return name in derived.formula.names
    return is_shipped
