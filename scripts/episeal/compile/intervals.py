"""Stops a change of rate where values span one row of the source: differences, and the results of `next`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from episeal.compile.difference_formula import Pose, Remaking
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings
from episeal.model.layout import ACTION, DIFFERENCE, OUTCOMES, STATE, VELOCITY, Role, words_of
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.formulas import reference_to, substituted
from episeal.recipe.source import Source
from episeal.recipe.transforms import Trim
from episeal.statistics import differences
from episeal.statistics.angles import unwrapped
from episeal.statistics.motion import GRIPPER, Floats

ACTION_WORDS = {"action", "actions"}
VELOCITY_GAINS = (0.55, 1.1)  # the share of a commanded velocity that a robot reaches
DEGREE_GAINS = (0.9, 1.05)  # the same, in degrees beside radians. It is narrow, as other scales lie close by


class Intervals:
    """Judges one record just before its rate changes, or its pauses are cut.

    `dropped` features reach the release only through formulas.
    """

    def __init__(self, recording: Recording, dataset: Dataset, dropped: frozenset[str], findings: Findings) -> None:
        self._recording = recording
        self._layout = recording.layout
        self._dataset = dataset
        self._dropped = dropped
        self._findings = findings
        self._episodes: list[Episode] = []
        self._spans = (
            f"1/{self._layout.fps:g} s, and a row of the release lasts 1/{dataset.fps or self._layout.fps:g} s"
        )
        self._keep_rate = f"keep the source's rate, with {recipe_line('fps', self._layout.fps)}"

    def _released_channels(self, name: str) -> set[int]:
        """Return the channels of a feature whose present values reach the release."""
        names = self._layout.features[name].channel_names
        read = set[int]()
        for result, derived in self._dataset.derive.items():
            read |= derived.formula.channels_read(name, names)
            if result == name:
                return read
        return read if name in self._dropped else set(range(len(names)))

    def _released_measurements(self, source_names: list[str]) -> list[str]:
        return [
            name
            for name in (self._dataset.rename.get(name, name) for name in source_names)
            if name in self._layout.features
            and self._layout.roles[name] not in OUTCOMES
            and self._released_channels(name)
        ]

    def check_function(self, ahead: list[str]) -> None:
        """The source's `transform` ran at its own rate, and these results of it look ahead."""
        if wrong := self._released_measurements(ahead):
            message = f"the source's `transform` makes `{wrong[0]}` by looking ahead by rows of {self._spans}"
            remedy = f"Move `transform` to the dataset, where it sees the new rows. Or {self._keep_rate}."
            self._findings.add(Code.DERIVED_EARLY, message, remedy=remedy)

    def check_formulas(self, source: Source) -> None:
        """The source's formulas ran at its own rate."""
        renamed = self._dataset.rename
        read = {name for derived in source.derive.values() for name in derived.formula.names}
        recorded = {name: 1 for name in read if name.startswith("next.observation")}
        ahead = [name for name, rows in source.rows_ahead_of(recorded).items() if rows]
        if not (wrong := self._released_measurements(ahead)):
            return
        references = {old: reference_to(new) for old, new in renamed.items()}
        moved = {
            renamed.get(name, name): source.derive[name].entry(substituted(source.derive[name].value, references))
            for name in ahead
        }
        remedy = (
            f"Remove the source's formulas that look ahead, and its `last_row`. In the dataset, they see the new rows: "
            f"{self._lines(moved, source.last_row, is_next=bool(source.rows_ahead))}. Or {self._keep_rate}."
        )
        message = f"the source's formula for `{wrong[0]}` looks ahead by rows of {self._spans}"
        self._findings.add(Code.DERIVED_EARLY, message, remedy=remedy)

    def check_pauses(self, source: Source, trim: Trim, function_ahead: list[str]) -> None:
        """The source's formulas and function saw the pauses. That is harmless as far as the release rests at a join.

        How far a function looks ahead is not known.
        """
        resting_rows = 1 + round(trim.margin * self._layout.fps)
        ahead = [name for name, rows in source.rows_ahead_of({}).items() if rows > resting_rows]
        if wrong := self._released_measurements([*ahead, *function_ahead]):
            message = f"the source makes `{wrong[0]}` by looking ahead into the pauses that the dataset's `trim` cuts"
            remedy = "Move `trim` to the source, or the formula or function to the dataset. Then it sees the kept rows."
            self._findings.add(Code.DERIVED_EARLY, message, remedy=remedy)

    def check_next_positions(self) -> None:
        """A simulator's `joint_pos` action is the state at the next tick."""
        for name, origin in self._recording.origins.items():
            if origin.name == ACTION and self._released_channels(name):
                remedy = f"Give the source {recipe_line('rate', self._dataset.fps)}, so that its ticks are those rows."
                self._findings.add(Code.DERIVED_EARLY, f"`{name}` looks ahead by {self._spans}", remedy=remedy)

    def _lines(self, first: dict[str, Any], last_row: str | None = None, *, is_next: bool = True) -> str:
        """Return the dataset's keys with these formulas before its own."""
        own = {
            name: derived.entry(derived.value) for name, derived in self._dataset.derive.items() if name not in first
        }
        lines = [recipe_line("derive", first | own)]
        if is_next:
            lines.append(recipe_line("last_row", last_row or self._dataset.last_row or "drop"))
        return " and ".join(lines)

    def check_wraps(self, sample: Callable[[list[str]], list[Episode]], step: int) -> None:
        """`difference` and `unwrap` know an angle by a jump in smooth values, which every `step`th row may not show."""
        formulas = [derived.formula for derived in self._dataset.derive.values()]
        formulas = [formula for formula in formulas if formula.functions & {"difference", "unwrap"}]
        read = {
            name: channels
            for name, feature in self._layout.with_role(Role.MEASUREMENT).items()
            if len(feature.shape) == 1
            and (channels := [c for formula in formulas for c in formula.channels_read(name, feature.channel_names)])
        }
        if not read:
            return
        self._episodes = sample(list(read))
        source_names = {new: old for old, new in self._dataset.rename.items()}
        for name, channels in read.items():
            errors = (unwrapped(values)[::step] - unwrapped(values[::step]) for values in self._values(name))
            if any(np.abs(error[:, channels]).max(initial=0) > 1 for error in errors):
                own = source_names.get(name, name)
                line = recipe_line("derive", {own: f"unwrap({reference_to(own)})"})
                message = f"`{name}` has an angle that turns too fast for its wraps to be seen at the dataset's `fps`"
                remedy = f"Remove its wraps before the rate changes, with the source's {line}. Or {self._keep_rate}."
                self._findings.add(Code.DERIVED_JUMP, message, remedy=remedy)

    def check_actions(self, sample: Callable[[list[str]], list[Episode]]) -> None:
        """`sample` reads those features of a few episodes."""
        origins = self._recording.origins
        vectors = [
            name
            for name, feature in self._layout.with_role(Role.MEASUREMENT).items()
            if len(feature.shape) == 1 and feature.size <= differences.MOST_CHANNELS
        ]
        actions = [
            name
            for name in vectors
            if ACTION_WORDS & {*words_of(name), *words_of(origins[name].name)} and name != STATE
        ]
        states = [name for name in vectors if name not in actions and not VELOCITY.search(name)]
        actions += [name for name in self._made_into_actions(vectors) if name not in actions]
        released = {action: channels for action in actions if (channels := self._released_channels(action))}
        if released:
            self._episodes = sample(vectors)
        for action, channels in released.items():
            self._check_action(action, [name for name in states if name != action], channels)

    def _made_into_actions(self, vectors: list[str]) -> list[str]:
        """Return the features that the dataset's formulas take into an action, other than observations."""
        read = set[str]()
        for result, derived in reversed(self._dataset.derive.items()):
            if result in read or ACTION_WORDS & set(words_of(result)):
                read |= derived.formula.names
        return [name for name in vectors if name in read and not name.startswith("observation.")]

    def _values(self, name: str) -> list[Floats]:
        """A value that is not finite is reported when its episode is converted."""
        arrays = (to_numpy(episode.rows[name]).astype(np.float64) for episode in self._episodes)
        return [np.where(np.isfinite(array), array, 0) for array in arrays]

    def _check_action(self, action: str, states: list[str], released: set[int]) -> None:
        origin, feature = self._recording.origins[action], self._layout.features[action]
        labels = [f"{origin.name} {action} {channel}" for channel in feature.channel_names]
        named = {channel for channel, label in enumerate(labels) if DIFFERENCE.search(label)}
        named -= {channel for channel, label in enumerate(labels) if GRIPPER.search(label) or VELOCITY.search(label)}
        channels = {channel for channel, label in enumerate(labels) if not VELOCITY.search(label)}
        if not (channels and self._episodes):
            return
        values = self._values(action)
        positions = set[int]()
        for name in states:
            positions |= differences.position_channels(values, self._values(name), self._layout.fps)
        fits = {name: differences.following(values, self._values(name), channels - positions) for name in states}
        found = {name: fit for name, fit in fits.items() if fit}
        state = max(found, key=lambda name: (len(found[name].pairs), name == STATE), default=None)
        fit = found[state] if state else None
        pose = None
        is_from_recorded = not origin.formula or origin.name in origin.formula
        is_declared = is_from_recorded and origin.name in self._recording.traits.differences
        # Diffusion Policy's absolute actions keep the attributes of the differences that they were made from.
        if is_declared and not {0, 1, 2} <= positions:
            cause = "its layout says so"
            spanning = set(range(min(feature.size - 1, 6)))
            if (form := self._recording.traits.pose_form) and feature.size in (4, 7) and self._is_recorded(STATE):
                state, pose = STATE, Pose(0, form, is_in_world=True)
                fit = differences.Following({channel: channel for channel in spanning}, offset=0, gain=1, score=0)
        elif fit and (named or not self._is_velocity(values, fit)):
            cause = f"it follows the change of `{state}` from row to row"
            spanning = set(fit.pairs)
        else:
            cause = "its names say so"
            spanning = named - positions
        if not spanning & released:
            return
        formula = None
        if state and fit:
            is_held = [channel in positions or bool(GRIPPER.search(label)) for channel, label in enumerate(labels)]
            formula = Remaking(action, values, state, self._values(state), fit).formula(is_held, pose)
        message = f"`{action}` holds differences, as {cause}. Each spans {self._spans}"
        self._findings.add(Code.TIME_DIFFERENCES, message, remedy=self._remedy(action, state, formula))

    def _is_recorded(self, name: str) -> bool:
        origin = self._recording.origins.get(name)
        return origin is not None and origin.name == name and not origin.formula

    def _is_velocity(self, values: list[Floats], fit: differences.Following) -> bool:
        """A velocity is a difference in one particular scale: the state's units per second."""
        sizes = np.abs(np.concatenate(values)[:, list(fit.pairs)])
        is_switch = np.isin(sizes, (0, 1)).all(axis=0)
        is_normalised = sizes.max() == 1 and np.count_nonzero(sizes[:, ~is_switch] == 1) > 1
        if is_normalised or self._layout.fps <= 1.5:
            return False
        share = fit.gain * self._layout.fps
        is_millimetres = math.isclose(fit.gain, 0.001, rel_tol=0.05)
        is_degrees = DEGREE_GAINS[0] <= math.degrees(share) <= DEGREE_GAINS[1] and not is_millimetres
        return is_degrees or VELOCITY_GAINS[0] <= share <= VELOCITY_GAINS[1]

    def _remedy(self, action: str, state: str | None, formula: str | None) -> str:
        other = f"Or {self._keep_rate}. Velocities are right at any rate."
        if formula is None:
            return (
                "Make it anew from the robot's pose, in the action's own frame and form, "
                f"with `next` in the dataset's `derive`. {other}"
            )
        feature = self._layout.features[action]
        entry: Any = formula
        if (own := self._dataset.derive.get(action)) is not None:
            entry = own.entry(substituted(own.value, {action: formula}))
        elif len(feature.listed_names) == feature.size:
            entry = {"value": formula, "names": feature.listed_names}
        return (
            f"Make it anew, in the units of `{state}`, with the dataset's {self._lines({action: entry})}. "
            f"That applies to every source, so check that it fits their channels. {other}"
        )
