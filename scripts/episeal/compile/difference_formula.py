"""Writes the formula that makes differences anew from the state. The data decides how rotations are subtracted."""

import itertools
from typing import NamedTuple

import numpy as np

from episeal.recipe.formulas import parse_formula, reference_to
from episeal.statistics.differences import LOOSE, Following, changes, cosines
from episeal.statistics.motion import Floats
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import FormulaError, Value

FORMS = ("quat_xyzw", "quat_wxyz", "rotvec", "euler_extrinsic_xyz", "euler_intrinsic_xyz")
ROTATION = range(3, 6)


class Pose(NamedTuple):
    """A pose from the state's channel `start` on. The action turns it about the world's axes, or about its own."""

    start: int
    form: str
    is_in_world: bool

    def turn(self, state: str) -> str:
        """Return the formula of the rotation vector that leads to the next row."""
        first = self.start + 3
        turned = f"{state}[{first}:{first + (4 if self.form.startswith('quat') else 3)}]"
        if self.form != "rotvec":
            turned = f'rotation({turned}, "{self.form}", "rotvec")'
        # `relative` works in the origin's own frame. Of the inverse rotations, that is the world's.
        now, then = f"[0, 0, 0, {turned}]", f"[0, 0, 0, next({turned})]"
        pose, origin = (f"-{now}", f"-{then}") if self.is_in_world else (then, now)
        return f'relative({pose}, {origin}, "rotvec")[3:6]'


def difference_formula(
    action: str,
    actions: list[Floats],
    state: str,
    states: list[Floats],
    fit: Following,
    is_held: list[bool],
    pose: Pose | None,
) -> str | None:
    """Return the formula, or None if a channel is neither a difference nor known to hold at any rate."""
    commanded = np.concatenate(actions)
    width = commanded.shape[1]
    if pose is None and width >= ROTATION.stop and fit.offset >= 0 and not any(is_held[: ROTATION.stop]):
        pose = _best_pose(actions, states, fit.offset)
    sources: list[tuple[str, int]] = []  # for each channel: what it is made from, and that one's channel
    for channel, values in enumerate(commanded.T):
        is_last = channel == width - 1 and width > 3 and width != ROTATION.stop
        is_switch = len(np.unique(values)) <= 2 and values.any()
        if pose and channel in ROTATION and width >= ROTATION.stop:
            sources.append(("turn", channel))
        elif channel in fit.pairs:
            sources.append(("change", fit.pairs[channel]))
        elif is_held[channel] or is_last or is_switch:
            sources.append(("action", channel))
        elif channel < ROTATION.stop and 0 <= channel + fit.offset < states[0].shape[1]:
            sources.append(("change", channel + fit.offset))
        else:
            return None
    parts = []
    runs = itertools.groupby(enumerate(sources), lambda item: (item[1][0], item[1][1] - item[0]))
    for (kind, _), run in runs:
        channels = [source[1] for _, source in run]
        span = f"[{channels[0]}:{channels[-1] + 1}]"
        if kind == "turn" and pose:
            parts.append(pose.turn(reference_to(state)))
        elif kind == "action":
            parts.append(reference_to(action) + span)
        else:
            measured = reference_to(state) + span
            parts.append(f"difference(next({measured}), {measured})")
    return f"concat({', '.join(parts)})" if parts[1:] else parts[0]


def _best_pose(actions: list[Floats], states: list[Floats], start: int) -> Pose | None:
    """Return the reading that fits the action's rotation best, or None if plain differences are about as good."""
    turns = np.concatenate([action[:-1, ROTATION] for action in actions])

    def misfit(steps: list[Floats]) -> float:
        return 1 - abs(float(cosines(turns.reshape(-1, 1), np.concatenate(steps).reshape(-1, 1))[0, 0]))

    if states[0].shape[1] < start + ROTATION.stop:
        return None
    plain = misfit([changes(state)[:, start + 3 : start + 6] for state in states])
    misfits = {}
    for form, is_in_world in itertools.product(FORMS, (True, False)):
        pose = Pose(start, form, is_in_world)
        formula = parse_formula(pose.turn("state"))
        try:
            misfits[pose] = misfit([evaluate(formula, {"state": Value.unnamed(state)}).array[:-1] for state in states])
        except FormulaError:  # the channels are no rotation of that form
            continue
    best = min(misfits, key=lambda pose: round(misfits[pose], 9))
    return best if misfits[best] < min(plain / 2 - 1e-9, LOOSE) else None
