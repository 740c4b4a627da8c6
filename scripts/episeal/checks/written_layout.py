"""Compares a dataset's meta/info.json, as it was written, with the layouts that its episodes were stored in."""

from pathlib import Path
from typing import Any

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.features import with_one_spelling
from episeal.formats.lerobot.info import read_info
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import INDEX_FEATURES, Feature, Layout


def _meaning(feature: Feature) -> dict[str, Any]:
    # Neither a camera's axes nor one name for a whole vector names a channel.
    names = [] if feature.is_camera or (len(feature.listed_names) == 1 < feature.size) else feature.listed_names
    return {"type": feature.dtype, "shape": feature.shape, "channel names": names, "depth flag": feature.is_depth}


def check_written_layout(root: Path, layouts: dict[str, Layout], findings: Findings) -> None:
    """Compare info.json with each of `layouts`, which are keyed by origin. This also catches a wrong merge."""
    info = read_info(root, Findings())
    written = {name: _meaning(with_one_spelling(feature)) for name, feature in info.features.items()}
    robots = {layout.robot_type for layout in layouts.values()} - {None}
    for origin, layout in layouts.items():
        differences = ["the rate"] * (info.fps != layout.fps)
        differences += ["the robot type"] * (info.robot_type != (next(iter(robots)) if len(robots) == 1 else None))
        for name in sorted(written.keys() ^ (layout.features | INDEX_FEATURES).keys()):
            differences.append(f"whether there is a feature `{name}`")
        for name, feature in layout.all_features.items():
            expected = _meaning(feature)
            found = written.get(name, expected)
            # Sources may differ in whether they name a single channel.
            if feature.size == 1 and not (expected["channel names"] and found["channel names"]):
                del expected["channel names"]
            differences += [f"the {aspect} of `{name}`" for aspect, value in expected.items() if found[aspect] != value]
        if differences:
            findings.add(Code.PROOF_ROWS, f"it differs from {origin} in {differences[0]}", file=paths.INFO)
            return
