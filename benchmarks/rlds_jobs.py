"""RLDS in, beside forge. EPISEAL_FORGE names forge's command; without it, only episeal is timed."""

import io
import json
import os

import numpy as np
from PIL import Image

import inputs
from episeal.formats.rlds import folder
from episeal.formats.rlds.example import serialise
from episeal.formats.rlds.features import Leaf, tree_of
from episeal.formats.rlds.records import write_record
from episeal.storage import files
from measure import median
from project import Row, project

SOURCE = "raw/arm/1.0.0"
# Episodes as short, and images as large, as BridgeData's. forge reads only `train`, so there is no other split.
SHARDS, EPISODES_OF_A_SHARD, STEPS, SIDE = 4, 8, 38, 256
CAMERAS = [Leaf(f"steps/observation/image_{number}", "image", "uint8", (SIDE, SIDE, 3), "jpeg") for number in (0, 1)]
VECTORS = [Leaf(f"steps/{name}", "tensor", "float32", (7,)) for name in ("action", "observation/state")]
FLAGS = [Leaf(f"steps/is_{name}", "tensor", "bool") for name in ("first", "last", "terminal")]
TASK = Leaf("steps/language_instruction", "text")


def _jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def _episode(number):
    random, steps = np.random.default_rng(number), np.arange(STEPS)
    lists = {leaf.key: random.normal(size=(STEPS, 7)).cumsum(axis=0) for leaf in VECTORS}
    lists |= {leaf.key: steps == step for leaf, step in zip(FLAGS, (0, STEPS - 1, STEPS - 1), strict=True)}
    for camera, leaf in enumerate(CAMERAS):
        lists[leaf.key] = list(map(_jpeg, inputs.footage(SIDE, SIDE, STEPS, seed=len(CAMERAS) * number + camera)))
    return serialise(lists | {TASK.key: [f"sort the parts of tray {number % 5}".encode()] * STEPS})


def write_dataset(root):
    files.write_json(root / folder.FEATURES, tree_of([*CAMERAS, *VECTORS, *FLAGS, TASK]))
    for shard in range(SHARDS):
        with (root / folder.shard_name(folder.TEMPLATE, "arm", "train", shard, SHARDS)).open("wb") as file:
            for position in range(EPISODES_OF_A_SHARD):
                write_record(file, _episode(shard * EPISODES_OF_A_SHARD + position))
    split = {"name": "train", "filepathTemplate": folder.TEMPLATE, "shardLengths": [str(EPISODES_OF_A_SHARD)] * SHARDS}
    files.write_json(
        root / folder.INFO, {"name": "arm", "version": "1.0.0", "fileFormat": "tfrecord", "splits": [split]}
    )


def rlds(_peers):
    frames = SHARDS * EPISODES_OF_A_SHARD * STEPS
    work = f"Convert {frames * len(CAMERAS):,} images from RLDS"
    with project(sources=[{"path": SOURCE, "fps": 5}]) as lab:
        write_dataset(lab.folder / SOURCE)
        ours = lab.typical_build()
        lab.assert_sound(frame=frames)
        if not (forge := os.environ.get("EPISEAL_FORGE")):
            yield Row(work, ours.seconds, peak_mb=ours.job_mb)
            return

        def convert():
            lab.remove("theirs")
            return lab.timed(forge, "convert", SOURCE, "theirs", "--format", "lerobot-v3", "--fps", 5)

        theirs = median(convert)
        assert json.loads((lab.folder / "theirs/meta/info.json").read_text())["total_frames"] == frames
        yield Row(work, ours.seconds, "forge's defaults", theirs.seconds, 0.5, ours.job_mb)
