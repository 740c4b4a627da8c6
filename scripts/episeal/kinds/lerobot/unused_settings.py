"""Names the settings and review decisions that changed nothing in any record that they apply to."""

import fnmatch
from collections.abc import Iterator
from typing import NamedTuple

from episeal.kinds.build import Build
from episeal.kinds.lerobot.ordering import Ordering
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.layout import Layout
from episeal.model.manifest import episode_id
from episeal.model.names import suggestion
from episeal.model.record import Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import EVERY_CAMERA, PICTURE_KEYS, entry_for, pattern_for
from episeal.recipe.shaping import Shaping
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms


class _Converted(NamedTuple):
    """`source` has the record's own settings, and `shipped` the numbers of its episodes in the release."""

    record: Record
    source: Source
    layout: Layout | None
    shipped: set[int]
    source_tasks: set[str]
    is_trimmed: bool

    @property
    def renamed(self) -> list[str]:
        """The features after the source's transforms."""
        return [*(self.source.rename.get(name, name) for name in self.features), *self.source.derive]

    @property
    def features(self) -> list[str]:
        """By their names in the source, the dropped ones included."""
        return list(self.record.origin.get("features", ()))


def report_unused_settings(build: Build, order: Ordering, findings: Findings) -> None:
    dataset, shipped, everything = build.plan.dataset, order.shipped, []
    messages: list[str] = []
    for source, pairs in build.by_source():
        records = [
            _Converted(
                record,
                build.plan.source_of(entry),
                order.layouts.get(record.id),
                shipped[record.id],
                order.source_tasks[record.id],
                record.id in order.trimmed or any(episode.filtered for episode in record.episodes),
            )
            for entry, record in pairs
        ]
        layers: dict[str, list[_Converted]] = {pattern: [] for pattern in source.per_record}
        for one in records:
            for pattern in source.overrides_of(one.record.id):
                layers[pattern].append(one)
        where = f" (the source of {some([one.record.id for one in records])})"
        messages += [text + where for text in (*_of_shaping(source, records, dataset), *_of_pictures(source, records))]
        _refuse_unknown_cameras(source, records, dataset, findings)
        for pattern, matched in layers.items():
            _refuse_unknown_cameras(source.per_record[pattern], matched, dataset, findings)
            texts = _of_shaping(source.per_record[pattern], matched, dataset) if matched else ["its record is excluded"]
            messages += [f"under `per_record`, `{pattern}`: {text}" for text in texts]
        for entry, _ in pairs:
            for number, decision in sorted(entry.decisions.items()):
                if decision.keep is not False and number not in shipped[entry.id]:
                    what = "keeps" if decision.keep else "relabels"
                    messages.append(f"the review sheet {what} {episode_id(entry.id, number)}, which is left out")
        everything += records
    for message in (*messages, *_of_dataset(dataset, order, everything)):
        findings.add(Code.SETTING_UNUSED, message)
    _refuse_unknown_names(dataset, order, everything, findings)


def _of_shaping(shaping: Shaping, records: list[_Converted], dataset: Dataset) -> Iterator[str]:
    features = dict.fromkeys(name for one in records for name in one.features)
    for name in shaping.drop_features:
        if features and name not in features and not any(one.source.makes(name) for one in records):
            yield f"`drop_features` has `{name}`, which is not its name in the source: {suggestion(name, features)}"
    for name, new in shaping.rename.items():
        if features and name not in features:
            yield f"`rename` has `{name}`, which no record has: {suggestion(name, features)}"
        elif new not in dataset.drop_features and all(name in dataset.unread_from(one.source) for one in records):
            yield f"`rename` has `{name}`, which is dropped"
    seen = {
        text
        for one in records
        if one.layout and shaping.tasks
        for text in ([one.source.task] if one.source.task else one.source_tasks)
    }
    for text in shaping.tasks:
        if text not in seen:
            yield f"`tasks` has {text!r}, which is no episode's task: {suggestion(text, sorted(seen))}"
    for number, text in shaping.relabel.items():
        if not any(number in one.shipped and one.source.relabel[number] == text for one in records):
            yield f"`relabel` has episode {number}, which is left out or relabelled again"
    for key in ("task", "episodes", "trim", "transform", "last_row"):
        if key in shaping.given and all(getattr(one.source, key) != getattr(shaping, key) for one in records):
            yield f"`{key}` is replaced by another under `per_record`"
    for name, derived in shaping.derive.items():
        if all(one.source.derive[name] != derived for one in records):
            yield f"`derive` has `{name}`, which is replaced by another under `per_record`"
    yield from _of_transforms(shaping, records, dataset)


def _views(level: Transforms, one: _Converted, dataset: Dataset) -> dict[str, str | None]:
    """The record's cameras and depth maps, by the names that they have at that level."""
    views = one.layout.views if one.layout else {}
    before = {} if level is dataset else {new: old for old, new in dataset.rename.items() if old in one.renamed}
    return {before.get(name, name): camera and before.get(camera, camera) for name, camera in views.items()}


def _of_transforms(level: Transforms, records: list[_Converted], dataset: Dataset) -> Iterator[str]:
    if level.trim and not any(one.is_trimmed for one in records):
        yield "`trim` cuts no row of any episode. If it should, raise `below`"
    views = [view for one in records for view in _views(level, one, dataset).items()] if level.moves_pixels else []
    for key in PICTURE_KEYS:
        entries = getattr(level, key)
        winners = {pattern_for(entries, *view) for view in dict.fromkeys(views)}
        for pattern in sorted(entries.keys() - winners) if any(one.layout for one in records) else ():
            if any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name, _ in views):
                yield f"`{key}` has `{pattern}`, and each of its cameras takes its value from another entry"
            elif pattern == EVERY_CAMERA and (key, level) != ("resize", dataset):
                yield f"`{key}` does nothing, as there is no camera"


def _of_pictures(source: Source, records: list[_Converted]) -> Iterator[str]:
    """The keys of HDF5 and Zarr sources that suit only some features."""
    stored = {
        name: feature
        for one in records
        for name in one.features
        if one.layout and (feature := one.layout.features.get(one.source.rename.get(name, name)))
    }
    cameras = [source.features.get(name) for name, feature in stored.items() if feature.is_camera]
    for key in ("flip", "channel_order"):
        if cameras and key in source.given and all(mapping and key in mapping.given for mapping in cameras):
            yield f"`{key}` does nothing, as there is no camera without one of its own"
    for name, mapping in source.features.items():
        if (feature := stored.get(name)) is None:
            continue
        unfit = ("names", "dtype") if feature.is_camera else () if feature.is_numeric else ("dtype",)
        yield from (f"`{key}` does nothing for `{name}`, which is not numeric" for key in unfit if key in mapping.given)
        arrays = (one.record.origin.get("arrays", {}).get(mapping.parts[0].array, {}) for one in records)
        if mapping.scale and not any("float" in array.get("dtype", "") for array in arrays):
            yield f"`scale` does nothing for `{name}`, whose pictures are not floats"


def _of_dataset(dataset: Dataset, order: Ordering, records: list[_Converted]) -> Iterator[str]:
    layouts = order.layouts.values()
    cameras = dict.fromkeys(camera for layout in layouts for camera in layout.cameras)
    lerobot = [one.record.origin["features"] for one in records if one.record.origin.get("format") == "lerobot"]
    is_encoded = any(piece.made == "encoded" for file in order.videos for piece in file.pieces)
    has_video = any(layout.videos for layout in layouts)
    if dataset.max_drift and not lerobot:
        yield "`max_drift` does nothing, as only LeRobot sources have measured times"
    if dataset.images_to_video and not (
        is_encoded and any(f["dtype"] == "image" for one in lerobot for f in one.values())
    ):
        yield "`images_to_video` does nothing, as no source has colour pictures inside its parquet files"
    if dataset.reencode and not has_video:
        yield "`reencode` does nothing, as there is no video"
    if dataset.encoding and not is_encoded and not (dataset.reencode and has_video):
        yield "`encoding` does nothing, as no picture is encoded. LeRobot video in another codec needs `reencode: true`"
    if dataset.join_videos and not any(file.key for file in order.videos):
        yield "`join_videos` does nothing, as no two video files of one camera and coding fit within its limits"
    if dataset.check.video == "full" and not cameras:
        yield "`check: {video: full}` does nothing, as there is no camera"
    if dataset.resample and not order.totals.largest_shift:
        yield "`resample` does nothing, as each source's rate is a whole multiple of `fps`"
    if dataset.missing_cameras and not order.totals.cached:
        yield "`missing_cameras` does nothing, as every record has every camera"
    yield from _of_transforms(dataset, records, dataset)


def _refuse_unknown_names(dataset: Dataset, order: Ordering, records: list[_Converted], findings: Findings) -> None:
    known = dict.fromkeys(name for one in records for name in (*one.features, *one.renamed))
    for old, new in dataset.rename.items():
        if old not in known and not any(one.source.makes(old) for one in records):
            findings.add(Code.SOURCE_SETTING, f"`rename` has `{old}`, which no source has: {suggestion(old, known)}")
        known[new] = None
    for name in dict.fromkeys(
        [*dataset.drop_features, *(name for one in records for name in one.source.drop_features)]
    ):
        if name not in known and not any(level.makes(name) for level in (dataset, *(one.source for one in records))):
            message = f"`drop_features` has `{name}`, which no source has: {suggestion(name, known)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it, or remove it.")
    _refuse_unknown_cameras(dataset, records, dataset, findings)
    # Format version 1 let a glob win over an exact name, and an archived record cannot be converted again.
    for record, layout in order.layouts.items():
        for name, camera in layout.views.items() if dataset.resize else ():
            wanted, size = entry_for(dataset.resize, name, camera), layout.features[name].shape[:2]
            if wanted and list(wanted.size) != size:
                message = f"`{name}` has the size {size}, not the one that `resize` gives it"
                findings.add(
                    Code.SOURCE_SETTING, message, record=record, remedy="Restore its source, or correct `resize`."
                )


def _refuse_unknown_cameras(level: Transforms, records: list[_Converted], dataset: Dataset, findings: Findings) -> None:
    if not (level.moves_pixels and any(one.layout for one in records)):
        return
    cameras = dict.fromkeys(name for one in records for name in _views(level, one, dataset))
    for key in PICTURE_KEYS:
        for pattern in getattr(level, key):
            is_for_all = pattern == EVERY_CAMERA and (key, level) != ("resize", dataset)
            if pattern not in cameras and not fnmatch.filter(cameras, pattern) and not is_for_all:
                message = f"`{key}` has `{pattern}`, which is no camera: {suggestion(pattern, cameras)}"
                findings.add(
                    Code.SOURCE_SETTING, message, remedy="Correct it. Cameras go by their names after `rename`."
                )
