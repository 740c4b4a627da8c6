"""What a release publishes of a source besides its features, tasks and labels: our account, and what `carry` names.

Records keep everything, so a change of `carry` converts nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from episeal.formats.sim.episode_files import SIMULATOR
from episeal.model.codes import Code
from episeal.model.episode import PAUSED, REFERENCE_FRAMES, TIME_SHIFT, TRIMMED
from episeal.model.findings import Finding
from episeal.model.layout import Layout
from episeal.model.manifest import KEPT_RANGES, LABEL
from episeal.model.names import matches_name, suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source

AUDIO, SOUND_TRACK = "audio", "the sound track of its videos"
# How the source was read. Any other key of an origin holds something of the source's own.
OWN_ORIGIN_KEYS = {
    *("format", "codebase_version", "robot_type", "fps", "splits", "features", "arrays", "license", "dataset"),
    *("data_path", "video_path", "chunks_size", "data_file_count", "video_file_count", "lists_of_one", "plugin"),
    *("cast_max_abs_error", "upright_flip", "task_key", "message_types", "preprocessing"),
}
ATTRIBUTE_KEYS = ("attributes", "unknown_info_keys")
SIZES_IN_INFO = {"image_shape", "state_dim", "action_dim"}  # TsFile conversions are expected to repeat them
OWN_NOTES = {TRIMMED, PAUSED, KEPT_RANGES, TIME_SHIFT, "dropped_ticks"}
OWN_NOTES_OF_FORMAT = {
    "declared": "group",
    SIMULATOR: "success",
    "robomimic": "masks",
    "libero": "masks",
    "isaac-lab": "masks",
}
# Labels, the place of an RLDS episode, and the subtasks that SARM, GR00T and AgiBot train on.
TRAINING_COLUMN = re.compile(
    r"label\..+|source_(split|shard|position)|sub_tasks|action_config"
    r"|\w*subtask_names|(\w*subtask_)?(start|end)_(frames|times)"
)
FEATURE_KEYS = {"dtype", "shape", "names", "info", "video_info", "fps", "unit", "units"}
INFO_KEY = re.compile(
    r"has_audio|is_depth_map|depth_unit|(video\.)?(depth_min|depth_max|shift|use_log)"
    r"|video\.(height|width|channels|codec|pix_fmt|fps|is_depth_map)"
    r"|video\.(g|crf|preset|fast_decode|video_backend|extra_options)"
)
MODALITY_SECTIONS = {"state", "action", "video", "annotation"}
MODALITY_KEYS = {"start", "end", "original_key", "rotation_type", "absolute", "dtype", "range"}
LONGEST_VALUE_SHOWN = 200


@dataclass
class Carrier:
    """Sorts one record's attributes by name. `withheld` has an example of each that stays local."""

    dataset: Dataset
    source: Source
    withheld: dict[str, str] = field(default_factory=dict)
    carried: set[str] = field(default_factory=set)

    def _is_dropped(self, name: str) -> bool:
        return name in self.source.drop_features or name in self.dataset.drop_features

    def is_named(self, name: str) -> bool:
        """Whether `carry` names it, and `drop_features` does not."""
        return any(matches_name(pattern, name) for pattern in self.source.carry) and not self._is_dropped(name)

    def has_column(self, name: str) -> bool:
        return self.is_named(name) or (bool(TRAINING_COLUMN.fullmatch(name)) and not self._is_dropped(name))

    def takes(self, name: str, value: Any, *, by_default: bool = False) -> bool:
        """Decides whether an attribute is published, and notes it under `carried` or `withheld`."""
        if by_default or self.is_named(name):
            self.carried.add(name)
            return True
        if name not in self.withheld and value not in (None, [], {}):
            self.withheld[name] = f"{value}"[:LONGEST_VALUE_SHOWN]
        return False

    def relevant(self, findings: list[Finding]) -> list[Finding]:
        """Returns a record's findings without those on a sound track or a column that is not published anyway."""
        return [finding for finding in findings if self._is_relevant(finding)]

    def _is_relevant(self, finding: Finding) -> bool:
        if finding.code == Code.VIDEO_AUDIO.id:
            return self.takes(AUDIO, SOUND_TRACK)
        if finding.code == Code.EPISODES_COLUMN.id:
            return self.has_column(finding.message.removeprefix("`").rpartition("`")[0])
        return True

    def origin(self, origin: dict[str, Any], *, ships: bool) -> dict[str, Any]:
        """Returns how a record was read. If it `ships` no episode, nothing of the source's own is published."""
        published: dict[str, Any] = {}
        for key, value in origin.items():
            if key == REFERENCE_FRAMES:
                continue
            if key in ATTRIBUTE_KEYS:
                own = (value or {}).items()
                taken = {name: part for name, part in own if self.takes(name, part, by_default=_is_size(name, part))}
                published[key] = taken if ships else {}
            elif key in OWN_ORIGIN_KEYS or (self.takes(key, value) and ships):
                published[key] = value
        if origin.get("format") == "lerobot":
            published["features"] = {name: self._feature(feature) for name, feature in origin["features"].items()}
            published["robot_type"] = self.source.robot_type or origin["robot_type"]
        return published

    def columns(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """Returns the further columns of an episode that go into the episode table."""
        return {
            name: cell for name, cell in metadata.items() if self.takes(name, cell, by_default=self.has_column(name))
        }

    def notes(self, notes: dict[str, Any], metadata: dict[str, Any], format_name: str | None) -> dict[str, Any]:
        """Returns the notes on an episode that go into the manifest."""
        own = {*OWN_NOTES, OWN_NOTES_OF_FORMAT.get(format_name or "")}
        # A column's frame numbers have followed the rows, and the segments that were cut are gone from it.
        notes = notes | {name: metadata[name] for name in notes.keys() & metadata.keys()}
        return {
            name: note
            for name, note in notes.items()
            if name in own or self.takes(name, note, by_default=name in metadata and self.has_column(name))
        }

    def without_labels(self, notes: dict[str, Any], columns: dict[str, Any], format_name: str | None) -> dict[str, Any]:
        """Returns the notes but for those that the episode's `columns` publish as labels, which are not withheld."""

        def is_label(name: str) -> bool:
            return LABEL + name in columns and notes[name] in (columns[LABEL + name], [columns[LABEL + name]])

        own = OWN_NOTES_OF_FORMAT.get(format_name or "")
        return {name: note for name, note in notes.items() if name == own or self.is_named(name) or not is_label(name)}

    def layout(self, layout: Layout) -> Layout:
        features = {name: self._feature(feature.model_dump()) for name, feature in layout.features.items()}
        return Layout.model_validate(layout.model_dump() | {"features": features})

    def modality(self, content: Any) -> Any:
        """Returns GR00T's modality.json without its unknown keys."""
        content = self._known(content, MODALITY_SECTIONS)
        for section in MODALITY_SECTIONS & content.keys() if isinstance(content, dict) else ():
            if isinstance(groups := content[section], dict):
                content[section] = {name: self._known(group, MODALITY_KEYS) for name, group in groups.items()}
        return content

    def score_info(self, info: dict[str, Any]) -> dict[str, Any]:
        """Returns the `info` of a score file. Trainers need its `signals`, and its `provenance` has local paths."""
        return {key: value for key, value in info.items() if key == "signals" or self.takes(f"scores.{key}", value)}

    def _known(self, content: Any, keys: set[str]) -> Any:
        if not isinstance(content, dict):
            return content
        return {key: value for key, value in content.items() if key in keys or self.takes(key, value)}

    def _feature(self, feature: dict[str, Any]) -> dict[str, Any]:
        """Returns a feature's entry of info.json without its unknown keys."""
        known: dict[str, Any] = self._known(feature, FEATURE_KEYS)
        for key in ("info", "video_info"):
            if isinstance(known.get(key), dict):
                known[key] = self._info(known[key])
        return known

    def _info(self, info: dict[str, Any]) -> dict[str, Any]:
        known = {}
        for key, value in info.items():
            if key == "has_audio":
                known[key] = value and self.is_named(AUDIO)
            elif key.startswith("audio."):
                known |= {key: value} if self.is_named(AUDIO) else {}
            elif INFO_KEY.fullmatch(key) or self.takes(key, value):
                known[key] = value
        return known


def _is_size(name: str, value: Any) -> bool:
    numbers = value if isinstance(value, list) else [value]
    return name in SIZES_IN_INFO and all(isinstance(number, int) for number in numbers)


def unused_carry(source: Source, carriers: list[Carrier]) -> Iterator[str]:
    """Yields a message for each entry of `carry` that publishes nothing of the source's records."""
    carried = {name for carrier in carriers for name in carrier.carried}
    withheld = dict.fromkeys(name for carrier in carriers for name in carrier.withheld)
    for pattern in source.carry:
        if not any(matches_name(pattern, name) for name in carried):
            yield f"`carry` has `{pattern}`, which publishes nothing: {suggestion(pattern, withheld)}"
