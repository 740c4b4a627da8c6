"""Checks each stream's timestamps, and whether the streams share one clock."""

import numpy as np

from episeal.alignment.sampling import Positions
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, MissingSettingError, counted
from episeal.model.timing import SECOND, TimedStream, Times

# In seconds. Real cameras are received up to 1.2 s after their stamps.
LARGEST_OFFSET, NOTABLE_OFFSET = 2.0, 0.15
LONGEST_FREEZE = 0.25
LARGEST_STEP_BACK = 0.25  # below it, messages have only overtaken each other
SHORTEST_MAX_AGE, LONGEST_MAX_AGE, MAX_AGE_PERIODS = 0.1, 1.0, 2.5
STRETCH = 10  # messages
OF_FILES = "file's"  # as the name of a clock
USE_RECEIVE = "Set the source's `clock: receive`, and remove any other `clock`, to use the messages' receive times."


def delay_change(stamps: Times, received: Times) -> float:
    """Return how much the delay varies, in seconds. Single messages are often late, so it takes minima of ten."""
    delays = received - stamps
    return float(np.ptp(np.minimum.reduceat(delays, np.arange(0, max(len(delays) - STRETCH + 1, 1), STRETCH)))) / SECOND


def largest_step_back(times: Times) -> float:
    """Return how many seconds a timestamp is at most behind an earlier message's."""
    return float((np.maximum.accumulate(times) - times).max()) / SECOND


def stamp_fault(stamps: Times, received: Times) -> str | None:
    """Return why a sender's timestamps cannot be used, or None if they can."""
    starts_at_zero = len(stamps) > 1 and stamps[0] == 0 < stamps[1] < SECOND  # as simulated time does
    if zeros := np.count_nonzero(stamps == 0) - int(starts_at_zero):
        return f"{zeros:,} of its {counted(len(stamps), 'message')} have no timestamp, or a timestamp of zero"
    firsts = np.flatnonzero(np.diff(stamps, prepend=stamps[0] - 1))
    frozen = received[np.append(firsts[1:], len(stamps)) - 1] - received[firsts]
    if frozen.max() > LONGEST_FREEZE * SECOND:
        since = (received[firsts[frozen.argmax()]] - received[0]) / SECOND
        return f"its timestamp is frozen for {frozen.max() / SECOND:,.2f} s, from {since:,.2f} s on"
    if (change := delay_change(stamps, received)) > LARGEST_OFFSET:
        return f"its clock jumps or drifts by {change:,.2f} s against the recorder's"
    return None


def in_order(times: Times, others: Times, label: str, clock: str, findings: Findings) -> Positions:
    """Return the samples' positions in time order. Of several with the same timestamp, only the last is kept.

    `others` are their timestamps on the other clock.
    """
    if behind := largest_step_back(times):
        what = f"the {clock} time of {label} steps back {counted(int((np.diff(times) < 0).sum()), 'time')}"
        message = f"{what}, by up to {behind:,.3f} s"
        if behind > LARGEST_STEP_BACK:
            remedy = USE_RECEIVE if clock == "header" else "Set the source's `clock: header`."
            if clock == OF_FILES:
                remedy = (
                    "Correct the `time`, or the stamps in the file. Or leave the episode out with `on_error: skip`."
                )
            elif not others.any() or largest_step_back(others) > LARGEST_STEP_BACK:
                remedy = "The other clock is no better. Sort the bag with `ros2 bag convert`, or add it to `exclude`."
            raise BadInputError(Code.TIME_CLOCK, message, remedy=remedy)
        findings.add(Code.TIME_REORDERED, message)
    order = np.argsort(times, kind="stable")
    return order.compress(np.append(np.diff(times[order]) > 0, True))


def usual_max_age(times: Times) -> float:
    period = float(np.median(np.diff(times))) / SECOND if len(times) > 1 else 0
    return min(max(SHORTEST_MAX_AGE, round(MAX_AGE_PERIODS * period, 3)), LONGEST_MAX_AGE)


def check_offsets(streams: list[TimedStream], stated: set[str], findings: Findings) -> None:
    """Check the offsets between streams against the recorder's clock, the only one that they all share.

    An offset is either latency or a wrong clock. `stated` are the features for which the recipe says which.
    """
    least, most = min(streams, key=lambda one: one.delay), max(streams, key=lambda one: one.delay)
    if (offset := most.delay - least.delay) > NOTABLE_OFFSET:
        sides = (
            f"{one.label} uses receive time"
            if one.clock == "receive"
            else f"{one.label} is received {abs(one.delay):,.3f} s "
            f"{'after' if one.delay > 0 else 'before'} its timestamps"
            for one in (most, least)
        )
        message = f"there is an offset of {offset:,.3f} s: {', and '.join(sides)}"
        if offset > LARGEST_OFFSET:
            raise BadInputError(Code.TIME_CLOCK, message, remedy=USE_RECEIVE)
        in_doubt = [stream for stream in streams if stream.clock == "header" and stream.feature not in stated]
        if any(max(most.delay - stream.delay, stream.delay - least.delay) > NOTABLE_OFFSET for stream in in_doubt):
            unstamped = {f"`{stream.feature}`": None for stream in streams if stream.clock == "receive"}
            named = [name for name in unstamped if "/" not in name]  # markers and tasks are no features
            remedy = (
                "If that is a sensor's latency, set the source's `clock: header`"
                + (f", and give {' and '.join(named)} `clock: receive`" if named else "")
                + ". If the computers' clocks were not synchronised, set the source's `clock: receive`."
            )
            raise MissingSettingError(message, remedy=remedy)
        findings.add(Code.TIME_OFFSET, message)
