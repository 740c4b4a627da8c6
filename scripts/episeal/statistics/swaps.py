"""Finds episodes whose cameras have changed places, from the views in their traces.

Each episode is compared with a bounded number of witnesses, which are episodes too. One from another scene sees no
clear likeness and abstains. The others vote on which camera is which.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.trace import VIEW_SIDE

MOST_WITNESSES = 128
BATCH = 512
CLEAR_RATIO = 0.6  # of the squared distances to the nearest camera and to the next
LEAST_CONTRAST = 4


class Swap(NamedTuple):
    """In the episode at this `place`, `camera` shows what the others have under `looks_like`."""

    place: int
    camera: str
    looks_like: str


def _features(views: list[bytes]) -> NDArray[np.float64]:
    """Return whole numbers, whose products add up exactly on any processor."""
    maps = np.frombuffer(b"".join(views), np.uint8).reshape(len(views), 2, -1).astype(np.float64)
    picture = maps[:, 0] - maps[:, 0].mean(axis=1, keepdims=True)
    contrast = np.maximum(picture.std(axis=1, keepdims=True), LEAST_CONTRAST)
    return np.asarray((np.hstack([picture, maps[:, 1]]) / contrast * 64).round())


def _of_episodes(episodes: Sequence[Mapping[str, bytes]], cameras: list[str]) -> NDArray[np.float64]:
    features = _features([episode[camera] for episode in episodes for camera in cameras])
    return features.reshape(len(episodes), len(cameras), 2 * VIEW_SIDE**2)


def swapped_cameras(episodes: Sequence[Mapping[str, bytes]]) -> list[Swap]:
    """Take each episode's `Trace.view` by camera, from one record or from many. Leave out cameras that are all dark.

    The majority is right, and in a tie the first episode is. Only episodes with the same cameras are compared.
    """
    by_cameras: dict[tuple[str, ...], list[int]] = {}
    for place, episode in enumerate(episodes):
        by_cameras.setdefault(tuple(sorted(episode)), []).append(place)
    swaps = []
    for cameras, places in by_cameras.items():
        if len(cameras) > 1:
            found = _swaps([episodes[place] for place in places], list(cameras))
            swaps += [swap._replace(place=places[swap.place]) for swap in found]
    return sorted(swaps)


def _swaps(episodes: list[Mapping[str, bytes]], cameras: list[str]) -> list[Swap]:
    witnesses = _of_episodes(episodes[:: -(-len(episodes) // MOST_WITNESSES)], cameras)
    weights = 1 + 0.5 ** np.arange(1, len(witnesses) + 1) / 2
    own = np.arange(len(cameras))
    swaps = []
    for start in range(0, len(episodes), BATCH):
        judged = _of_episodes(episodes[start : start + BATCH], cameras)
        products = np.tensordot(judged, witnesses, axes=(2, 2))  # (episodes, cameras, witnesses, cameras)
        distances = (judged**2).sum(axis=2)[..., None, None] + (witnesses**2).sum(axis=2) - 2 * products
        ordered = np.sort(distances, axis=3)
        is_vote = distances < CLEAR_RATIO * ordered[..., 1:2]
        votes = (is_vote * weights[:, None]).sum(axis=2)
        winners = np.where(votes.any(axis=2), votes.argmax(axis=2), own)
        for place in np.flatnonzero((winners != own).any(axis=1) & (np.sort(winners) == own).all(axis=1)).tolist():
            moved = np.flatnonzero(winners[place] != own)
            swaps += [Swap(start + place, cameras[camera], cameras[winners[place, camera]]) for camera in moved]
    return swaps
