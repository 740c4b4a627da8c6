"""RLDS, as TensorFlow Datasets stores it, for OpenVLA and Octo: one record for each episode, in shards by split."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from episeal.exports import rlds_card
from episeal.exports.contract import Export, Written
from episeal.exports.rlds_episodes import Released, lists_of, released_episodes
from episeal.exports.rlds_keys import (
    DESCRIPTION,
    VERSION,
    Keys,
    dataset_name,
    plan_keys,
    require_split_names,
    split_of,
)
from episeal.exports.rlds_proof import check, fingerprint_of, read_back
from episeal.formats.lerobot import paths
from episeal.formats.rlds.example import serialise
from episeal.formats.rlds.features import tree_of
from episeal.formats.rlds.folder import FEATURES, FILE_FORMAT, INFO, TEMPLATE, shard_name
from episeal.formats.rlds.records import write_record
from episeal.model.codes import Code
from episeal.model.layout import ACTION
from episeal.model.lazy import LazyList
from episeal.model.manifest import Fingerprint, Shipped
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files

__all__ = ["check", "write"]

SHARD_BYTES = 2**27
HEADER = {"tags": ["rlds", "robotics", "episeal"], "viewer": False}


class _Record(NamedTuple):
    split: str
    payload: bytes
    fingerprint: Fingerprint
    cast_errors: dict[str, float]


class _Split:
    """Writes the shards of one split. A shard's name includes the number of shards, so they are renamed at the end."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name, self._bytes, self._room = folder, name, 0, 0
        self.lengths: list[int] = []

    def _unnamed(self, index: int) -> Path:
        return self._folder / f"{self._name}.{index}"

    def add(self, payload: bytes) -> None:
        if self._room <= 0:
            self.lengths.append(0)
            self._room = SHARD_BYTES
        with self._unnamed(len(self.lengths) - 1).open("ab") as file:
            write_record(file, payload)
        self.lengths[-1] += 1
        self._bytes, self._room = self._bytes + len(payload), self._room - len(payload)

    def finish(self, dataset: str) -> dict[str, Any]:
        """Give the shards their final names, and return the split's entry for dataset_info.json."""
        for index in range(count := len(self.lengths)):
            self._unnamed(index).rename(self._folder / shard_name(TEMPLATE, dataset, self._name, index, count))
        lengths = list(map(str, self.lengths))
        return {"name": self._name, "filepathTemplate": TEMPLATE, "numBytes": str(self._bytes), "shardLengths": lengths}


def _record(keys: Keys, released: Released) -> _Record:
    lists, errors = lists_of(released, keys)
    return _Record(split_of(released.shipped), serialise(lists), fingerprint_of(lists, keys.leaves), errors)


def write(export: Export) -> Written:
    manifest, layout = export.manifest, export.recording.layout
    require_split_names(manifest.episodes)
    keys = plan_keys(layout, next(released_episodes(export)).episode)
    name = dataset_name(manifest)
    folder = export.staging / name / VERSION
    files.write_json(folder / FEATURES, tree_of(keys.leaves))

    splits, fingerprints, errors = dict[str, _Split](), list[Fingerprint](), dict[str, float]()
    made = in_order(partial(_record, keys), released_episodes(export), export.threads)
    for record in with_progress(made, len(manifest.episodes), f"{manifest.name}: RLDS episodes"):
        splits.setdefault(record.split, _Split(folder, record.split)).add(record.payload)
        fingerprints.append(record.fingerprint)
        errors |= {feature: max(error, errors.get(feature, 0)) for feature, error in record.cast_errors.items()}
    # TFDS refuses any key that it does not know.
    info = {"name": name, "version": VERSION, "fileFormat": FILE_FORMAT}
    about = {"description": manifest.about.description, "citation": manifest.about.citation}
    entries = [splits[split].finish(name) for split in sorted(splits)]
    files.write_json(folder / INFO, info | {key: text for key, text in about.items() if text} | {"splits": entries})

    sizes = {split: sum(splits[split].lengths) for split in sorted(splits)}
    _describe(export, keys, sizes, errors)

    def with_fingerprint(index: int) -> Shipped:
        return manifest.episodes[index].model_copy(update={"fingerprint": fingerprints[index]})

    usage = rlds_card.USAGE.format(name=name, fps=layout.fps)
    training = rlds_card.training(name, keys, sizes, errors) | {"gripper": _odd_gripper(export)}
    episodes = LazyList(len(fingerprints), with_fingerprint)
    return Written(episodes, HEADER, usage, read_back=partial(read_back, export, keys), training=training)


def _odd_gripper(export: Export) -> str | None:
    """Return the range of the last channel, if OpenVLA would take it for a gripper and it is not within 0 to 1."""
    statistics = files.read_json(export.recording.root, paths.STATS)[ACTION]
    low, high = statistics["min"][-1], statistics["max"][-1]
    if export.recording.layout.features[ACTION].size not in rlds_card.ENCODINGS or 0 <= low <= high <= 1:
        return None
    span = f"{low:.6g} to {high:.6g}"
    message = f"OpenVLA takes the last channel of `{ACTION}` for a gripper from 0 to 1, and it runs from {span}"
    remedy = "For OpenVLA, make it 1 for open and 0 for closed, with `rescale` or `binarize` in `derive`."
    export.findings.add(Code.TRAINER_LIMIT, message, remedy=remedy)
    return span


def _describe(export: Export, keys: Keys, sizes: dict[str, int], errors: dict[str, float]) -> None:
    """Write the metadata that TFDS has no place for, and report where the export differs from the release."""
    layout, findings = export.recording.layout, export.findings
    description = {
        "fps": layout.fps,
        "robot_type": layout.robot_type,
        "keys": {name: leaf.key for name, leaf in keys.of_features.items()},
        "channel_names": {name: one.listed_names for name, one in layout.measurements.items() if one.listed_names},
        "depth_units": {name: one.info.get("depth_unit") for name, one in layout.cameras.items() if one.is_depth},
        "cast_max_abs_error": errors,
        "left_out": keys.left_out,
    }
    files.write_json(export.staging / DESCRIPTION, description)
    for name, reason in keys.left_out.items():
        findings.add(
            Code.SOURCE_NOT_CARRIED, f"the export leaves `{name}` out, as {reason}", remedy="The release has it."
        )
    for name, error in errors.items():
        findings.add(Code.FEATURE_NARROWED, f"the export has `{name}` as float32, with an error of at most {error:.3g}")
    if trouble := rlds_card.validation_trouble(sizes):
        remedy = "Give the dataset both, as in `splits: {train: 0.9, val: 0.1}`."
        findings.add(Code.SPLIT_EMPTY, f"OpenVLA and Octo fail on the export, as {trouble}", remedy=remedy)
