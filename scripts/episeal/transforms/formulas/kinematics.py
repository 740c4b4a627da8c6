"""`forward`: the pose of a link, from the positions of the joints. Each joint moves all rows at once."""

import json
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from episeal.recipe.urdf import Joint, Urdf
from episeal.statistics.angles import Angle
from episeal.transforms.formulas.values import Channel, Floats, FormulaError, Operand, Value, as_value

POSE = [Channel(name, is_changed=True) for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
TURN = 2 * math.pi
# Real joints, and above all their targets, go a little beyond a URDF's limits.
SLACK_RADIANS, SLACK_METRES = 0.35, 0.01
MOST_TURNS = 2  # of a joint without limits. An angle in degrees is soon beyond that.
FILLER_WORDS = ("joint", "j", "q", "pos", "position")


def forward(
    urdfs: Mapping[str, Urdf], joints: Operand, file: str, link: str, names: Sequence[str] | None = None
) -> Value:
    """Return the link's pose, seen from the URDF's root. `names` stand in for those of the channels."""
    from scipy.spatial.transform import Rotation  # it takes a third of a second, which most recipes can save

    value, chain = as_value(joints), urdfs[file].chain(link)
    leaders = {drive.leader.name: drive.leader for _, drive in chain if drive}
    places = _places(value, names, list(leaders), f"`{link}` in {file}")
    positions = {name: value.floats[:, place] for name, place in places.items()}
    for name, leader in leaders.items():
        _require_within_limits(positions[name], leader, file)

    place = np.zeros((len(value.array), 3))
    turn = Rotation.identity(len(value.array)).as_quat()
    for joint, drive in chain:
        place += Rotation.from_quat(turn).apply(joint.xyz)
        turn = _product(turn, Rotation.from_euler("xyz", joint.rpy).as_quat())
        if drive:
            position = drive.multiplier * positions[drive.leader.name] + drive.offset
            motion = np.outer(position, np.divide(joint.axis, math.hypot(*joint.axis)))
            if joint.type == "prismatic":
                place += Rotation.from_quat(turn).apply(motion)
            else:
                turn = _product(turn, Rotation.from_rotvec(motion).as_quat())
    # The product's sign follows from the joints, so episodes agree on it. It jumps only where an angle wraps.
    quaternions = Angle(first=0, width=4, turn=None).following(turn)
    return Value(np.concatenate([place, quaternions], axis=1), POSE)


def _product(first: Floats, second: Floats) -> Floats:
    """Multiply quaternions. SciPy takes ten times as long."""
    (x, y, z, w), (a, b, c, d) = first.T, second.T
    parts = [
        w * a + x * d + y * c - z * b,
        w * b + y * d + z * a - x * c,
        w * c + z * d + x * b - y * a,
        w * d - x * a - y * b - z * c,
    ]
    return np.stack(parts, axis=-1)


def _places(value: Value, names: Sequence[str] | None, needed: list[str], what: str) -> dict[str, int]:
    """Return the channel of each joint. Other channels, such as a gripper's, do not move the link."""
    if len(value.shape) > 1:
        raise FormulaError(f"`forward` takes one channel for each joint, and it is given the shape {value.shape}")
    if names and len(names) != len(value.channels):
        raise FormulaError(f"`forward` is given {len(value.channels)} channels, and {len(names)} names for them")
    own = [channel.name or "" for channel in value.channels]
    known = names or own
    places = {}
    for joint in needed:
        found = [place for place, name in enumerate(known) if name in (joint, f"{joint}.pos")]
        if len(found) > 1:
            raise FormulaError(f"several channels are named after the joint `{joint}`, so give `forward` only one")
        if not found:
            present = f"are {', '.join(name or '(no name)' for name in known)}" if any(known) else "have no names"
            in_order = {name: place for place, name in enumerate(needed)}
            example = _listed(_places_by_likeness(own, in_order) or in_order, own)
            raise FormulaError(
                f"no channel is named `{joint}`. {what} is moved by the joints {', '.join(needed)}, and the "
                f"channels {present}. Give `forward` a last argument that names each channel's joint, in the "
                f"channels' order, such as {example}"
            )
        places[joint] = found[0]
    likely = _places_by_likeness(own, places) if names else {}
    for joint, place in likely.items():
        if place != places[joint] and place in places.values():
            raise FormulaError(
                f"the channel `{own[place]}` is taken for the joint `{known[place]}`. The names go in the channels' "
                f"order, which seems to be {_listed(likely, own)}. If the channels' own names are wrong, "
                "correct them first, with `names` in `derive`"
            )
    return places


def _listed(places: dict[str, int], channels: list[str]) -> str:
    """Return the last argument that would give the joints those places."""
    names = {place: name if name and name not in places else "other" for place, name in enumerate(channels)}
    names |= {place: joint for joint, place in places.items()}
    return json.dumps([names[place] for place in sorted(names)], ensure_ascii=False)


def _common_end(first: str, second: str) -> list[str]:
    """Return the words of the shorter name, if the other ends in them, as `left_elbow.pos` does in `elbow_joint`."""
    words = (re.findall("[a-z]+|[0-9]+", name.lower()) for name in (first, second))
    short, long = sorted(([word for word in own if word not in FILLER_WORDS] for own in words), key=len)
    return short if long[-len(short) :] == short else []


def _places_by_likeness(channels: list[str], assumed: dict[str, int]) -> dict[str, int]:
    """Return the channel that each joint's name resembles, or nothing unless each has exactly one."""
    places: dict[str, int] = {}
    for joint in assumed:
        alike = [place for place, channel in enumerate(channels) if _common_end(channel, joint)]
        if len(alike) != 1 or alike[0] in places.values():
            return {}
        places[joint] = alike[0]
    # One may count from 0 and the other from 1, so bare numbers tell only the order among the same channels.
    has_bare_numbers = any("".join(_common_end(channels[place], joint)).isdigit() for joint, place in places.items())
    return {} if has_bare_numbers and set(places.values()) != set(assumed.values()) else places


def _require_within_limits(positions: Floats, joint: Joint, file: str) -> None:
    """A position that the joint cannot reach has another unit, zero or direction, and would give a wrong pose."""
    lower, upper = joint.limit.get("lower", 0), joint.limit.get("upper", 0)
    has_limits = lower < upper and joint.type != "continuous"  # CAD programs write zeros for unknown limits
    is_finite = np.isfinite(positions)
    if not is_finite.all():
        raise FormulaError(f"has no finite position for `{joint.name}`", row=int(np.argmin(is_finite)))

    def within(values: Floats, slack: float) -> NDArray[np.bool_]:
        return (lower - slack <= values) & (values <= upper + slack)

    limits = f"{file} allows {lower:.4g} to {upper:.4g}"
    otherwise = (
        "If its zero or its direction differs, correct that in the formula. If it does go so far, widen the limit"
    )
    if joint.type == "prismatic":
        fits = within(positions, SLACK_METRES) | (not has_limits)
        cause = f"{limits} metres. For another unit, use `rescale`. {otherwise}"
    elif has_limits:
        # An encoder may count from 0 to 2 pi where the URDF counts from -pi to pi, or the other way round.
        is_wrapped = within(positions - TURN * np.sign(positions), SLACK_RADIANS) & (np.abs(positions) <= TURN)
        fits = within(positions, SLACK_RADIANS) | is_wrapped
        cause = f"{limits} radians. For degrees, use `radians`. {otherwise}"
    else:
        fits = np.abs(positions) <= MOST_TURNS * TURN
        cause = f"that is over {MOST_TURNS} turns. For degrees, use `radians`. If it does turn so far, use `wrap`"
    if not fits.all():
        row = int(np.argmin(fits))
        raise FormulaError(f"has `{joint.name}` at {positions[row]:.4g}, and {cause}", row=row)
