"""Finds two publishers that take turns on one stream, by their names in the file or else by their values."""

import math

import numpy as np
from numpy.typing import NDArray

from episeal.formats.bags.timed_taps import TimedTap
from episeal.model.findings import some
from episeal.model.timing import SECOND
from episeal.statistics.angles import TURNS

FEWEST_TURNS = 4
LONGEST_TURN = SECOND // 2  # a node that is silent for longer has handed over
WINDOWS, WINDOW = 8, 120  # how many runs of how many messages are decoded
JUMP = 50  # times a small step
QUATERNION_WORDS = ("orientation", "rotation", "qx", "qy", "qz", "qw")


def _named(timed: TimedTap, numbers: list[int]) -> list[str]:
    """Returns the publishers that keep resuming just after another's message."""
    last_sent: dict[str, int] = {}
    turns, previous = 0, None
    for number in numbers:
        publisher, received = timed.spool.publisher(number), timed.spool.received[number]
        if publisher != previous and received - last_sent.get(publisher, -math.inf) <= LONGEST_TURN:
            turns += 1
        last_sent[publisher] = received
        previous = publisher
    return sorted(last_sent) if turns >= FEWEST_TURNS else []


def _zigzags(name: str, values: NDArray[np.float64]) -> bool:
    """Whether a value keeps jumping far and straight back, while it otherwise moves in small steps."""
    steps, double_steps = np.abs(np.diff(values)), np.abs(values[2:] - values[:-2])
    moves = np.concatenate([steps, double_steps])
    if not moves.any():
        return False
    is_jump = steps > JUMP * np.quantile(moves[moves > 0], 0.1)
    # An angle may wrap, and a quaternion may change its sign.
    for turn in TURNS:
        is_jump &= ~np.isclose(steps, turn, rtol=0.02)
    if any(word in name for word in QUATERNION_WORDS):
        is_jump &= np.abs(values[1:] + values[:-1]) > 0.1 * steps
    returns = np.count_nonzero(is_jump[:-1] & (double_steps < 0.2 * steps[:-1]))
    return bool(returns >= max(FEWEST_TURNS, np.count_nonzero(is_jump) / 4))


def _without_repeats(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Takes each run of equal values once, if single messages interrupt the runs at a steady rate.

    A faster node that repeats itself would hide the small steps of the slower one. A person's taps are not steady.
    """
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    singles = starts[:-1][np.diff(starts) == 1][1:]
    gaps = np.diff(singles)
    is_steady = len(gaps) >= FEWEST_TURNS and np.quantile(gaps, 0.9) <= 1.5 * np.quantile(gaps, 0.1) + 1
    return values[starts] if is_steady and len(singles) > len(starts) / 3 else values


def two_publishers(timed: TimedTap, stream: int, numbers: NDArray[np.int64]) -> str | None:
    """Returns what shows that two publishers sent these messages of a stream, or None."""
    if names := _named(timed, numbers.tolist()):
        return f"is sent in turns by {some(names)}"
    if timed.tap.is_camera:
        return None
    count = min(WINDOWS, math.ceil(len(numbers) / WINDOW))
    for start in np.linspace(0, max(len(numbers) - WINDOW, 0), count).astype(int).tolist():
        rows = [timed.tap.by_name(timed.spool[number], stream) for number in numbers[start : start + WINDOW].tolist()]
        for name in rows[0]:
            values = np.array([row[name] for row in rows], np.float64)
            values = values[np.isfinite(values)]
            if _zigzags(name, values) or _zigzags(name, _without_repeats(values)):
                return f"jumps back and forth in `{name}`, as if two nodes sent it"
    return None
