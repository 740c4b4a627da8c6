"""Reads episode boundaries, tasks and subtasks from a bag's topics."""

import itertools
from typing import Any

import numpy as np

from episeal.alignment.spans import between_markers
from episeal.formats.bags.scanning import WordTap
from episeal.formats.bags.timed_taps import TimedTap
from episeal.model.findings import AbsentPartError, Findings, some
from episeal.model.subtasks import Subtask, Subtasks
from episeal.model.timing import SECOND, TASK_GRACE, Span, Times
from episeal.recipe.bags import Markers

SLOWEST_STATUS = 2 * SECOND


def _values(timed: TimedTap) -> list[Any]:
    assert isinstance(timed.tap, WordTap)
    return [timed.tap.values[number] for number in timed.numbers[0].tolist()]


def _word(value: Any) -> str:
    return str(value).strip().lower().removesuffix(".0")


def _is_status(words: list[str], times: Times) -> bool:
    """Returns whether a topic keeps repeating its latest text. Otherwise each text is an event."""
    waits = np.diff(times)[[one == other for one, other in itertools.pairwise(words)]]
    return len(set(words)) > 1 and 2 * len(waits) > len(words) and bool(np.median(waits) <= SLOWEST_STATUS)


def marked_spans(timed: TimedTap, markers: Markers, findings: Findings) -> list[Span]:
    values = _values(timed)
    is_flag = isinstance(values[0], bool)
    start, stop = (None if one is None else _word(one) for one in (markers.start, markers.stop))
    if is_flag:
        start = start or ("false" if stop == "true" else "true")
        stop = stop or ("false" if start == "true" else "true")
    words = list(map(_word, values))
    if start and start not in words:
        raise AbsentPartError(f"{timed.tap.topic} never sends `{start}`. It sends: {some(list(dict.fromkeys(words)))}")
    # A flag or a number is a status, which may be sent again and again.
    is_state = not isinstance(values[0], str) or _is_status(words, timed.streams[0].times)
    places = [
        place
        for place, word in enumerate(words)
        if (start is None or word in (start, stop)) and not (is_state and place and word == words[place - 1])
    ]
    starts = [words[place] != stop for place in places]
    return between_markers(timed.streams[0].times[places], starts, findings, has_stops=stop is not None)


def texts_on(timed: TimedTap) -> tuple[Times, list[str]]:
    """Returns the times and texts of the messages that are not empty."""
    texts = [str(text).strip() for text in _values(timed)]
    return timed.streams[0].times[list(map(bool, texts))], list(filter(None, texts))


def subtasks_at(moments: Times, times: Times, texts: list[str], since: int) -> Subtasks:
    """Each new text from `since` on starts a subtask, at the first row that is not before it."""
    first, stop = times.searchsorted(since), times.searchsorted(moments[-1], "right")
    by_row = dict(zip(moments.searchsorted(times[first:stop]).tolist(), texts[first:stop], strict=True))
    runs = itertools.groupby(by_row.items(), key=lambda pair: pair[1])
    return tuple(Subtask(*next(run)) for _, run in runs)


class Tasks:
    def __init__(self, timed: TimedTap) -> None:
        self.times, self.texts = texts_on(timed)
        if not self.texts:
            raise AbsentPartError(f"every message on {timed.tap.topic} is empty")

    def at(self, moments: Times) -> list[str] | None:
        """Returns each row's latest task, or None if all rows precede the first task.

        Earlier rows take the first task.
        """
        if self.times[0] > moments[-1]:
            return None
        wanted = np.maximum(moments, min(moments[0] + TASK_GRACE, moments[-1]))
        return [self.texts[position] for position in (self.times.searchsorted(wanted, "right") - 1).clip(0).tolist()]
