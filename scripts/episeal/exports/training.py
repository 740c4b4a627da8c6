"""What the exports for trainers share: the training episodes, and the channels of their relative actions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from episeal.exports.contract import Export
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.paths import SPLIT, TRAIN_STATISTICS
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.findings import BadInputError, some
from episeal.model.layout import ACTION, STATE, Feature, Layout
from episeal.model.names import suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.formulas import reference_to
from episeal.recipe.splits import TRAIN
from episeal.statistics.angles import find_angles, joined
from episeal.statistics.chunks import chunks_of
from episeal.storage import files

STATE_NAMES, ACTION_NAMES = (STATE, "state"), (ACTION, "actions")
TRAIN_LIST = SPLIT.format(TRAIN)


def refuse(message: str, remedy: str, file: str = paths.INFO) -> NoReturn:
    raise BadInputError(Code.EXPORT_FEATURE, message, file, remedy)


class Training:
    """The episodes that a trainer learns from: those of `train`, or all if the release has no splits."""

    def __init__(self, export: Export) -> None:
        self._recording, root = export.recording, export.recording.root
        self._manifest = export.manifest
        self.has_splits = any(name.startswith("meta/splits/") for name in export.manifest.files)
        self.episodes: list[int] = list(self._recording.lengths)
        if self.has_splits:
            self.episodes = sorted(files.read_json(root, TRAIN_LIST)) if TRAIN_LIST in export.manifest.files else []
        if not self.episodes:
            remedy = f"Give episodes to a split named `{TRAIN}` under `splits`."
            refuse(f"a trainer's statistics come from the split `{TRAIN}`, which has no episode", remedy, TRAIN_LIST)
        self.longest = max(self._recording.lengths[number] or 0 for number in self.episodes)
        self.statistics: dict[str, Any] = files.read_json(root, TRAIN_STATISTICS if self.has_splits else paths.STATS)

    def require_whole_chunk(self, horizon: int) -> None:
        if horizon > self.longest:
            remedy = f"Set `horizon` to {self.longest} or less in this entry of `exports`."
            refuse(f"no training episode holds a chunk of {horizon} actions", remedy)

    def shorter_than(self, horizon: int) -> int:
        return sum((self._recording.lengths[number] or 0) < horizon for number in self.episodes)

    def first_jump(self, action: str, state: str, commanded: Sequence[int], measured: Sequence[int]) -> str | None:
        """Say where the trainer's plain subtraction of these channels would be off by a turn or a sign."""
        assert self._recording.some_episodes
        for episode in self._recording.some_episodes(self.episodes):
            actions, states = to_numpy(episode.rows[action]), to_numpy(episode.rows[state])
            for angle in find_angles(joined(actions[:, commanded], states[:, measured])):
                names = self._recording.layout.features[action].channel_names
                which = some([names[channel] for channel in commanded[angle.channels]])
                return f"`{action}` or `{state}` wraps or changes its sign in {which}, in episode {episode.number}"
        return None

    def require_subtractable(self, action: str, state: str, commanded: Sequence[int], measured: Sequence[int]) -> None:
        if not commanded:
            return
        for finding in self._manifest.findings:
            if finding.code == Code.MIXED_UNITS.id and finding.episode is None:
                refuse(f"the trainer subtracts the state, and in {finding.record}, {finding.message}", finding.remedy)
        if jump := self.first_jump(action, state, commanded, measured):
            features = self._recording.layout.features
            is_alike = features[action].shape == features[state].shape and list(commanded) == list(measured)
            start = f", {reference_to(state)}" if is_alike else ""
            formulas = {state: f"unwrap({reference_to(state)})", action: f"unwrap({reference_to(action)}{start})"}
            remedy = (
                f"Take that out of `relative`, or remove the jumps with {recipe_line('derive', formulas)}. "
                "If a feature has a formula already, put `unwrap` around that."
            )
            refuse(f"the trainer subtracts plain numbers, and {jump}", remedy)

    def chunks(
        self,
        action: str,
        state: str,
        origins: dict[int, int | None],
        horizon: int,
        *,
        padded: bool,
        episodes: list[int] | None = None,
    ) -> Iterator[NDArray[Any]]:
        """Yield the action chunks of the training episodes, or of the given ones.

        `origins` maps each wanted action channel to the state channel to subtract from it, or to None.
        """
        assert self._recording.some_episodes
        for episode in self._recording.some_episodes(self.episodes if episodes is None else episodes):
            states, subtracted = to_numpy(episode.rows[state]), np.zeros((episode.frames, len(origins)))
            for place, channel in enumerate(origins.values()):
                if channel is not None:
                    subtracted[:, place] = states[:, channel]
            yield from chunks_of(to_numpy(episode.rows[action])[:, list(origins)], subtracted, horizon, padded=padded)


def vector_named(layout: Layout, names: tuple[str, ...]) -> str:
    for name in names:
        if name in layout.measurements and len(layout.features[name].shape) == 1:
            return name
    remedy = f"Make `{names[0]}` with `rename` or `derive`, or remove the export."
    refuse(f"the trainer needs a vector named {' or '.join(f'`{name}`' for name in names)}", remedy)


def names_of(feature: Feature) -> list[str]:
    """Return the channel names, or an empty list unless every channel has one."""
    return feature.listed_names if len(feature.listed_names) == feature.size else []


def relative_positions(layout: Layout, action: str, state: str, relative: Iterable[str]) -> list[int]:
    """Return the positions of the relative channels.

    Trainers subtract by position, so each channel must have the same position in the action and in the state.
    """
    commanded, measured = names_of(layout.features[action]), names_of(layout.features[state])
    positions = set()
    for name in relative:
        for feature, names in ((action, commanded), (state, measured)):
            if not names:
                line = recipe_line("derive", {feature: {"value": reference_to(feature), "names": ["a", "b", "..."]}})
                message = f"relative channels are paired by name, and those of `{feature}` have no names"
                refuse(message, f"Name them, as in {line}.")
            if name not in names:
                remedy = "Correct `relative`. If both features hold that quantity, give it one name with `derive`."
                refuse(
                    f"`relative` has `{name}`, which is no channel of `{feature}`: {suggestion(name, names)}", remedy
                )
            if names.count(name) > 1:
                refuse(f"`{feature}` has several channels named `{name}`", "Give each its own name with `derive`.")
        if commanded.index(name) != measured.index(name):
            message = (
                f"`{name}` is channel {commanded.index(name)} of `{action}` and {measured.index(name)} of `{state}`"
            )
            remedy = "Give both features the same order of channels with `reorder`."
            refuse(f"{message}, and the trainer subtracts by position", remedy)
        positions.add(commanded.index(name))
    return sorted(positions)


def in_place(feature: Feature, relative: list[int]) -> dict[int, int | None]:
    """Return `origins` for every channel of an action. A relative one subtracts the state channel at its position."""
    return {channel: channel if channel in relative else None for channel in range(feature.size)}
