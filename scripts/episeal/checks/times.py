"""Checks an episode's timestamps against the frame grid, and for gaps."""

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.episode import Episode, Gap, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import TIME_TOLERANCE
from episeal.statistics.motion import IDLE_SPEED, NOISE, Motion, usual_top

RUNNING_CLOCK = 1.0  # seconds; a clock that starts later than this was not reset for the episode
OTHER_RATE = 0.05
JUMP = 2  # times the usual top speed


def check_times(episode: Episode, recording: Recording, max_drift: float | None, findings: Findings) -> float | None:
    """Return the largest drift in seconds, or None if the timestamps already lie on the frame grid.

    Each row is checked at its position in the source, so that neither trimming nor resampling counts as drift.
    """
    if (times := episode.counters.get("timestamp")) is None:
        return None
    layout, fps = recording.layout, recording.read_fps or recording.layout.fps
    rows = episode.source_rows
    if episode.kept_rows is not None:  # a higher rate repeats rows
        rows, firsts = np.unique(rows, return_index=True)
        times = times[firsts]
    grid = rows / fps
    if ((np.abs(times - grid) <= TIME_TOLERANCE) | (times == grid.astype(np.float32))).all():
        return None
    steps = np.diff(times) / np.diff(grid)
    is_regular = len(steps) > 1 and np.ptp(steps) < OTHER_RATE * steps.mean()
    if not layout.videos and is_regular and abs(steps.mean() - 1) > OTHER_RATE:
        raise BadInputError(
            Code.TIME_RATE, f"its timestamps give {fps / steps.mean():.4g} rows a second, but fps is {fps}"
        )

    offset = times[0] - grid[0]
    drift = float(np.abs(times - (offset if abs(offset) > RUNNING_CLOCK else 0) - grid).max())
    message = f"its timestamps are up to {drift:.3f} s off the frame grid"
    if max_drift is not None and drift > max_drift:
        raise BadInputError(Code.TIME_LIMIT, f"{message}, and max_drift is {max_drift:g} s")
    findings.add(Code.TIME_OFF_GRID, message, episode=episode.number, file=episode.file)
    if drift > 1 / layout.fps + TIME_TOLERANCE:
        message = f"its timestamps drift by up to {drift * layout.fps:.1f} frames"
        findings.add(Code.TIME_DRIFT, message, episode=episode.number, file=episode.file)
    return drift


def first_gap(gaps: tuple[Gap, ...], rows: NDArray[np.intp], joins: list[int], motion: Motion) -> str | None:
    """Describe the first gap between the kept rows. One in which the robot stood still only shortens a pause.

    A clock that restarts does not say how much time passed, so that counts only if the robot jumps. A gap
    in a pause that was cut out, before one of the `joins`, has gone with it.
    """
    track = motion.state or motion.action
    for gap in gaps:
        if not rows[0] < gap.row <= rows[-1]:
            continue
        step = int(np.searchsorted(rows, gap.row)) - 1
        if step + 1 in joins:
            continue
        if track and (track.strides[step].max() <= NOISE or track.speeds[step] <= IDLE_SPEED * usual_top(track.speeds)):
            continue
        if gap.seconds < 0 and not (track and track.speeds[step] > JUMP * usual_top(track.speeds)):
            continue
        return f"`{gap.clock}` jumps by {gap.seconds:.1f} s between the source's frames {gap.row - 1} and {gap.row}"
    return None
