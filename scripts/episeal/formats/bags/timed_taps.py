"""Assigns timestamps to each tap's samples, from the clock that the recipe names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.alignment import clocks
from episeal.alignment.simulation import SimulatedClock, refuse_other_pace, simulated_clock
from episeal.formats.bags.scanning import CUES, MARKERS, Scan
from episeal.formats.bags.spool import Spool
from episeal.formats.bags.taps import Samples, Tap
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, ProofError
from episeal.model.timing import SECOND, TimedStream, Times
from episeal.recipe.reading import BagSettings


class TimedTap(NamedTuple):
    """A tap with timestamps. `numbers` has the message numbers of each stream, in time order.

    `arrivals` has them as they were received, including those that share a timestamp.
    """

    tap: Tap
    spool: Spool
    streams: list[TimedStream]
    numbers: list[NDArray[np.int64]]
    arrivals: list[NDArray[np.int64]]

    def at(self, positions: list[int]) -> list[Any]:
        """Returns one message of each stream."""
        return [self.spool[numbers[position]] for numbers, position in zip(self.numbers, positions, strict=True)]

    def values(self, stream: int, positions: range) -> NDArray[Any]:
        """Returns the numbers of one stream's messages."""
        messages = (self.spool[number] for number in self.numbers[stream][positions].tolist())
        return np.array([list(self.tap.by_name(message, stream).values()) for message in messages], float)

    def named(self, time: int, stream: int = 0) -> tuple[int, Any]:
        """Returns the number and content of the message with that timestamp, after checking it against the message."""
        timed = self.streams[stream]
        position = timed.times.searchsorted(time)
        number = int(self.numbers[stream][position])
        message = self.spool[number]
        recorded = self.tap.stamp(message, stream) if timed.clock == "header" else self.spool.received[number]
        expected = time if timed.wall_times is None else timed.wall_times[position]
        if time != timed.times[position] or recorded != expected:
            raise ProofError(f"{timed.label} has no message at {time} ns, which a row names (proof.rows)")
        return number, message


class _Times(NamedTuple):
    """One stream's times by the name of their clock. `wall` has the recorded ones for those that were placed."""

    samples: Samples
    by_clock: dict[str, Times]
    wall: dict[str, Times]

    @classmethod
    def of(cls, samples: Samples, received: Times, simulation: SimulatedClock | None) -> "_Times":
        recorded = {"header": samples.stamps, "receive": received}
        if simulation is None:
            return cls(samples, recorded, {})
        # A node that ignores simulated time stamps its messages as the recorder does.
        has_wall_stamps = samples.stamps.all() and not simulation.is_clock_of(samples.stamps, received)
        wall = recorded if has_wall_stamps else {"receive": received}
        return cls(samples, recorded | {clock: simulation.place(times) for clock, times in wall.items()}, wall)

    @property
    def pair(self) -> tuple[Times, Times]:
        return self.by_clock["header"], self.by_clock["receive"]

    @property
    def delay(self) -> float:
        return float(np.median(self.by_clock["receive"] - self.by_clock["header"])) / SECOND


def _default_clocks(
    times: dict[str, list[_Times]], faults: dict[str, str], scan: Scan, fps: float, findings: Findings
) -> dict[str, str]:
    """Chooses where the recipe does not. Beside receive times, stamps are used if latency would shift a row."""
    free = [name for name, tap in scan.taps.items() if not tap.mapping.clock and name not in CUES]
    if not (causes := {scan.taps[name].topic: faults[name] for name in free if name in faults}):
        return dict.fromkeys(scan.taps, "header")
    refuse_other_pace({scan.taps[name].topic: stream.pair for name in free for stream in times[name]})
    findings.add(Code.TIME_RECEIVE, "; ".join(f"{topic}: {cause}" for topic, cause in causes.items()))
    delays = {name: max(abs(stream.delay) for stream in times[name]) for name in scan.taps if name not in faults}
    related = {name: delay for name, delay in delays.items() if delay <= clocks.LARGEST_OFFSET}
    is_simulated = any(stream.wall for name in free for stream in times[name])
    prefers_stamps = is_simulated or any(related.get(name, 0) > 0.5 / fps for name in free)
    return {name: "header" if prefers_stamps and name in related else "receive" for name in scan.taps}


def _timed(
    tap: Tap, own: _Times, clock: str, settings: BagSettings, findings: Findings
) -> tuple[TimedStream, NDArray[np.int64]]:
    name = f"{tap.name.lstrip('/')}: {own.samples.part}".removesuffix(": ")
    stamps, received = own.pair
    times, others = (stamps, received) if clock == "header" else (received, stamps)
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
        delay=own.delay if clock == "header" else 0.0,
        is_camera=tap.is_camera,
        until_end=tap.mapping.until_end,
        wall_times=own.wall[clock][order] if clock in own.wall else None,
    )
    return stream, own.samples.numbers[order]


def _times(scan: Scan, settings: BagSettings) -> tuple[dict[str, list[_Times]], SimulatedClock | None]:
    received = np.array(scan.spool.received, np.int64)
    samples = {name: tap.samples() for name, tap in scan.taps.items()}
    simulation = simulated_clock(
        (np.array(scan.ticks, np.int64), np.array(scan.ticks_received, np.int64)),
        [(stream.stamps, received[stream.numbers]) for streams in samples.values() for stream in streams],
        is_stated=bool(settings.simulated_time),
    )
    times = {
        name: [_Times.of(stream, received[stream.numbers], simulation) for stream in streams]
        for name, streams in samples.items()
    }
    return times, simulation


def timed_taps(
    scan: Scan, settings: BagSettings, findings: Findings
) -> tuple[dict[str, TimedTap], SimulatedClock | None]:
    """Assigns timestamps to every tap. Markers and tasks use header timestamps if they have any and the source does."""
    times, simulation = _times(scan, settings)
    faults = {
        name: fault for name, own in times.items() for stream in own if (fault := clocks.stamp_fault(*stream.pair))
    }
    if settings.clock:
        usual: dict[str, str] = dict.fromkeys(scan.taps, settings.clock)
    else:
        usual = _default_clocks(times, faults, scan, settings.fps or 1, findings)
    chosen = {
        name: "receive" if name in CUES and name in faults else tap.mapping.clock or usual[name]
        for name, tap in scan.taps.items()
    }
    # Stamps at another speed cannot be used beside receive times.
    on_stamps = [name for name, clock in chosen.items() if clock == "header"]
    if settings.simulated_time is None and (faults or len(on_stamps) < len(chosen)):
        refuse_other_pace({scan.taps[name].topic: stream.pair for name in on_stamps for stream in times[name]})
    if unusable := {name: fault for name, fault in faults.items() if chosen[name] == "header"}:
        message = "; ".join(f"`{name}` ({scan.taps[name].topic}): {fault}" for name, fault in unusable.items())
        raise BadInputError(Code.TIME_CLOCK, message, remedy="Give each of those features `clock: receive`.")
    timed = {}
    for name, tap in scan.taps.items():
        pairs = [_timed(tap, stream, chosen[name], settings, findings) for stream in times[name]]
        timed[name] = TimedTap(
            tap,
            scan.spool,
            streams=[stream for stream, _ in pairs],
            numbers=[numbers for _, numbers in pairs],
            arrivals=[stream.samples.numbers for stream in times[name]],
        )
    stated = {name for name, tap in scan.taps.items() if settings.clock or tap.mapping.clock or name in CUES}
    clocks.check_offsets([stream for one in timed.values() for stream in one.streams], stated, findings)
    return timed, simulation
