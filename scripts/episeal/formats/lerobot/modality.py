"""meta/modality.json, which tells GR00T what the channels and cameras are."""

from collections.abc import Collection, Iterator
from typing import Any

from episeal.model.layout import TASK_COLUMN, Feature, Layout

DEFAULT_KEYS = {
    "state": "observation.state",
    "action": "action",
    "video": "observation.images.{}",
    "annotation": "annotation.{}",
}


def entries(modality: Any) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """Yields each entry's section and name, the feature that it describes, and the entry itself."""
    for section, default in DEFAULT_KEYS.items():
        groups = modality.get(section) if isinstance(modality, dict) else None
        for name, entry in groups.items() if isinstance(groups, dict) else ():
            if isinstance(entry, dict):
                yield section, name, str(entry.get("original_key") or default.format(name)), entry


def annotation_columns(modality: Any) -> set[str]:
    return {feature for section, _, feature, _ in entries(modality) if section == "annotation"}


def remove_features(modality: Any, dropped: Collection[str]) -> None:
    for section, name, feature, _ in list(entries(modality)):
        if feature in dropped:
            del modality[section][name]


def rename_features(modality: Any, names: dict[str, str]) -> None:
    for _, _, feature, entry in entries(modality):
        if feature in names:
            entry["original_key"] = names[feature]


def described_features(modality: Any) -> set[str]:
    return {feature for _, _, feature, _ in entries(modality)}


def default_for(layout: Layout) -> dict[str, Any]:
    """Returns a default modality: state and action as one group each, every video camera, and the task."""
    described: dict[str, Any] = {}
    for section, names in (("state", ("observation.state", "state")), ("action", ("action", "actions"))):
        name = next((name for name in names if name in layout.measurements), None)
        described[section] = (
            {section: {"start": 0, "end": layout.features[name].size, "original_key": name}} if name else {}
        )
    cameras = {name.removeprefix("observation.images."): {"original_key": name} for name in layout.videos}
    return described | {"video": cameras, "annotation": {"human.task_description": {"original_key": TASK_COLUMN}}}


def misfits(modality: Any, features: dict[str, Feature]) -> Iterator[str]:
    for section, name, feature, entry in entries(modality):
        if feature not in features:
            yield f"{section}.{name} describes `{feature}`, which is not a feature"
        elif section in ("state", "action"):
            start, end, size = entry.get("start"), entry.get("end"), features[feature].size
            if not (isinstance(start, int) and isinstance(end, int) and 0 <= start < end <= size):
                yield f"{section}.{name} is channels {start} to {end} of `{feature}`, which has {size}"
