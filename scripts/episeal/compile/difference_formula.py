"""Writes the formula that makes differences anew from the state. The data decides how rotations are subtracted."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from episeal.recipe.formulas import parse_formula, reference_to
from episeal.statistics.differences import LOOSE, Following, aligned, cosines
from episeal.statistics.motion import Floats
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import FormulaError, Operand, Value

FORMS = ("quat_xyzw", "quat_wxyz", "rotvec", "euler_extrinsic_xyz", "euler_intrinsic_xyz")
POSE = 6  # the fewest channels of a position and a rotation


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

    def move(self, state: str) -> str:
        """Return the formula of the way to the next row's position, along the tool's own axes."""
        pose = f"{state}[{self.start}:{self.start + (7 if self.form.startswith('quat') else 6)}]"
        return f'relative(next({pose}), {pose}, "{self.form}")[0:3]'


class Part(NamedTuple):
    """Channels of the action: a formula of their own, or the `change` of a state's channel, or a `copy`."""

    kind: str
    channel: int = 0
    text: str = ""


class Remaking:
    """Finds the formula for one action. Each list has the same few episodes."""

    def __init__(self, action: str, actions: list[Floats], state: str, states: list[Floats], fit: Following) -> None:
        self._action, self._actions = action, actions
        self._state, self._states = state, states
        self._fit = fit
        self._commanded = np.concatenate(actions)

    def formula(self, is_held: list[bool], known: Pose | None) -> str | None:
        """Return a formula that gives the recorded action at its own rate, if any. A `known` pose needs no test."""
        width, state_width = len(is_held), self._states[0].shape[1]
        arms = 2 if width >= 2 * POSE and width % 2 == 0 else 1
        arm_width = width // arms
        parts: dict[int, Part] = {}
        for arm in range(arms):
            first = arm * arm_width
            if known and width >= POSE:
                parts |= dict.fromkeys(range(3, POSE), Part("own", text=known.turn(reference_to(self._state))))
            elif width >= POSE and not any(is_held[first : first + POSE]):
                starts = {self._fit.pairs.get(first, first + self._fit.offset), arm * state_width // arms}
                parts |= self._pose_parts(first, sorted(start for start in starts if 0 <= start <= state_width - POSE))
        for channel, values in enumerate(self._commanded.T):
            if channel in parts:
                continue
            is_last = (channel + 1) % arm_width == 0 and arm_width > 3 and arm_width != POSE
            is_gripper = is_last and (known or values.min() >= 0 or np.abs(values).max() >= 1)
            is_switch = len(np.unique(values)) <= 2 and values.any()
            if channel in self._fit.pairs:
                parts[channel] = Part("change", self._fit.pairs[channel])
            elif is_held[channel] or is_gripper or is_switch:
                parts[channel] = Part("copy", channel)
            elif 0 <= channel + self._fit.offset < state_width:
                parts[channel] = Part("change", channel + self._fit.offset)
            else:
                return None
        formula = self._text([parts[channel] for channel in range(width)])
        made_anew = [channel for channel, part in parts.items() if part.kind != "copy"]
        return formula if known or self._reproduces(formula, made_anew) else None

    def _text(self, parts: list[Part]) -> str:
        def run_of(item: tuple[int, Part]) -> Part:
            place, part = item
            return part if part.text else part._replace(channel=part.channel - place)

        texts = []
        for key, run in itertools.groupby(enumerate(parts), run_of):
            channels = [part.channel for _, part in run]
            span = f"[{channels[0]}:{channels[-1] + 1}]"
            if key.kind == "change":
                texts.append(self._change(span))
            else:
                texts.append(key.text or reference_to(self._action) + span)
        return f"concat({', '.join(texts)})" if texts[1:] else texts[0]

    def _change(self, span: str) -> str:
        measured = reference_to(self._state) + span
        return f"difference(next({measured}), {measured})"

    def _beside(self, formula: str) -> tuple[Floats, Floats]:
        """Return the recorded action and the formula's values, row by row."""
        steps = []
        for action, state in zip(self._actions, self._states, strict=True):
            inputs: dict[str, Operand] = {self._action: Value.unnamed(action), self._state: Value.unnamed(state)}
            steps.append(evaluate(parse_formula(formula), inputs).array[:-1])
        return aligned(self._actions, steps, self._fit.lag)

    def _misfit(self, formula: str, first: int) -> float:
        """Return how badly a formula fits three channels of the action, from 0 for a perfect fit in any scale."""
        try:
            recorded, made = self._beside(formula)
        except FormulaError:  # the channels are no rotation of that form
            return math.inf
        cosine = cosines(recorded[:, first : first + 3].reshape(-1, 1), made.reshape(-1, 1))[0, 0]
        return round(1 - float(cosine), 9)

    def _best(self, formulas: list[str], first: int, plain: list[str]) -> str | None:
        """Return the formula that fits best, or None if one of the `plain` ones is about as good."""
        misfits = {formula: self._misfit(formula, first) for formula in formulas}
        limit = min([LOOSE, *(self._misfit(formula, first) / 2 - 1e-9 for formula in plain)])
        return min((formula for formula in formulas if misfits[formula] < limit), key=misfits.__getitem__, default=None)

    def _pose_parts(self, first: int, starts: list[int]) -> dict[int, Part]:
        """Return those parts of a pose, from the action's channel `first` on, that are no plain differences."""
        state = reference_to(self._state)
        poses = list(itertools.starmap(Pose, itertools.product(starts, FORMS, (True, False))))
        parts: dict[int, Part] = {}
        plain = [self._change(f"[{start}:{start + 3}]") for start in starts]
        if move := self._best([pose.move(state) for pose in poses if not pose.is_in_world], first, plain):
            parts |= dict.fromkeys(range(first, first + 3), Part("own", text=move))
        first += 3
        turns = [pose.turn(state) for pose in poses]
        plain = [self._change(f"[{start + 3}:{start + POSE}]") for start in starts]
        if form := _quaternion_form(self._commanded[:, first : first + 4]):
            if turn := self._best(turns, first + (form == "quat_wxyz"), []):
                text = f'rotation({turn}, "rotvec", "{form}")'
                parts |= dict.fromkeys(range(first, first + 4), Part("own", text=text))
        elif turn := self._best(turns, first, plain):
            parts |= dict.fromkeys(range(first, first + 3), Part("own", text=turn))
        return parts

    def _reproduces(self, formula: str, channels: list[int]) -> bool:
        """Whether each channel is the recorded one in some scale, but for the noise of a real robot."""
        recorded, made = self._beside(formula)
        channels = [channel for channel in channels if recorded[:, channel].any()]
        recorded, made = recorded[:, channels], made[:, channels]
        own = cosines(recorded, made).diagonal()
        # In another frame, a mixture of the channels fits far better than the channel itself.
        mixed = cosines(recorded, made @ np.linalg.lstsq(made, recorded)[0]).diagonal()
        is_mixture = (1 - own > 4 * (1 - mixed) + 0.002) & (len(made) > 3 * len(channels))
        return bool((own >= LOOSE).all() and not is_mixture.any())


def _quaternion_form(values: Floats) -> str | None:
    """Return the form of these channels, if they are the quaternions of small turns."""
    if values.shape[1] < 4 or not np.allclose(np.linalg.norm(values, axis=1), 1, atol=1e-4):
        return None
    sizes = np.abs(values).min(axis=0)
    if sizes.max() == 1:  # a gripper's command
        return None
    return {0: "quat_wxyz", 3: "quat_xyzw"}.get(int(sizes.argmax()))
