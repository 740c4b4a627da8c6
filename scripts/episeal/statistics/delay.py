"""Estimates how late a camera's pictures are, by correlating their motion with the robot's speed.

Each short piece of an episode gives a curve: the correlation at each lag. The mean curve's peak is the delay, and the
scatter of the curves says which other lags fit as well.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from episeal.model.trace import Trace
from episeal.statistics.motion import Floats, Track, usual_top
from episeal.statistics.stretches import CODING_NOISE

LONGEST_SECONDS = 1.0
PIECE_SECONDS = 0.5
SMOOTHING_SECONDS = 0.1
HALF_SPEED = 0.2  # of the usual top speed. It counts half as much as the fastest motion could
UNIT = 4096  # curves are whole numbers, so that their sums do not depend on the order
FEWEST_PIECES = 8
LEAST_CORRELATION = 0.15
LEAST_LEAD = 0.25  # of the peak's height over any other peak. Periodic motion has several
PEAK_ERRORS = 2.0  # of its own standard errors, so that no single coincidence makes a peak
CHANCE_ERRORS = 4.0  # of the standard error over all lags, since the peak is the best of many
RIVAL_ERRORS = 1.5
LEAST_UNCERTAINTY = 0.25  # frames. More episodes do not shrink the error of the method
FINE_ENOUGH_SECONDS = 1 / 30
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


def _smoothed(values: Floats, fps: float) -> Floats:
    reach = round(SMOOTHING_SECONDS * fps)
    weights = reach + 1 - np.abs(np.arange(-reach, reach + 1))
    return np.convolve(np.pad(values, reach, mode="edge"), weights / weights.sum(), "valid")


def _scaled(values: Floats) -> Floats:
    return values / (values.std() or 1)


def _starts_and_stops(speeds: Floats, fps: float) -> Floats:
    """How fast a motion looks depends on the pose, but not when it starts and stops. So high speeds count little."""
    steady = _smoothed(speeds, fps)
    top = usual_top(steady)
    return _scaled(np.gradient(steady / (steady + HALF_SPEED * top))) if top > 0 else np.zeros(len(speeds))


def delay_evidence(trace: Trace, state: Track | None, fps: float) -> DelayEvidence:
    """Return what one episode says. Actions will not do for `state`, since the robot follows them late."""
    if state is None or not np.isfinite(state.speeds).all() or state.is_idle.all():
        return DelayEvidence()
    # The first step is left out, since some recorders start with a stale row or picture.
    change = trace.change[2:].astype(np.float64)
    if usual_top(change) <= CODING_NOISE:
        return DelayEvidence()
    seen = _scaled(_starts_and_stops(trace.motion[2:], fps) + _starts_and_stops(change, fps))
    felt = _starts_and_stops(state.visible_speeds[1:], fps)
    reach = math.ceil(LONGEST_SECONDS * fps) + _peak_reach(fps)
    felt_at_lags = sliding_window_view(np.pad(felt, reach), 2 * reach + 1)[:, ::-1]
    piece = max(round(PIECE_SECONDS * fps), 2)
    starts = range(0, len(seen), piece)
    curves = [np.einsum("i,ij->j", seen[row : row + piece], felt_at_lags[row : row + piece]) for row in starts]
    rows = np.column_stack([np.ones(len(curves)), np.round(np.array(curves) * UNIT / piece)]).astype(np.int64)
    return DelayEvidence(rows.T @ rows)


def _peak_reach(fps: float) -> int:
    return max(round(SMOOTHING_SECONDS * fps), 1)


def estimate_delay(evidence: DelayEvidence, fps: float) -> Delay | None:
    """Return None where the data cannot tell: the peak is weak, has a rival, or is not known to within a frame."""
    if evidence.sums is None or evidence.sums[0, 0] < FEWEST_PIECES:
        return None
    count = int(evidence.sums[0, 0])
    curve = evidence.sums[0, 1:] / count / UNIT
    covariance = (evidence.sums[1:, 1:] / count / UNIT**2 - np.outer(curve, curve)) / (count - 1)

    def error_of_difference(first: int, second: int) -> float:
        return math.sqrt(max(covariance[first, first] + covariance[second, second] - 2 * covariance[first, second], 0))

    best, reach = int(curve.argmax()), _peak_reach(fps)
    before, after = best - reach, best + reach
    if before < 0 or after >= len(curve):
        return None
    variances = covariance.diagonal().clip(0)
    by_chance = max(PEAK_ERRORS * math.sqrt(variances[best]), CHANCE_ERRORS * math.sqrt(variances.mean()))
    if curve[best] < max(LEAST_CORRELATION, by_chance):
        return None
    padded = np.pad(curve, 1, constant_values=-np.inf)
    for rival in np.flatnonzero((curve >= padded[:-2]) & (curve >= padded[2:])).tolist():
        lead = max(LEAST_LEAD * curve[best], RIVAL_ERRORS * error_of_difference(best, rival))
        if abs(rival - best) > reach and curve[best] - curve[rival] < lead:
            return None
    sharpness = 2 * (2 * curve[best] - curve[before] - curve[after]) / reach  # of a parabola through the three
    lag = best - len(curve) // 2 + (curve[after] - curve[before]) / sharpness
    uncertainty = max(2 * error_of_difference(before, after) / sharpness, LEAST_UNCERTAINTY) / fps
    if uncertainty > max(1 / fps, FINE_ENOUGH_SECONDS):
        return None
    return Delay(seconds=round(float(lag / fps), 3) + 0.0, uncertainty=round(float(uncertainty), 3))
