"""Refuses settings that name a feature or a camera which no record has."""

import fnmatch

from episeal.assemble.converted import Converted, makes
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.names import suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import EVERY_CAMERA, PICTURE_KEYS, entry_for
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms


def refuse_unknown_names(dataset: Dataset, by_source: list[tuple[Source, list[Converted]]], findings: Findings) -> None:
    for source, own in by_source:
        _refuse_unknown_cameras(source, own, dataset, findings)
        for pattern, shaping in source.per_record.items():
            matched = [one for one in own if pattern in source.overrides_of(one.record.id)]
            _refuse_unknown_cameras(shaping, matched, dataset, findings)
    records = [one for _, own in by_source for one in own]
    known = dict.fromkeys(name for one in records for name in (*one.features, *one.renamed))
    for old, new in dataset.rename.items():
        if old not in known and not any(one.source_makes(old) for one in records):
            findings.add(Code.SOURCE_SETTING, f"`rename` has `{old}`, which no source has: {suggestion(old, known)}")
        known[new] = None
    known |= dict.fromkeys(name for one in records for name in sorted(one.attributes))

    def is_known(name: str) -> bool:
        is_made = (one.source_makes(name) or makes(one.record, dataset, name) for one in records)
        return name in known or name in dataset.derive or any(is_made)

    functions = [level.transform for level in (dataset, *(one.source for one in records)) if level.transform]
    for name in dict.fromkeys(name for function in functions for name in function.reads):
        if not is_known(name):
            message = f"`reads` has `{name}`, which no source has: {suggestion(name, known)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it, or remove it.")
    for name in dict.fromkeys(
        [*dataset.drop_features, *(name for one in records for name in one.source.drop_features)]
    ):
        if not is_known(name):
            message = f"`drop_features` has `{name}`, which no source has: {suggestion(name, known)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it, or remove it.")
    _refuse_ambiguous_drops(dataset, records, findings)
    _refuse_unknown_cameras(dataset, records, dataset, findings)
    # Format version 1 let a glob win over an exact name, and an archived record cannot be converted again.
    for one in records if dataset.resize else ():
        for name, camera in one.layout.cameras.items() if one.layout and one.record.format_version == 1 else ():
            if (wanted := entry_for(dataset.resize, name)) and list(wanted.size) != camera.shape[:2]:
                message = f"`{name}` has the size {camera.shape[:2]}, not the one that `resize` gives it"
                remedy = "Restore its source, or correct `resize`."
                findings.add(Code.SOURCE_SETTING, message, record=one.record.id, remedy=remedy)


def _refuse_ambiguous_drops(dataset: Dataset, records: list[Converted], findings: Findings) -> None:
    """A name that the dataset both drops and renames to must mean the same feature in every record."""
    for old, new in dataset.rename.items():
        if new in dataset.drop_features:
            having = [one.record.id for one in records if new in one.renamed]
            lacking = [one.record.id for one in records if old in one.renamed and new not in one.renamed]
            if having and lacking:
                message = (
                    f"`drop_features` has `{new}`. {some(having)} has that, and in {some(lacking)} it would be `{old}`"
                )
                remedy = (
                    f"To replace `{new}` with `{old}`, move `{new}` to the `drop_features` of the sources that have it."
                )
                findings.add(Code.SOURCE_SETTING, message, remedy=remedy)


def _refuse_unknown_cameras(level: Transforms, records: list[Converted], dataset: Dataset, findings: Findings) -> None:
    if not (level.moves_pixels and any(one.layout for one in records)):
        return
    cameras = dict.fromkeys(name for one in records for name in one.views(level, dataset))
    for key in PICTURE_KEYS:
        for pattern in getattr(level, key):
            is_for_all = pattern == EVERY_CAMERA and (key, level) != ("resize", dataset)
            if pattern not in cameras and not fnmatch.filter(cameras, pattern) and not is_for_all:
                message = f"`{key}` has `{pattern}`, which is not a camera: {suggestion(pattern, cameras)}"
                findings.add(
                    Code.SOURCE_SETTING, message, remedy="Correct it. Use the name that the camera has after `rename`."
                )
