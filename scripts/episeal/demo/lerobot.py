"""Example episodes as LeRobot recordings, with the flaws that real ones have."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from episeal.demo.scene import CAMERAS, FPS, JOINTS, perform
from episeal.formats.lerobot import writer
from episeal.model.columns import from_numpy, repeated_text
from episeal.model.layout import CAMERA_AXES, TASK_COLUMN, Feature, Layout
from episeal.recipe.encoding import Encoding
from episeal.statistics.exact import describe
from episeal.statistics.pictures import Histogram
from episeal.storage import parquet
from episeal.video.encode import encode

JOINT_FEATURE = Feature(dtype="float32", shape=[len(JOINTS)], names=JOINTS)
LAYOUT = Layout(
    fps=FPS,
    robot_type="drawn_arm",
    features={"observation.state": JOINT_FEATURE, "action": JOINT_FEATURE}
    | {
        f"observation.images.{name}": Feature(dtype="video", shape=[*size, 3], names=CAMERA_AXES)
        for name, size in CAMERAS.items()
    },
)


def write_recording(root: Path, seed: int, colours: list[str], *, wall_clock: bool = False) -> None:
    """Writes a recording whose statistics cover only its first episode, as if the others had been added by hand."""
    random = np.random.default_rng(seed)
    takes = [perform(random, colour) for colour in colours]
    cameras = dict(zip(LAYOUT.cameras, CAMERAS, strict=True))
    tables, entries = [], []
    for number, take in enumerate(takes):
        columns = {"observation.state": from_numpy(take.state), "action": from_numpy(take.action)}
        tables.append(pa.table(columns | {TASK_COLUMN: repeated_text(take.task, len(take.state))}))
        entries.append(writer.Entry(len(take.state), [take.task], dict.fromkeys(cameras, (number, 0))))
        for key, name in cameras.items():
            (path := root / writer.video_name(key, number)).parent.mkdir(parents=True, exist_ok=True)
            encode(take.pictures(name), path, FPS, Encoding())
    texts = {"tasks": {task: number for number, task in enumerate(dict.fromkeys(take.task for take in takes))}}
    rows = writer.numbered_rows(pa.concat_tables(tables), LAYOUT, list(map(len, tables)), writer.Start(), texts)
    first, frames = takes[0], len(rows)
    if wall_clock:
        measured = rows["timestamp"].to_numpy() + random.uniform(0, 0.02, frames).astype(np.float32)
        rows = rows.set_column(rows.column_names.index("timestamp"), "timestamp", [measured])
    parquet.write_table(root / writer.data_name(0), rows)
    writer.write_episode_table(root, [writer.episode_entries(LAYOUT, entries, writer.Start())])
    writer.write_metadata(root, LAYOUT, writer.Start(1, len(takes), frames), texts, {})

    statistics = {"observation.state": describe(first.state, frames), "action": describe(first.action, frames)}
    for key, name in cameras.items():
        statistics[key] = Histogram.of([next(first.pictures(name))], LAYOUT.features[key], frames).describe()
    writer.write_statistics(root, LAYOUT, statistics)
