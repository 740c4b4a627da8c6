"""Writes the records' episodes as one dataset, with their video files shared and not copied."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from episeal.checks.rig import RigChecks
from episeal.formats.lerobot.writer import write_dataset
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.agreement import report_differences
from episeal.kinds.lerobot.bake import report_controllers, write_bake
from episeal.kinds.lerobot.merge_order import Member, MergeOrder
from episeal.kinds.lerobot.payload import MEASURED_TIME, ROWS, SPLIT
from episeal.model.codes import Code
from episeal.model.episode import Episode, Window
from episeal.model.findings import Findings, some
from episeal.model.names import suggestion
from episeal.runtime.progress import with_progress
from episeal.storage import files, parquet

MEASURED_TIMES = "provenance/measured_times.parquet"
TIMES_SCHEMA = pa.schema([("episode_index", pa.int64()), ("frame_index", pa.int64()), ("timestamp", pa.float64())])


def admit(build: Build, findings: Findings) -> None:
    order, dataset = MergeOrder(build), build.plan.dataset
    features = dict.fromkeys(name for record in build.records for name in record.origin.get("features", ()))
    known = features | dict.fromkeys(
        name for entry in build.plan.entries for name in build.plan.source_of(entry).rename.values()
    )
    _report_unused_settings(build, order, list(features), findings)
    for name in dict.fromkeys(
        [
            *dataset.drop_features,
            *(name for entry in build.plan.entries for name in build.plan.source_of(entry).drop_features),
        ]
    ):
        if name not in known:
            message = f"`drop_features` has `{name}`, which no source has: {suggestion(name, known)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it, or remove it.")
    report_differences(order.layouts, findings)
    report_controllers(order, findings)
    if not findings.faulty_episodes:
        order.report_disagreements(findings)
        _report_codecs(order, findings)
        with findings.catching():
            RigChecks(dataset.check, order.layout)


def _report_unused_settings(build: Build, order: MergeOrder, features: list[str], findings: Findings) -> None:
    """A setting that changes nothing in any record is probably mistyped."""
    cameras = dict.fromkeys(camera for layout in order.layouts.values() for camera in layout.cameras)
    for pattern in build.plan.dataset.resize:
        if not fnmatch.filter(cameras, pattern):
            findings.add(
                Code.SOURCE_SETTING, f"`resize` has `{pattern}`, which is no camera: {suggestion(pattern, cameras)}"
            )
    seen = {
        text
        for payload in order.payloads.values()
        for kept in payload.episodes
        for text in kept.notes.get("source_tasks", kept.tasks)
    }
    for text in dict.fromkeys(text for entry in build.plan.entries for text in build.plan.source_of(entry).tasks):
        if text not in seen:
            findings.add(
                Code.SETTING_UNUSED,
                f"`tasks` has {text!r}, which is no episode's task: {suggestion(text, sorted(seen)[:20])}",
            )
    for name in dict.fromkeys(name for entry in build.plan.entries for name in build.plan.source_of(entry).rename):
        if name not in features:
            findings.add(
                Code.SETTING_UNUSED, f"`rename` has `{name}`, which no source has: {suggestion(name, features)}"
            )
    for name, members in order.splits.items():
        if not members:
            findings.add(
                Code.SETTING_UNUSED,
                f"no episode falls into the split `{name}`",
                remedy="Raise its share, or try another `seed`.",
            )


def _report_codecs(order: MergeOrder, findings: Findings) -> None:
    for camera in order.layout.videos:
        users: dict[str, dict[str, None]] = defaultdict(dict)
        for member in order.members:
            users[member.payload.streams[member.kept.clips[camera].file].codec][member.record.id] = None
        if len(users) > 1:
            sides = "; ".join(f"{codec} in {some(list(records))}" for codec, records in users.items())
            findings.add(Code.VIDEO_CODECS, f"`{camera}` is {sides}")


def merge(build: Build) -> None:
    order = MergeOrder(build)
    # Clips go by record and name here: two records with equal bytes must still get a file each.
    clips = {
        Path(record.id, name): (record, name) for record in build.shipped for name in order.payloads[record.id].streams
    }
    episodes = with_progress(
        _episodes(build, order.members), len(order.members), f"{build.plan.dataset.name}: episodes merged"
    )
    # info.json can name only ranges, and must not call held-out episodes `train`.
    split = "all" if order.splits else "train"
    write_dataset(
        build.staging,
        order.layout,
        episodes,
        lambda clip, name: build.link(*clips[clip], name),
        order.documents,
        split,
    )
    write_bake(build, order)
    for name, members in order.splits.items():
        files.write_json(build.staging / SPLIT.format(name), members)


def _episodes(build: Build, members: list[Member]) -> Iterator[Episode]:
    """Also writes the measured times of the episodes that go by."""
    rows: parquet.RowFile | None = None
    with closing(parquet.RowWriter(build.staging / MEASURED_TIMES, TIMES_SCHEMA)) as times:
        for index, member in enumerate(members):
            record, kept = member.record, member.kept
            if rows is None or rows.name != f"{record.id}/{ROWS}":
                rows = parquet.RowFile(build.stored(record, ROWS), f"{record.id}/{ROWS}")
            table = rows.slice(kept.rows)
            if kept.drift is not None:
                columns = [np.full(kept.frames, index), np.arange(kept.frames), table[MEASURED_TIME]]
                times.write(pa.Table.from_arrays(columns, schema=TIMES_SCHEMA))
            videos = {camera: Window(Path(record.id, clip.file), clip.start) for camera, clip in kept.clips.items()}
            yield Episode(index, table, {**videos})
    if all(member.kept.drift is None for member in members):
        (build.staging / MEASURED_TIMES).unlink()
