"""Assigns timestamps to each tap's samples, from the clock that the recipe names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment import clocks
from episeal.formats.bags.scanning import MARKERS, TASKS, Scan
from episeal.formats.bags.spool import Spool
from episeal.formats.bags.taps import Samples, Tap
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, ProofError
from episeal.model.timing import SECOND, TimedStream, Times
from episeal.recipe.reading import BagSettings


class TimedTap(NamedTuple):
    """A tap with timestamps. `numbers` has the message numbers of each stream, in time order."""

    tap: Tap
    spool: Spool
    streams: list[TimedStream]
    numbers: list[NDArray[np.int64]]

    def at(self, positions: list[int]) -> list[Any]:
        """Returns one message of each stream."""
        return [self.spool[numbers[position]] for numbers, position in zip(self.numbers, positions, strict=True)]

    def named(self, time: int, stream: int = 0) -> tuple[int, Any]:
        """Returns the number and content of the message with that timestamp, after checking it against the message."""
        timed = self.streams[stream]
        number = int(self.numbers[stream][timed.times.searchsorted(time)])
        message = self.spool[number]
        if time != (self.tap.stamp(message, stream) if timed.clock == "header" else self.spool.received[number]):
            raise ProofError(f"{timed.label} has no message at {time} ns, which a row names (proof.rows)")
        return number, message


def _default_clock(faults: dict[str, list[str | None]], scan: Scan, findings: Findings) -> str:
    free = [name for name, tap in scan.taps.items() if not tap.mapping.clock and name not in (MARKERS, TASKS)]
    causes = {scan.taps[name].topic: fault for name in free for fault in faults[name] if fault}
    if causes:
        findings.add(Code.TIME_RECEIVE, "; ".join(f"{topic}: {cause}" for topic, cause in causes.items()))
    return "receive" if causes else "header"


def _timed(
    tap: Tap, samples: Samples, received: Times, clock: str, settings: BagSettings, findings: Findings
) -> tuple[TimedStream, NDArray[np.int64]]:
    name = f"{tap.name.lstrip('/')}: {samples.part}".removesuffix(": ")
    times, others = (samples.stamps, received) if clock == "header" else (received, samples.stamps)
    order = clocks.in_order(times, others, label := f"`{name}` ({tap.topic})", clock, findings)
    if (change := clocks.delay_change(times, received)) > clocks.NOTABLE_OFFSET:
        findings.add(Code.TIME_OFFSET, f"the delay of {label} changes by {change:.3f} s during the recording")
    if tap.name == MARKERS:  # a stop and the next start may share their time
        order = np.argsort(times, kind="stable")
    stream = TimedStream(
        name=name,
        feature=tap.name,
        topic=tap.topic,
        clock=clock,
        times=times[order],
        max_age=tap.mapping.max_age or settings.max_age or clocks.usual_max_age(times[order]),
        delay=float(np.median(received - times)) / SECOND,
        is_camera=tap.is_camera,
        until_end=bool(tap.mapping.until_end),
    )
    return stream, samples.numbers[order]


def timed_taps(scan: Scan, settings: BagSettings, findings: Findings) -> dict[str, TimedTap]:
    """Assigns timestamps to every tap. Markers and tasks use header timestamps if they have any and the source does."""
    received, samples = (
        np.array(scan.spool.received, np.int64),
        {name: tap.samples() for name, tap in scan.taps.items()},
    )
    faults = {
        name: [clocks.stamp_fault(one.stamps, received[one.numbers]) for one in own] for name, own in samples.items()
    }
    usual = settings.clock or _default_clock(faults, scan, findings)
    chosen = {
        name: "receive" if name in (MARKERS, TASKS) and any(faults[name]) else tap.mapping.clock or usual
        for name, tap in scan.taps.items()
    }
    if unusable := {name: fault for name, own in faults.items() for fault in own if fault and chosen[name] == "header"}:
        message = "; ".join(f"`{name}` ({scan.taps[name].topic}): {fault}" for name, fault in unusable.items())
        raise BadInputError(Code.TIME_CLOCK, message, remedy="Give each of those features `clock: receive`.")
    timed = {}
    for name, tap in scan.taps.items():
        pairs = [_timed(tap, one, received[one.numbers], chosen[name], settings, findings) for one in samples[name]]
        timed[name] = TimedTap(tap, scan.spool, [stream for stream, _ in pairs], [numbers for _, numbers in pairs])
    clocks.check_offsets([stream for one in timed.values() for stream in one.streams], findings)
    return timed
