import hashlib
import os
import re
import subprocess
from collections import defaultdict

import numpy as np

from episeal.exports import rlds
from episeal.formats import open_recording
from episeal.formats.reading import Reading
from episeal.model.columns import to_numpy
from episeal.model.findings import Findings
from episeal.recipe.source import Source
from episeal.video.images import read_picture
from project import faults

ENCODINGS, BRIDGE = "rlds/tfds-encodings/encodings/1.0.0", "rlds/octo-bridge/bridge_dataset/1.0.0"
RAGGED = {"observation/cloud", "observation/mask", "observation/points"}


def digest(array):
    return hashlib.sha256(array.astype(np.float64 if array.dtype.kind == "f" else array.dtype).tobytes()).hexdigest()


def as_we_read(root):
    recording, splits = open_recording(Reading(root, Source(path=str(root), fps=5), Findings())), defaultdict(list)
    for episode in recording.episodes():
        keys = {"language_instruction": episode.rows["task_index"].to_pylist()}
        for name, feature in recording.layout.features.items():
            if feature.dtype == "video":
                values = np.stack(list(episode.videos[name].read()))
            elif feature.dtype == "image":
                values = np.stack([read_picture(cell["bytes"]) for cell in episode.rows[name].to_pylist()])
            else:
                values = to_numpy(episode.rows[name])
            keys[name[1:]] = digest(values)
        splits[episode.metadata["source_split"]].append(keys)
    return splits


def test_tfds_reads_the_export_and_the_samples_as_we_do(project, data, in_reader, monkeypatch):
    monkeypatch.setattr(rlds, "SHARD_BYTES", 10_000)
    project.build(
        sources=[{"path": str(data / ENCODINGS), "fps": 5}],
        derive={"action": "concat(action.world_vector, action.open_gripper)"},
        depth={"observation.images.depth16": "mm", "observation.depth32": "m"},
        splits={"train": 0.6, "val": 0.4},
        encoding={"codec": "h264"},
        description="Cubes, as {a test}.",
        exports="rlds",
    )
    export = project.export("rlds").root
    (commands,) = re.findall(r"```sh\n(.*?)```", (export / "README.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-ec", commands], cwd=export, env=os.environ | {"HOME": str(project.root)}, check=True)
    folders = [project.root / "tensorflow_datasets/set/1.0.0", data / ENCODINGS, data / BRIDGE]

    read = in_reader("tfds", "read_tfds.py", *folders)

    for folder, theirs in zip(folders, read["datasets"], strict=True):
        carried = {
            split: [{key: value for key, value in episode.items() if key not in RAGGED} for episode in episodes]
            for split, episodes in theirs.items()
        }
        assert carried == as_we_read(folder)
    exported, source = ([one for split in found.values() for one in split] for found in read["datasets"][:2])
    assert set(read["datasets"][0]) == {"train", "val"}
    for key in ("observation/state", "observation/depth16", "observation/depth32", "language_instruction", "reward"):
        assert sorted(one[key] for one in exported) == sorted(one[key] for one in source)
    assert read["undecoded"]["action"] == read["undecoded"]["observation/state"] == "float32"
    assert (folders[0] / "dataset_statistics_0.json").exists()
    assert faults(export) == set()
