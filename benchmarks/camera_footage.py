"""Real clips with their robot's state, from the folder of public recordings that docs/cameras.md lists."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from episeal.formats.rlds.example import Example
from episeal.formats.rlds.folder import read_shards
from episeal.formats.rlds.records import Records
from episeal.statistics.angles import unwrapped
from episeal.statistics.motion import Track
from episeal.video.decode import pictures_at
from episeal.video.images import read_picture
from episeal.video.packets import Packets

LEROBOT = ("cr5-lab", "cr5-banana", "cr5-flash-drive", "gr1-v20", "robomind-ur-v30", "bridge-v30")
STATES = ("observation.state", "observation.states.joint_position")
TUNING = ("cr5-lab", "cr5-banana", "gr1-v20 0-1", "droid train")


class Clip(NamedTuple):
    record: str
    episode: int
    camera: str
    fps: float
    video: Path
    state: np.ndarray

    @property
    def name(self):
        return f"{self.record} {self.episode} {self.camera}"

    @property
    def is_for_tuning(self):
        return self.record in TUNING

    @property
    def is_on_wrist(self):
        return self.record.startswith("cr5") or self.camera == "2"

    def pictures(self):
        return list(pictures_at(Packets.scan(self.video, self.name), range(len(self.state))))


def track_of(state):
    return Track(state, unwrapped(state))


def _lerobot(root):
    """These sets have one episode in each file."""
    fps = json.loads((root / "meta/info.json").read_text())["fps"]
    files = zip(sorted(root.glob("data/*/*.parquet")), sorted(root.glob("videos/*/*/*.mp4")), strict=True)
    for episode, (data, video) in enumerate(files):
        rows = pq.read_table(data)
        state = np.array(rows[next(name for name in STATES if name in rows.column_names)].to_pylist())
        halves = (" 0-1" if episode < 2 else " 2-4") if root.name == "gr1-v20" else ""
        yield Clip(root.name + halves, episode, "0", fps, video, state)


def _droid(root):
    for annotation in sorted(root.glob("annotation/*/*.json")):
        split = annotation.parent.name
        joints = np.array(json.loads(annotation.read_text())["observation.state.joint_position"])[::3]
        for video in sorted(root.glob(f"videos/{split}/{annotation.stem}/*.mp4")):
            state = joints[: Packets.scan(video, video.name).frames]
            yield Clip(f"droid {split}", int(annotation.stem), video.stem, 5, video, state)


def bridge_episodes(data):
    """Each episode's pictures by camera. They are too few for anything but swaps: ten, of 64 by 64 pixels."""
    root = data / "rlds/octo-bridge/bridge_dataset/1.0.0"
    shard = next(shard for shard in read_shards(root) if "train" in shard.file)
    records = Records(root, shard)
    for position in range(len(shard.episodes)):
        example = Example(records.read(position))
        images = {camera: example.strings(f"steps/observation/image_{camera}") for camera in "012"}
        yield {camera: [read_picture(image) for image in images[camera]] for camera in images}


def clips_in(data):
    return [
        *(clip for name in LEROBOT for clip in _lerobot(data / "real" / name)),
        *_droid(data / "folders/droid-subset"),
    ]
