"""Merges the layouts of many records into one, or finds the differences that prevent it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.layout import Feature, Layout
from episeal.statistics.pictures import DEPTH_DEFAULTS

# Encoder settings. Readers do not need them, so each is kept only if all files agree on it.
ENCODER_KEYS = (
    "video.g",
    "video.crf",
    "video.preset",
    "video.fast_decode",
    "video.video_backend",
    "video.extra_options",
)
# Readers expect these keys, but take the real values from each file. The first record's value is kept.
STREAM_KEYS = ("video.codec", "video.pix_fmt", "has_audio")


def _sides(values: dict[str, Any]) -> dict[str, list[str]]:
    """Groups record ids by their value, with the most common value first."""
    sides = defaultdict(list)
    for record, value in values.items():
        sides[json.dumps(value, sort_keys=True, ensure_ascii=False)].append(record)
    return dict(sorted(sides.items(), key=lambda side: -len(side[1])))


def difference(what: str, values: dict[str, Any]) -> str | None:
    sides = _sides(values)
    listed = (f"{value.strip(chr(34))} in {some(records)}" for value, records in sides.items())
    return f"{what}: {'; '.join(listed)}" if len(sides) > 1 else None


def _depth_scale(feature: Feature) -> Any:
    if not feature.is_depth:
        return "colour"
    defaults = DEPTH_DEFAULTS if feature.dtype == "video" else {}
    return {key: float(feature.info.get(key, default)) for key, default in defaults.items()} | {
        "depth_unit": feature.info.get("depth_unit")
    }


def _channel_names(feature: Feature) -> Any:
    # One name for a whole vector, such as ["state"], names no channel.
    return feature.listed_names if len(feature.listed_names) > 1 and not feature.is_camera else "none"


ASPECTS: dict[str, Callable[[Feature], Any]] = {
    "type": lambda feature: feature.dtype,
    "shape": lambda feature: "an image" if feature.is_camera else feature.shape,
    "image size": lambda feature: "{1}x{0}x{2}".format(*feature.shape) if feature.is_camera else None,
    "channel names": _channel_names,
    "depth scale": _depth_scale,
}


def differences(layouts: dict[str, Layout]) -> dict[str | None, str]:
    """Returns the first difference in each feature. A difference in frame rate has the key None."""
    rates = difference("fps", {record: layout.fps for record, layout in layouts.items()})
    by_feature: dict[str | None, str] = {None: rates} if rates else {}
    for name in _union(layout.features for layout in layouts.values()):
        having = {record: layout.features[name] for record, layout in layouts.items() if name in layout.features}
        found = [
            difference(f"`{name}`", {record: "present" if record in having else "absent" for record in layouts}),
            difference(f"table of `{name}`", {record: layouts[record].labels.get(name, "none") for record in having}),
            difference(
                f"channel name of `{name}`",
                {record: one.listed_names for record, one in having.items() if one.size == len(one.listed_names) == 1},
            ),
            *(
                difference(f"{aspect} of `{name}`", {record: of(feature) for record, feature in having.items()})
                for aspect, of in ASPECTS.items()
            ),
        ]
        if first := next(filter(None, found), None):
            by_feature[name] = first
    return by_feature


def _union(mappings: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def agreed(what: str, mappings: dict[str, dict[str, Any]], findings: Findings) -> dict[str, Any]:
    """Returns the keys on which all records that have them agree."""
    common = {}
    for key in _union(mappings.values()):
        values = {record: mapping[key] for record, mapping in mappings.items() if mapping.get(key) is not None}
        first = next(iter(values.values()), None)
        if all(value == first for value in values.values()):
            common[key] = first
        else:
            groups = " and ".join(some(records) for records in _sides(values).values())
            findings.add(Code.SOURCE_DISAGREES, f"`{key}`{what} differs between {groups}")
    return common


def _merged_feature(name: str, features: dict[str, Feature], findings: Findings) -> Feature:
    first = next(iter(features.values()))
    extras = {
        record: {key: value for key, value in (feature.model_extra or {}).items() if key != "info"}
        for record, feature in features.items()
    }
    keys = {"dtype": first.dtype, "shape": first.shape, "names": first.names} | agreed(
        f" of `{name}`", extras, findings
    )
    infos = {record: dict(feature.info) for record, feature in features.items()}
    for key in ENCODER_KEYS:
        if any(info.get(key) != first.info.get(key) for info in infos.values()):
            for info in infos.values():
                info.pop(key, None)
    for info in infos.values():
        info.update({key: first.info[key] for key in STREAM_KEYS if key in first.info})
    info = agreed(f" of `{name}`", infos, findings)
    return Feature.model_validate(keys | ({"info": info} if info else {}))


def merged_layout(layouts: dict[str, Layout], findings: Findings) -> Layout:
    """Merges layouts in which `differences` finds no difference."""
    first = next(iter(layouts.values()))
    robot = agreed("", {record: {"robot_type": layout.robot_type} for record, layout in layouts.items()}, findings)
    features = {
        name: _merged_feature(name, {record: layout.features[name] for record, layout in layouts.items()}, findings)
        for name in first.features
    }
    return first.changed(robot_type=robot.get("robot_type"), features=features)
