"""Turns a stream's stamps into integer nanoseconds, and checks that they can be its times."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.alignment.clocks import LARGEST_STEP_BACK, largest_step_back
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, MissingSettingError
from episeal.model.timing import NEVER, SECOND, Times

NANOSECONDS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
USUAL_RATES = (2, 2000)
TOO_FAST, TOO_SLOW = 300, 100  # times the rows' rate. The next unit is a thousand times off
SHORT_SECONDS = 5


def at_rate(samples: int, rate: float) -> Times:
    """As the rows' ticks are made, so that a sample which is due with a tick has that very time."""
    times: Times = np.rint(np.arange(samples) * (SECOND / rate)).astype(np.int64)
    return times


def likely_unit(stamps: NDArray[Any]) -> str | None:
    """Return the unit in which the stamps have a rate that sensors have."""
    steps = np.diff(stamps.astype(np.float64))
    period = float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf
    rates = {unit: SECOND / (period * factor) for unit, factor in NANOSECONDS.items()}
    return next((unit for unit, rate in rates.items() if USUAL_RATES[0] <= rate < USUAL_RATES[1]), None)


def as_nanoseconds(stamps: NDArray[Any], unit: str | None, file: str) -> Times:
    """`stamps` has numbers, their digits as text, or dates."""
    if stamps.dtype.kind in "Mm" or (stamps.dtype.kind in "OSU" and not _is_decimal(stamps[0])):
        if unit:
            raise BadInputError(Code.SOURCE_SETTING, "its times are dates", file, "Remove `unit` from the `time`.")
        return _of_dates(stamps, file)
    if stamps.dtype.kind not in "iufOSU" or not all(map(_is_decimal, stamps)):
        place = next((place for place, stamp in enumerate(stamps) if not _is_decimal(stamp)), 0)
        raise BadInputError(Code.TIME_CLOCK, f"time {place:,} is {stamps[place]!s:.40}", file, "Correct the file.")
    if unit is None:
        example = f"`time: {{unit: {likely_unit(stamps) or 's'}}}`"
        raise MissingSettingError(
            f"the times of {file} have no `unit`", remedy=f"Give the feature one, as in {example}."
        )
    # By their digits, since 0.409 s as a float is not 409 ms, and would come before or after that stamp.
    times = [round(Decimal(_text(stamp)) * NANOSECONDS[unit]) for stamp in stamps]
    if max(map(abs, times)) >= NEVER:
        raise _implausible(f"its first time, {stamps[0]} {unit}, is over a century from 1970", stamps, file)
    return np.array(times, np.int64)


def _text(stamp: Any) -> str:
    return stamp.decode(errors="replace") if isinstance(stamp, bytes) else str(stamp)


def _is_decimal(stamp: Any) -> bool:
    try:
        return bool(np.isfinite(float(_text(stamp))))
    except ValueError:
        return False


def _of_dates(stamps: NDArray[Any], file: str) -> Times:
    if stamps.dtype.kind in "Mm":
        return stamps.astype(f"{stamps.dtype.kind}8[ns]").astype(np.int64)
    try:
        moments = [datetime.fromisoformat(_text(stamp)) for stamp in stamps]
        since = [moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH for moment in moments]
        return np.array([1000 * (delta // timedelta(microseconds=1)) for delta in since], np.int64)
    except (ValueError, OverflowError) as error:
        remedy = "Store the times as numbers, or as dates such as 2025-01-31T12:00:00.250."
        raise BadInputError(Code.TIME_CLOCK, f"a time is no number and no date: {error}", file, remedy) from error


def _implausible(cause: str, stamps: NDArray[Any], file: str) -> BadInputError:
    unit = likely_unit(stamps)
    remedy = f"Correct the `unit` of its `time`{f'; they look like `{unit}`' if unit else ''}."
    return BadInputError(Code.TIME_CLOCK, cause, file, remedy)


def check_times(times: Times, unit: str | None, fps: float, file: str, *, is_camera: bool, is_held: bool) -> None:
    """Raise if the times go back, are too coarse, or give a rate that only another unit explains."""
    steps = np.diff(times)
    if not len(steps):
        return
    if largest_step_back(times) > (0 if is_camera else LARGEST_STEP_BACK):
        place = int(steps.argmin())
        message = f"its time steps back by {-steps[place] / SECOND:,.3f} s after sample {place:,}"
        raise BadInputError(Code.TIME_CLOCK, message, file, "Correct the file, or skip the episode with `on_error`.")
    if (repeats := int(np.count_nonzero(steps == 0))) > len(steps) / 2:
        message = f"{repeats:,} of its {len(times):,} times repeat the one before, so they are too coarse"
        remedy = "Use the original file, as a spreadsheet or float32 rounds long stamps. Or give a `rate` instead."
        raise BadInputError(Code.TIME_CLOCK, message, file, remedy)
    if unit is None or not (steps > 0).any():
        return
    rate, seconds = SECOND / float(np.median(steps[steps > 0])), float(np.ptp(times)) / SECOND
    is_too_fast = (rate > TOO_FAST * fps and seconds < SHORT_SECONDS) or (seconds * fps < 1 and rate > USUAL_RATES[1])
    if is_too_fast or (rate < fps / TOO_SLOW and not is_held):
        message = f"in {unit}, its {len(times):,} times give {rate:,.4g} samples a second, and `fps` is {fps:g}"
        raise _implausible(message, times / NANOSECONDS[unit], file)
