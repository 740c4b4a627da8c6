"""Finds episodes whose cameras have changed places, from the views in their traces.

What tells two cameras apart is the difference of their views, in which whatever they share cancels. A swap turns that
difference round. Each episode's is compared with those of a bounded number of witnesses, which are episodes too. A
witness from another scene sees no likeness either way, and abstains.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.trace import VIEW_SIDE
from episeal.statistics.motion import Floats

MOST_WITNESSES = 128
BATCH = 512
LIKENESS, STRONG_LIKENESS = 0.3, 0.6  # as cosines. Those of unrelated scenes scatter by 0.1
QUORUM = 0.25  # of the witnesses, unless one sees a strong likeness
LEAST_DIFFERENCE = 0.3  # of a view's edges. Views that differ by less are the same
EDGE_UNIT = 1024
CARRIED_RATIO = 3  # a camera on the arm varies that much more than a fixed one, in most of its view
SEEN_MOTION = 16
CARRIED_QUORUM = 0.8


class Swap(NamedTuple):
    """In the episode at this `place`, `camera` shows what the others have under `looks_like`."""

    place: int
    camera: str
    looks_like: str


class _Views:
    """The views of some episodes, along (episodes, cameras)."""

    def __init__(self, episodes: Sequence[Mapping[str, bytes]], cameras: tuple[str, ...]) -> None:
        content = b"".join(episode[camera] for episode in episodes for camera in cameras)
        maps = np.frombuffer(content, np.uint8).reshape(len(episodes), len(cameras), 2, VIEW_SIDE, VIEW_SIDE)
        pictures = maps[:, :, 0].astype(np.float64)
        steps = np.concatenate([np.diff(pictures, axis=axis).reshape(*maps.shape[:2], -1) for axis in (2, 3)], axis=2)
        # Edges outlast a change of light. They are whole numbers, whose products add up exactly on any processor.
        total = np.maximum(np.abs(steps).sum(axis=2, keepdims=True), steps.shape[2])
        self.edges: Floats = np.round(np.sign(steps) * np.sqrt(np.abs(steps) / total) * EDGE_UNIT)
        self._usual_variation = np.median(maps[:, :, 1], axis=(2, 3)) + 2
        self._sees_motion = maps[:, :, 1].max(axis=(2, 3)) >= SEEN_MOTION

    def difference(self, first: int, second: int) -> tuple[Floats, Floats]:
        """Return each episode's difference between two cameras, and its length."""
        difference = self.edges[:, first] - self.edges[:, second]
        lengths = np.sqrt((difference**2).sum(axis=1))
        return difference, np.where(lengths >= LEAST_DIFFERENCE * EDGE_UNIT, lengths, np.inf)

    def carried(self, first: int, second: int) -> NDArray[np.int64]:
        """Return 1 where the arm carries the first camera alone, -1 for the second, and else 0.

        A camera that sees no motion at all may be on a second arm that rests.
        """
        ratios = self._usual_variation[:, first] / self._usual_variation[:, second]
        signs = (ratios >= CARRIED_RATIO).astype(np.int64) - (ratios <= 1 / CARRIED_RATIO)
        return np.asarray(signs * self._sees_motion[:, first] * self._sees_motion[:, second])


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
            found = _swaps([episodes[place] for place in places], cameras)
            swaps += [swap._replace(place=places[swap.place]) for swap in found]
    return sorted(swaps)


def _are_crossed(
    judged: _Views, witnesses: _Views, is_other: NDArray[np.bool_], pair: tuple[int, int]
) -> NDArray[np.bool_]:
    differences, lengths = judged.difference(*pair)
    their_differences, their_lengths = witnesses.difference(*pair)
    cosines = differences @ their_differences.T / np.outer(lengths, their_lengths)
    votes = np.sign(cosines) * (np.abs(cosines) >= LIKENESS)
    earliest = votes[np.arange(len(votes)), (votes != 0).argmax(axis=1)]
    is_outvoted = 2 * votes.sum(axis=1) + earliest < 0
    others = is_other.sum(axis=1)
    is_clear = ((votes < 0).sum(axis=1) >= QUORUM * others) | (cosines.min(axis=1) <= -STRONG_LIKENESS)
    # Where each episode has a new scene, the camera on the arm can still be told from a fixed one.
    is_unlike_all = ((votes != 0) & is_other).sum(axis=1) < QUORUM * others
    opposed = (np.outer(judged.carried(*pair), witnesses.carried(*pair)) < 0).sum(axis=1)
    is_carried_wrongly = is_unlike_all & (opposed >= np.maximum(CARRIED_QUORUM * others, 2))
    return np.asarray((is_outvoted & is_clear) | is_carried_wrongly)


def _swaps(episodes: list[Mapping[str, bytes]], cameras: tuple[str, ...]) -> Iterator[Swap]:
    chosen = np.unique(np.arange(MOST_WITNESSES) * len(episodes) // MOST_WITNESSES)
    witnesses = _Views([episodes[place] for place in chosen], cameras)
    usual_edges = witnesses.edges.sum(axis=0)
    pairs = list(itertools.combinations(range(len(cameras)), 2))
    for start in range(0, len(episodes), BATCH):
        judged = _Views(episodes[start : start + BATCH], cameras)
        is_other = start + np.arange(len(judged.edges))[:, None] != chosen
        are_crossed = np.column_stack([_are_crossed(judged, witnesses, is_other, pair) for pair in pairs])
        for place in np.flatnonzero(are_crossed.any(axis=1)).tolist():
            involved = sorted({camera for pair in itertools.compress(pairs, are_crossed[place]) for camera in pair})
            likeness = judged.edges[place, involved] @ usual_edges[involved].T
            shown = [1, 0] if len(involved) == 2 else likeness.argmax(axis=1).tolist()
            for camera, other in zip(involved, shown, strict=True):
                if involved[other] != camera:
                    yield Swap(start + place, cameras[camera], cameras[involved[other]])
