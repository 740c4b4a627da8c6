"""Places the recorder's times on a simulator's clock, which may run at any speed, and may pause."""

from typing import NamedTuple

import numpy as np

from episeal.alignment import clocks
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.timing import SECOND, Times

FINE_STEP = SECOND // 50
USUAL_PACE = 0.05  # how far from real time a clock may run without being another clock
STRETCHES, FEWEST_STRETCHES = 10, 4


class SimulatedClock(NamedTuple):
    """A simulator's `times`, and when the recorder `received` each. Neither steps back."""

    received: Times
    times: Times

    def place(self, moments: Times) -> Times:
        """Returns the simulated time at moments of the recorder's clock.

        As for a ROS node, that is the latest tick. Coarse ticks would merge samples, so there it is interpolated.
        """
        inside = moments.clip(self.received[0], self.received[-1])
        placed = self.times[self.received.searchsorted(inside, "right") - 1]
        steps = np.diff(self.times)
        step = int(np.median(steps[steps > 0]))
        if step > FINE_STEP:
            elapsed = np.interp(inside - self.received[0], self.received - self.received[0], self.times - self.times[0])
            placed = self.times[0] + elapsed.astype(np.int64)
        # Before the first tick and after the last, the clock is taken to keep its speed.
        placed[moments < inside] = self.times[0]
        speed = int(np.ptp(self.times)) / max(int(np.ptp(self.received)), 1)
        beyond = ((moments - inside) * speed).astype(np.int64)
        placed += beyond if step > FINE_STEP else beyond // step * step
        return placed

    def is_clock_of(self, stamps: Times, received: Times) -> bool:
        """Whether a sender's stamps are nearer to this clock than to the recorder's."""
        distance = np.median(np.abs(stamps - self.place(received)))
        return bool(stamps.any() and distance < np.median(np.abs(stamps - received)))

    def pauses(self, seconds: float) -> Times:
        """Returns the simulated times at which the clock stood still for longer than that."""
        firsts = np.flatnonzero(np.diff(self.times, prepend=-1))
        return self.times[firsts[:-1]][np.diff(self.received[firsts]) > seconds * SECOND]


def _pace(times: Times, received: Times) -> float:
    """Returns the speed of a clock that often runs slow or fast, or else 1. A jump or a freeze does not count."""
    if not times[1:].all() or clocks.delay_change(times, received) <= clocks.NOTABLE_OFFSET:
        return 1
    ends = np.unique(np.linspace(0, len(times) - 1, STRETCHES + 1).astype(int))
    paces = np.diff(times[ends]) / np.diff(received[ends]).clip(1)
    unusual = max(paces[(paces > 0) & (paces < 1 - USUAL_PACE)], paces[paces > 1 + USUAL_PACE], key=len)
    return float(np.median(unusual)) if len(unusual) >= FEWEST_STRETCHES else 1


def refuse_other_pace(stamped: dict[str, tuple[Times, Times]]) -> None:
    """Stops if the stamps of a topic run at another speed than its receive times, as either may be the true time."""
    for topic, (stamps, received) in stamped.items():
        if (pace := _pace(stamps, received)) != 1:
            cause = f"the stamps of {topic} run at {pace:.2f} of the speed of the recorder's clock"
            remedy = (
                "If a simulator made them, set the source's `simulated_time: true`. "
                "If the recorder's clock is the true one, set the source's `clock: receive`."
            )
            raise MissingSettingError(cause, remedy=remedy)


def _refuse_reset(times: Times, received: Times) -> None:
    if (behind := clocks.largest_step_back(times)) > clocks.LARGEST_STEP_BACK:
        remedy = "Record a bag for each run of the simulator, or add this one to `exclude`."
        if clocks.largest_step_back(received) <= clocks.LARGEST_STEP_BACK:
            remedy += " If it ran in real time, set the source's `simulated_time: false` and `clock: receive`."
        message = f"simulated time jumps back by {behind:,.2f} s, as it does when the simulator is reset"
        raise BadInputError(Code.TIME_CLOCK, message, remedy=remedy)


def simulated_clock(
    ticks: tuple[Times, Times], stamped: list[tuple[Times, Times]], *, is_stated: bool
) -> SimulatedClock | None:
    """Returns the clock that rows must follow, or None if the recorder's will do.

    `ticks` are the times on the clock topic, and `stamped` each stream's stamps. Both come with their receive times.
    """
    times, received = ticks
    if is_stated and not times.any():  # the stream with the most stamps then shows the clock
        times, received = max(stamped, key=lambda pair: len(np.unique(pair[0])))
    if len(np.unique(times)) < 2:
        if is_stated:
            cause = "`simulated_time` is set, but the bag has neither /clock nor stamps that advance"
            raise BadInputError(Code.SOURCE_SETTING, cause, remedy="Remove `simulated_time`.")
        return None
    _refuse_reset(times, received)
    clock = SimulatedClock(np.maximum.accumulate(received), np.maximum.accumulate(times))  # ticks may overtake others
    is_real_time = clocks.delay_change(times, received) <= clocks.NOTABLE_OFFSET
    if is_real_time and abs(np.median(received - times)) <= clocks.NOTABLE_OFFSET * SECOND:
        return None  # the recorder has used it already
    if is_stated or any(clock.is_clock_of(*pair) for pair in stamped):
        return clock
    if is_real_time:
        return None
    cause = "/clock does not keep pace with the recorder's clock, and no feature has its stamps"
    remedy = (
        "If the features come from that simulator, set the source's `simulated_time: true`. "
        "Otherwise set the source's `simulated_time: false`."
    )
    raise MissingSettingError(cause, remedy=remedy)
