"""Compares an export's metadata with the release's, before it is sealed. It shares no code with the exporters."""

from typing import Any

from episeal.checks.written_layout import check_written_layout
from episeal.exports.contract import Export, Written
from episeal.formats.lerobot import modality, paths
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import LANGUAGE_COLUMNS, PERSISTENT, Feature, Layout
from episeal.model.manifest import Manifest
from episeal.model.subtasks import ANNOTATION
from episeal.storage import files

SIGNALS = {"state": ("observation.state", "state"), "action": ("action", "actions")}


def check_side_files(export: Export, written: Written, manifest: Manifest, findings: Findings) -> None:
    """Metadata or scores with the name of a release's file must equal it, unless they have a check of their own."""
    rewritten = {paths.INFO, paths.MODALITY, *([paths.STATS] if written.training is not None else ())}
    for name, content in manifest.files.items():
        is_carried = name.startswith(("meta/", "scores/")) and name not in rewritten
        if is_carried and export.manifest.files.get(name, content) != content:
            findings.add(Code.PROOF_ROWS, "it is not the release's file", file=name)
    layout = _expected_layout(export.recording.layout, manifest)
    if any(name.startswith("data/") and name.endswith(".parquet") for name in manifest.files):
        check_written_layout(export.staging, {"the release": layout}, findings)
    if paths.MODALITY in manifest.files:
        described = files.read_json(export.staging, paths.MODALITY)
        own = export.recording.documents.get("modality")
        adds_subtasks = ANNOTATION in layout.labels and ANNOTATION not in export.recording.layout.labels
        for section in modality.DEFAULT_KEYS:
            found, of_release = _groups(described, section), _groups(own, section)
            if of_release and section == "annotation" and adds_subtasks:
                of_release.setdefault(ANNOTATION.removeprefix("annotation."), (ANNOTATION, None, None))
            if not (found == of_release if of_release else _is_default(section, found, layout)):
                findings.add(Code.PROOF_ROWS, f"its `{section}` does not describe the release", file=paths.MODALITY)


def _expected_layout(release: Layout, manifest: Manifest) -> Layout:
    """v2.1 has no language columns, and may have one of subtasks instead."""
    if paths.EPISODES_V2 not in manifest.files:
        return release
    features = {name: feature for name, feature in release.features.items() if name not in LANGUAGE_COLUMNS}
    if PERSISTENT not in release.features or ANNOTATION not in manifest.payload["labels"]:
        return release.changed(features=features)
    features.setdefault(ANNOTATION, Feature(dtype="int64", shape=[1]))
    return release.changed(features=features, labels=release.labels | {ANNOTATION: "tasks"})


def _groups(described: Any, section: str) -> dict[str, tuple[str, Any, Any]]:
    entries = (entry for entry in modality.entries(described) if entry[0] == section)
    return {name: (feature, entry.get("start"), entry.get("end")) for _, name, feature, entry in entries}


def _is_default(section: str, groups: dict[str, tuple[str, Any, Any]], layout: Layout) -> bool:
    """Whether groups that the export made up stand for the features that their names say, with each channel once."""
    features = {feature for feature, _, _ in groups.values()}
    if section == "video":
        return all(feature in (name, f"observation.images.{name}") for name, (feature, _, _) in groups.items())
    if section == "annotation":
        return features <= layout.labels.keys()
    channels = [(feature, channel) for feature, start, end in groups.values() for channel in range(start, end)]
    wanted = [(feature, channel) for feature in features for channel in range(layout.features[feature].size)]
    return features <= set(SIGNALS[section]) and channels == wanted
