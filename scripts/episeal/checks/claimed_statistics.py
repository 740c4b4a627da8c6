"""Tests statistics that claim to be exact. It sorts nothing and shares no code with `statistics/`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROUNDING = 1e-9  # of a channel's magnitude

Floats = NDArray[np.float64]


class _Quantile:
    """Counts the values on each side of the claim, and keeps the nearest. Those give the values at its rank."""

    def __init__(self, level: float, claim: Floats, slack: Floats) -> None:
        self._level, self._claim, self._slack = level, claim, slack
        self._below, self._above = np.zeros(claim.shape, np.int64), np.zeros(claim.shape, np.int64)
        self._next_below, self._next_above = np.full(claim.shape, -np.inf), np.full(claim.shape, np.inf)

    def add(self, values: Floats) -> None:
        below, above = values < self._claim - self._slack, values > self._claim + self._slack
        self._below += below.sum(axis=0)
        self._above += above.sum(axis=0)
        self._next_below = np.maximum(self._next_below, np.where(below, values, -np.inf).max(axis=0))
        self._next_above = np.minimum(self._next_above, np.where(above, values, np.inf).min(axis=0))

    def value(self, count: int) -> Floats:
        """It is NaN where the claim is so far off that the values at the rank were not kept."""
        rank, first_above = self._level * (count - 1), count - self._above
        low, high = (
            np.select(
                [place == self._below - 1, place == first_above, (self._below <= place) & (place < first_above)],
                [self._next_below, self._next_above, self._claim],
                np.nan,
            )
            for place in (np.floor(rank), np.ceil(rank))
        )
        return np.asarray(low + (high - low) * (rank % 1))


class Claims:
    """The statistics of one feature. `stored` has `mean` and `std`, and may have `min`, `max`, `count` and `qNN`."""

    def __init__(self, stored: dict[str, Floats]) -> None:
        self._stored, self._count = stored, 0
        self._sum, self._squares = np.zeros(stored["mean"].shape), np.zeros(stored["mean"].shape)
        self._least, self._most = np.full(self._sum.shape, np.inf), np.full(self._sum.shape, -np.inf)
        self._slack = ROUNDING * (np.abs(stored["mean"]) + np.abs(stored["std"]))
        self._quantiles = {
            key: _Quantile(int(key[1:]) / 100, claim, self._slack) for key, claim in stored.items() if key[0] == "q"
        }

    def add(self, values: NDArray[Any]) -> None:
        values = values.astype(np.float64).reshape(-1, *self._sum.shape)
        self._count += len(values)
        self._least, self._most = (
            np.minimum(self._least, values.min(axis=0)),
            np.maximum(self._most, values.max(axis=0)),
        )
        offsets = values - self._stored["mean"]
        self._sum += offsets.sum(axis=0)
        self._squares += (offsets * offsets).sum(axis=0)
        for quantile in self._quantiles.values():
            quantile.add(values)

    def wrong(self) -> Iterator[str]:
        """The names of the statistics that do not describe the values."""
        if not self._count:
            yield from self._stored
            return
        shift = self._sum / self._count
        actual = {key: quantile.value(self._count) for key, quantile in self._quantiles.items()}
        actual |= {"min": self._least, "max": self._most, "mean": self._stored["mean"] + shift}
        actual["std"] = np.sqrt(np.maximum(self._squares / self._count - shift * shift, 0))
        for key, claim in self._stored.items():
            if key == "count":
                is_right = claim.tolist() == [self._count]
            else:
                is_right = bool((np.abs(claim - actual[key]) <= 2 * self._slack).all())
            if not is_right:
                yield key
