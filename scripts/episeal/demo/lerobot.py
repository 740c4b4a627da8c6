"""Example takes as LeRobot recordings, with the flaws that real ones have."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from episeal.demo.scene import CAMERAS, FPS, JOINTS, perform
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.writer import write_dataset, write_statistics
from episeal.model.columns import from_numpy, repeated_text
from episeal.model.episode import Episode, Window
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
    """Its statistics are those of its first take, as if later ones had been added by hand."""
    random = np.random.default_rng(seed)
    takes = [perform(random, colour) for colour in colours]
    cameras = dict(zip(LAYOUT.cameras, CAMERAS, strict=True))
    episodes = []
    for number, take in enumerate(takes):
        columns = {"observation.state": from_numpy(take.state), "action": from_numpy(take.action)}
        rows = pa.table(columns | {TASK_COLUMN: repeated_text(take.task, len(take.state))})
        episodes.append(
            Episode(number, rows, {key: Window(Path(name, str(number)), 0) for key, name in cameras.items()})
        )

    def film(clip: Path, name: str) -> None:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        encode(takes[int(clip.name)].pictures(clip.parent.name), root / name, FPS, Encoding())

    write_dataset(root, LAYOUT, episodes, film, {})
    first, frames = takes[0], sum(episode.frames for episode in episodes)
    statistics = {"observation.state": describe(first.state, frames), "action": describe(first.action, frames)}
    for key, name in cameras.items():
        statistics[key] = Histogram.of([next(first.pictures(name))], LAYOUT.features[key], frames).describe()
    write_statistics(root, LAYOUT, statistics)
    if wall_clock:
        path = root / paths.DATA_V3.format(**paths.pointer_to(0))
        table = parquet.RowFile(path, path.name).read()
        measured = table["timestamp"].to_numpy() + random.uniform(0, 0.02, frames).astype(np.float32)
        parquet.write_table(path, table.set_column(table.column_names.index("timestamp"), "timestamp", [measured]))
