"""Tells from the sizes of two sets of values that one is in degrees or millimetres, and the other in SI units."""

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.statistics.exact import Summary
from episeal.statistics.motion import GRIPPER, Floats, Track

DEGREES, MILLIMETRES = math.degrees(1), 1000.0
UNITS = {DEGREES: ("degrees", "radians"), MILLIMETRES: ("millimetres", "metres")}
# These are rightly many times larger in one recording than in another.
NO_POSITION = re.compile(r"vel|speed|twist|acc|effort|force|torque|wrench|current|load", re.IGNORECASE)
LARGEST_SI = 6.5  # a little over a turn in radians, and more than an arm reaches in metres
SIZE_SLACK, SPREAD_SLACK = 4, 8  # how many times larger one motion may be than another in the same unit
RATIO_SLACK = 1.25  # centimetres are only 1.75 times degrees, and millimetres 1.5 times a common encoder's ticks
NAMED_SLACK = 2.5  # where the names say that channels are angles or lengths
ANGLE = re.compile(r"joint|angle|euler|rot|roll|pitch|yaw|shoulder|elbow|wrist|waist|\br[xyz]\b", re.IGNORECASE)
LENGTH = re.compile(r"(\b|_)[xyz]$", re.IGNORECASE)
STEP_SLACK = 0.2  # how far a position moves in one row, as a share of its size
AT_REST = 0.01  # a deviation, as a share of the channel's size


def summary_of(track: Track) -> Summary:
    mean = track.values.mean(axis=-2)
    deviation = np.sqrt(np.square(track.values - mean[..., None, :]).mean(axis=-2))
    # `spread` is the deviation within an episode.
    return {"min": track.least, "max": track.most, "mean": mean, "std": deviation, "spread": deviation}


def sizes_of(summary: Summary) -> Floats:
    return np.hypot(summary["mean"], summary["std"])


def _is_position(names: list[str]) -> NDArray[np.bool_]:
    return np.array(list(map(_names_a_position, names)))


@lru_cache(maxsize=4096)
def _names_a_position(name: str) -> bool:
    return not (GRIPPER.search(name) or NO_POSITION.search(name))


def _fits_si(summary: Summary) -> NDArray[np.bool_]:
    return np.maximum(-summary["min"], summary["max"]) <= LARGEST_SI


def _is_scaled(small: Summary, large: Summary, factor: float) -> NDArray[np.bool_]:
    """Tell which channels both lie and move that many times further out."""

    def is_near(smaller: Floats, larger: Floats, slack: float) -> NDArray[np.bool_]:
        return (factor * smaller < larger * slack) & (larger < factor * smaller * slack)

    rests = (small["std"] <= AT_REST * sizes_of(small)) & (large["std"] <= AT_REST * sizes_of(large))
    is_spread = rests | is_near(small["spread"], large["spread"], SPREAD_SLACK)
    return is_near(sizes_of(small), sizes_of(large), SIZE_SLACK) & is_spread


def has_other_unit(small: Summary, large: Summary, names: list[str]) -> bool:
    """Whether several positions of `large` are too large for SI units, and fit those of `small` once converted."""
    return bool(have_other_unit(small, large, names))


def have_other_unit(small: Summary, large: Summary, names: list[str]) -> NDArray[np.bool_]:
    """Tell `has_other_unit` for each episode, where one of the summaries is of several."""
    is_arm = _is_position(names)
    is_suspect = is_arm & _fits_si(small) & ~_fits_si(large)
    if not is_suspect.any():
        return np.zeros(is_suspect.shape[:-1], bool)
    # Beside values that are no SI units, small ones may be degrees too.
    needed = np.where(_fits_si(small)[..., is_arm].all(axis=-1), min(2, is_arm.sum()), 3)
    counts = [(is_suspect & _is_scaled(small, large, factor)).sum(axis=-1) for factor in UNITS]
    return np.asarray(np.max(counts, axis=0) >= needed)


def changes_of_unit(values: NDArray[Any], names: list[str]) -> dict[int, int]:
    """Find where several positions leave or enter the range of SI units by one factor, and stay there.

    Return the first such row for each of (episodes, rows, channels) that has one.
    """

    def is_near(first: Floats, second: Floats) -> NDArray[np.bool_]:
        return np.abs(first - second) < STEP_SLACK * np.abs(second)

    is_large = (values > LARGEST_SI) | (values < -LARGEST_SI)
    crosses = (is_large[:, 2:-1] != is_large[:, 1:-2]) & _is_position(names)
    episodes, rows = np.nonzero(crosses.sum(axis=2) >= 2)
    if not len(rows):
        return {}
    crosses = crosses[episodes, rows]
    earlier, before, after, later = (values[episodes, rows + ahead].astype(np.float64) for ahead in range(4))
    is_steady = crosses & is_near(earlier, before) & is_near(later, after)
    factors = (*UNITS, *(1 / factor for factor in UNITS))
    scaled = np.max([(is_steady & is_near(before * factor, after)).sum(axis=1) for factor in factors], axis=0)
    found: dict[int, int] = {}
    for change in np.flatnonzero((scaled >= 2) & (2 * scaled >= crosses.sum(axis=1))):
        found.setdefault(int(episodes[change]), int(rows[change]) + 2)
    return found


def factors_between(small: Summary, large: Summary, names: list[str]) -> Floats:
    """Return how many of each channel's units in `large` make one in `small`, once `has_other_unit` has held."""
    factors = np.ones(len(names))
    for factor in UNITS:
        factors[_is_scaled(small, large, factor)] = factor
    is_arm = np.array([not GRIPPER.search(name) for name in names]) & (sizes_of(small) + sizes_of(large) > 0)
    if (factors[is_arm] == DEGREES).sum() > is_arm.sum() / 2:
        # These are joints, and one that stays near zero shows no factor.
        factors[is_arm & (factors == 1) & ~_is_scaled(small, large, 1)] = DEGREES
    is_single = is_arm.sum() == 1 or _is_position(names).sum() == 1
    return factors if (factors[is_arm] > 1).sum() >= (1 if is_single else 2) else np.ones(len(names))


def measured_ratios(small: Summary, large: Summary, factors: Floats) -> dict[float, float]:
    """Return, for each of the `factors`, how many times larger its channels really are."""
    sizes = {factor: (sizes_of(large)[factors == factor], sizes_of(small)[factors == factor]) for factor in UNITS}
    return {factor: math.hypot(*more) / math.hypot(*less) for factor, (more, less) in sizes.items() if less.any()}


def times(ratios: dict[float, float]) -> str:
    return f"about {' and '.join(f'{ratio:,.0f}' for ratio in ratios.values())} times"


def _factor_by_name(name: str) -> float | None:
    return DEGREES if ANGLE.search(name) else MILLIMETRES if LENGTH.search(name) else None


def are_supported(small: Summary, large: Summary, names: list[str], factors: Floats) -> bool:
    """Whether the sizes or the names single out these factors, from those of units such as centimetres or ticks."""
    for factor, ratio in measured_ratios(small, large, factors).items():
        scaled = np.flatnonzero((factors == factor) & _is_position(names)).tolist()
        named = {_factor_by_name(names[channel]) for channel in scaled}
        starts_a_pose = named == {None} and scaled == [0, 1, 2] and len(names) >= 6
        if named - {factor, None} or (starts_a_pose and factor == DEGREES):
            return False
        slack = NAMED_SLACK if named == {factor} else RATIO_SLACK
        if not 1 / slack < ratio / factor < slack:
            return False
    return True
