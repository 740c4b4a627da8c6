"""Estimates how late a camera's pictures are, by correlating their motion with the robot's speed.

Each few seconds of an episode give a curve: the correlation at each lag. The mean curve's peak is the delay, and the
scatter of the curves says which other lags fit as well.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.model.trace import Trace
from episeal.statistics.motion import Floats, Track

LONGEST_SECONDS = 1.0
PIECE_SECONDS = 2.0
UNIT = 4096  # curves are whole numbers, so that their sums do not depend on the order
FEWEST_PIECES = 4
LATE_FRAMES = 1.5


class Delay(NamedTuple):
    """The pictures show what happened `seconds` before their row, give or take `uncertainty` seconds."""

    seconds: float
    uncertainty: float

    def needs_mending(self, fps: float) -> bool:
        return abs(self.seconds) * fps > LATE_FRAMES and abs(self.seconds) > 2 * self.uncertainty


@dataclass(frozen=True, eq=False)
class DelayEvidence:
    """Sums over pieces of episodes that have one rate. They add up exactly with `+`, from `DelayEvidence()`."""

    sums: NDArray[np.int64] | None = None

    def __add__(self, other: "DelayEvidence") -> "DelayEvidence":
        if self.sums is None or other.sums is None:
            return other if self.sums is None else self
        return DelayEvidence(self.sums + other.sums)

    def to_bytes(self) -> bytes:
        return b"" if self.sums is None else self.sums.astype("<i8").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "DelayEvidence":
        sums = np.frombuffer(stored, "<i8")
        return cls(sums.reshape(math.isqrt(len(sums)), -1) if stored else None)


def _standard(values: Floats) -> Floats:
    steps = np.gradient(np.sqrt(values))
    return np.asarray(steps / (steps.std() or 1))


def delay_evidence(trace: Trace, state: Track | None, fps: float) -> DelayEvidence:
    """Return what one episode says. Actions will not do for `state`, since the robot follows them late."""
    if state is None or not np.isfinite(state.speeds).all() or state.is_idle.all():
        return DelayEvidence()
    reach = math.ceil(LONGEST_SECONDS * fps)
    seen = _standard(trace.motion[1:])
    felt = sliding_window_view(np.pad(_standard(state.speeds), reach), 2 * reach + 1)[:, ::-1]
    piece = max(round(PIECE_SECONDS * fps), 1)
    curves = np.add.reduceat(seen[:, None] * felt, np.arange(0, len(seen), piece)) / piece
    rows = np.column_stack([np.ones(len(curves)), (curves * UNIT).round()]).astype(np.int64)
    return DelayEvidence(rows.T @ rows)


def estimate_delay(evidence: DelayEvidence, fps: float) -> Delay | None:
    """Return None where the data cannot tell."""
    if evidence.sums is None or evidence.sums[0, 0] < FEWEST_PIECES:
        return None
    count = evidence.sums[0, 0]
    mean = evidence.sums[0, 1:] / count
    covariance = (evidence.sums[1:, 1:] / count - np.outer(mean, mean)) / (count - 1)
    best = int(mean.argmax())
    variances = covariance[best, best] + covariance.diagonal() - 2 * covariance[best]
    rivals = np.flatnonzero(mean[best] - mean <= 2 * np.sqrt(variances.clip(0)))
    if np.ptp(rivals) > 4 or best in (0, len(mean) - 1):
        return None
    return Delay(round((best - len(mean) // 2) / fps, 3), round((int(np.ptp(rivals)) + 1) / 2 / fps, 3))
