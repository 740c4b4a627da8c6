"""Recognises the statistics that lerobot's `recompute_stats(relative_action=True)` writes, which have no marker.

They describe action[t + k] - state[t] over all whole chunks of an episode. Grippers usually stay absolute.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.layout import ACTION, STATE
from episeal.statistics.exact import Summary

SHARE_OF_RANGE = 0.01
LONGEST_CHUNK = 2000


class RelativeActions:
    """Tests whether the stored action statistics are relative.

    The stored count implies the chunk length, so only datasets with a matching count cost any work.
    """

    def __init__(self, recording: Recording, stored: Summary) -> None:
        features, self._stored = recording.layout.measurements, stored
        self._found: dict[int, list[NDArray[np.float64]]] = {}
        if not (
            ACTION in features and STATE in features and len(features[ACTION].shape) == len(features[STATE].shape) == 1
        ):
            return
        if features[STATE].size < features[ACTION].size or any(
            len(stored.get(key, ())) != features[ACTION].size for key in ("min", "max", "mean")
        ):
            return
        lengths, episodes = np.unique([length or 0 for length in recording.lengths.values()], return_counts=True)
        count = stored.get("count", np.zeros(0)).tolist()
        if len(count) == 1 and lengths.size and count[0] != lengths @ episodes:
            chunks = range(2, min(int(lengths.max()), LONGEST_CHUNK) + 1)
            self._found = {size: [] for size in chunks if size * ((lengths - size + 1).clip(0) @ episodes) == count[0]}

    def add(self, episode: Episode) -> None:
        for size, found in self._found.items():
            if episode.frames >= size:
                chunks = sliding_window_view(to_numpy(episode.rows[ACTION]).astype(np.float64), size, axis=0)
                states = to_numpy(episode.rows[STATE])[: len(chunks), : chunks.shape[1]]
                low, high, mean = chunks.min(axis=2), chunks.max(axis=2), chunks.mean(axis=2)
                both = np.stack([np.zeros(states.shape), states])
                found.append(
                    np.stack([(low - both).min(axis=1), (high - both).max(axis=1), size * (mean - both).sum(axis=1)])
                )

    @property
    def has_values(self) -> bool:
        return any(self._found.values())

    def chunk_size(self) -> int | None:
        """Return the chunk length if the statistics are relative. If no episode was added, the count alone decides."""
        return next((size for size, found in self._found.items() if not found or self._fits(np.stack(found))), None)

    def _fits(self, found: NDArray[Any]) -> bool:
        """Whether the stored statistics match `found`, whose axes are (episode, min/max/sum, mode, channel).

        The two modes are absolute and relative.
        """
        actual = {
            "min": found[:, 0].min(axis=0),
            "max": found[:, 1].max(axis=0),
            "mean": found[:, 2].sum(axis=0) / self._stored["count"],
        }
        slack = SHARE_OF_RANGE * (actual["max"] - actual["min"]) + 1e-5 * (1 + np.abs(actual["max"]))
        fits = np.all([np.abs(self._stored[key] - values) <= slack for key, values in actual.items()], axis=0)
        return bool(fits.any(axis=0).all() and fits[1].any())
