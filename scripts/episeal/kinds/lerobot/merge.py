"""Writes the records' episodes as one dataset, with their video files shared and not copied."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from episeal.formats.lerobot.writer import write_dataset
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.bake import write_bake
from episeal.kinds.lerobot.merge_order import Member, MergeOrder
from episeal.kinds.lerobot.payload import MEASURED_TIME, ROWS, SPLIT
from episeal.model.episode import Episode, Window
from episeal.runtime.progress import with_progress
from episeal.storage import files, parquet

MEASURED_TIMES = "provenance/measured_times.parquet"
TIMES_SCHEMA = pa.schema([("episode_index", pa.int64()), ("frame_index", pa.int64()), ("timestamp", pa.float64())])


def merge(build: Build) -> None:
    order = MergeOrder.load(build)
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
