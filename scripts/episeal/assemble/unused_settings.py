"""Reports the settings and review decisions that changed nothing in any record that they apply to."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator

from episeal.assemble.converted import Converted
from episeal.assemble.ordering import Ordering
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.manifest import episode_id
from episeal.model.names import suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import EVERY_CAMERA, PICTURE_KEYS, entry_for, pattern_for
from episeal.recipe.review_sheet import Decision
from episeal.recipe.shaping import Shaping
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.work.build import Build


def report_unused_settings(
    build: Build, order: Ordering, by_source: list[tuple[Source, list[Converted]]], findings: Findings
) -> None:
    dataset, messages = build.plan.dataset, list[str]()
    for (source, records), (_, pairs) in zip(by_source, build.by_source(), strict=True):
        layers: dict[str, list[Converted]] = {pattern: [] for pattern in source.per_record}
        for one in records:
            for pattern in source.overrides_of(one.record.id):
                layers[pattern].append(one)
        where = f" (the source of {some([one.record.id for one in records])})"
        messages += [text + where for text in (*_of_shaping(source, records, dataset), *_of_features(source, records))]
        for pattern, matched in layers.items():
            texts = _of_shaping(source.per_record[pattern], matched, dataset) if matched else ["its record is excluded"]
            messages += [f"under `per_record`, `{pattern}`: {text}" for text in texts]
        _report_replaced_tasks(records, findings)
        for message in _of_tasks(source, records):
            findings.add(Code.SETTING_UNUSED, message + where, is_local=True)
        for pattern, matched in layers.items():
            for message in _of_tasks(source.per_record[pattern], matched) if matched else ():
                findings.add(Code.SETTING_UNUSED, f"under `per_record`, `{pattern}`: {message}", is_local=True)
        if source.spare_frames and not any(
            one.code == Code.SPARE_FRAMES.id for each in records for one in each.record.findings
        ):
            messages.append(f"`spare_frames` does nothing, as no array or video has spare frames{where}")
        for entry, _ in pairs:
            for number, decision in sorted(entry.decisions.items()):
                messages += _of_decision(decision, episode_id(entry.id, number), number in order.shipped[entry.id])
    for message in (*messages, *_of_dataset(dataset, order, [one for _, records in by_source for one in records])):
        findings.add(Code.SETTING_UNUSED, message)


def _of_decision(decision: Decision, name: str, is_shipped: bool) -> Iterator[str]:
    """Yields messages for the unused parts of a decision. Labels count as used, as left-out episodes list them too."""
    if decision.keep is False:
        return
    if decision.reason:
        yield f"the review sheet gives {name} a `drop_reason`, but its `decision` is not drop"
    wishes = {"keeps": decision.keep, "relabels": decision.task, "sets the split of": decision.split}
    if not is_shipped and (
        what := next((verb for verb, given in wishes.items() if given), "trims" * decision.is_trimmed)
    ):
        yield f"the review sheet {what} {name}, which is left out"


def _report_replaced_tasks(records: list[Converted], findings: Findings) -> None:
    """Warns if one `task` replaces several different tasks, which is usually a leftover in the recipe."""
    replaced: dict[str, set[str]] = defaultdict(set)
    for one in records:
        if one.source.task:
            replaced[one.source.task] |= one.source_tasks - {one.source.task, *one.source.relabel.values()}
    for task, texts in replaced.items():
        if len(texts) > 1:
            message = f"{task!r} replaced {len(texts):,} different tasks: {some(list(map(repr, sorted(texts))))}"
            findings.add(Code.TASKS_REPLACED, message)


def _of_tasks(shaping: Shaping, records: list[Converted]) -> Iterator[str]:
    seen = {
        text
        for one in records
        if one.layout and shaping.tasks
        for text in ([one.source.task] if one.source.task else one.source_tasks)
    }
    for text in shaping.tasks:
        if text not in seen:
            yield f"`tasks` has {text!r}, which is not the task of any episode: {suggestion(text, sorted(seen))}"


def _of_shaping(shaping: Shaping, records: list[Converted], dataset: Dataset) -> Iterator[str]:
    features = dict.fromkeys(name for one in records for name in one.features)
    for name in shaping.drop_features:
        is_attribute = any(name in one.attributes for one in records)
        if (
            features
            and name not in features
            and not is_attribute
            and not any(one.source_makes(name) for one in records)
        ):
            yield f"`drop_features` has `{name}`, which is not its name in the source: {suggestion(name, features)}"
    for name, new in shaping.rename.items():
        if features and name not in features:
            yield f"`rename` has `{name}`, which no record has: {suggestion(name, features)}"
        elif new not in dataset.drop_features and all(name in one.dropping(dataset).unread for one in records):
            yield f"`rename` has `{name}`, which is dropped"
    for number, text in shaping.relabel.items():
        if not any(number in one.shipped and one.source.relabel[number] == text for one in records):
            yield f"`relabel` has episode {number}, which is left out or relabelled again"
    for key in ("task", "episodes", "trim", "transform", "last_row", "where"):
        if key in shaping.given and all(getattr(one.source, key) != getattr(shaping, key) for one in records):
            yield f"`{key}` is replaced by another under `per_record`"
    for name, derived in shaping.derive.items():
        if all(one.source.derive[name] != derived for one in records):
            yield f"`derive` has `{name}`, which is replaced by another under `per_record`"
    for key in PICTURE_KEYS:
        for pattern, entry in getattr(shaping, key).items():
            if all(getattr(one.source, key).get(pattern) != entry for one in records):
                yield f"`{key}` has `{pattern}`, which is replaced by another under `per_record`"
    yield from _of_transforms(shaping, records, dataset)


def _of_transforms(level: Transforms, records: list[Converted], dataset: Dataset) -> Iterator[str]:
    word = "dataset" if level is dataset else "source"
    is_trimmed = any(word in one.trimmed_by or any(each.filtered for each in one.record.episodes) for one in records)
    if level.trim and not is_trimmed:
        yield "`trim` removes no rows from any episode" + ". If it should, raise `below`" * bool(level.trim.idle)
    views = [view for one in records for view in one.views(level, dataset).items()] if level.moves_pixels else []
    for key in PICTURE_KEYS:
        entries = getattr(level, key)
        winners = {pattern_for(entries, *view) for view in dict.fromkeys(views)}
        for pattern in sorted(entries.keys() - winners) if any(one.layout for one in records) else ():
            if any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name, _ in views):
                yield f"`{key}` has `{pattern}`, but each matching camera takes its value from another entry"
            elif pattern == EVERY_CAMERA and (key, level) != ("resize", dataset):
                yield f"`{key}` does nothing, as there is no camera"


def _of_features(source: Source, records: list[Converted]) -> Iterator[str]:
    """Yields messages for unused source keys that suit only some features, or that each feature may override."""
    stored = {
        name: feature
        for one in records
        for name in one.features
        if one.layout and (feature := one.layout.features.get(one.source.rename.get(name, name)))
    }
    cameras = [source.features.get(name) for name, feature in stored.items() if feature.is_camera]
    for key in ("flip", "channel_order"):
        if cameras and key in source.given and all(mapping and key in mapping.given for mapping in cameras):
            yield f"`{key}` does nothing, as each camera has its own"
    for key in ("clock", "max_age"):
        has_cues = key == "clock" and (source.episode_markers or source.task_topic)
        if key in source.given and not has_cues and all(key in one.given for one in source.features.values()):
            yield f"`{key}` does nothing, as each feature has its own"
    if source.task and source.task_topic:
        yield "`task_topic` does nothing, as `task` replaces the tasks from that topic"
    if source.message_types and not any(one.record.origin.get("message_types") for one in records):
        yield "`message_types` does nothing, as the types that are read are defined without it"
    for name, mapping in source.features.items():
        if (feature := stored.get(name)) is None or (feature.is_depth and not mapping.scale):
            continue
        unfit = ("names", "dtype") if feature.is_camera else () if feature.is_numeric else ("dtype",)
        yield from (f"`{key}` does nothing for `{name}`, which is not numeric" for key in unfit if key in mapping.given)
        arrays = (one.record.origin.get("arrays", {}).get(part.array, {}) for one in records for part in mapping.parts)
        if mapping.scale and not any("float" in array.get("dtype", "") for array in arrays):
            yield f"`scale` does nothing for `{name}`, whose images are not floats"


def _of_dataset(dataset: Dataset, order: Ordering, records: list[Converted]) -> Iterator[str]:
    layouts = order.layouts.values()
    cameras = dict.fromkeys(camera for layout in layouts for camera in layout.cameras)
    lerobot = [one.record.origin["features"] for one in records if one.record.origin.get("format") == "lerobot"]
    is_encoded = any(piece.made == "encoded" for file in order.videos for piece in file.pieces)
    has_video = any(layout.videos for layout in layouts)
    if dataset.max_drift and not lerobot:
        yield "`max_drift` does nothing, as only LeRobot sources have measured timestamps"
    if dataset.images_to_video and not (
        is_encoded and any(f["dtype"] == "image" for one in lerobot for f in one.values())
    ):
        yield "`images_to_video` does nothing, as no source has colour images inside its parquet files"
    depths = [name for layout in layouts for name, camera in layout.cameras.items() if camera.is_depth]
    for pattern in sorted(dataset.depth.keys() - {pattern_for(dataset.depth, name) for name in depths}):
        maps = (name for layout in layouts for name in layout.depth_maps)
        yield f"`depth` has `{pattern}`, which applies to no depth map: {suggestion(pattern, dict.fromkeys(maps))}"
    if dataset.reencode and not has_video:
        yield "`reencode` does nothing, as there is no video"
    if dataset.encoding and not is_encoded and not (dataset.reencode and has_video):
        yield "`encoding` does nothing, as no frame is encoded. LeRobot video in another codec needs `reencode: true`"
    if dataset.join_videos and not any(file.key for file in order.videos):
        yield "`join_videos` does nothing, as no camera has two files of one encoding that fit within its limits"
    if dataset.check.video == "full" and not cameras:
        yield "`check: {video: full}` does nothing, as there is no camera"
    if dataset.resample and not order.totals.largest_shift:
        yield "`resample` does nothing, as each source's rate is a whole multiple of `fps`"
    if dataset.missing_cameras and not order.black.keys:
        yield "`missing_cameras` does nothing, as every record has every camera"
    if dataset.channel_order and cameras:
        stated = (
            entry_for(one.source.channel_order, name) for one in records for name in one.views(one.source, dataset)
        )
        if all(stated):
            yield "the dataset's `channel_order` does nothing, as each source has its own"
    yield from _of_transforms(dataset, records, dataset)
