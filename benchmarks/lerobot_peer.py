"""Runs in lerobot's environment: the same jobs, done with lerobot's own tools."""

import sys
from pathlib import Path

import h5py
import numpy as np
from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.dataset_tools import recompute_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def merge(output, sources):
    """Then reads each episode's first, middle and last item, as episeal decodes those."""
    roots = sorted(Path(sources).glob("day*"))
    aggregate_datasets(
        [f"local/{root.name}" for root in roots],
        "local/merged",
        roots=roots,
        aggr_root=Path(output),
        concatenate_videos=True,
        concatenate_data=True,
    )
    dataset = LeRobotDataset("local/merged", root=output)
    recompute_stats(dataset)
    episodes = dataset.meta.episodes
    for first, end in zip(episodes["dataset_from_index"], episodes["dataset_to_index"], strict=True):
        for index in (first, (first + end) // 2, end - 1):
            assert dataset[index]["index"] == index


def convert(output, sources):
    demos = [h5py.File(path)["data/demo_0"] for path in sorted(Path(sources).glob("*.hdf5"))]
    axes = ["height", "width", "channels"]
    features = {"action": {"dtype": "float32", "shape": demos[0]["actions"].shape[1:], "names": None}} | {
        f"observation.images.{name}": {"dtype": "video", "shape": clip.shape[1:], "names": axes}
        for name, clip in demos[0]["obs"].items()
    }
    # Streaming would otherwise drop the frames that come faster than it encodes.
    streaming = {"streaming_encoding": True, "encoder_drop_on_full": False}
    dataset = LeRobotDataset.create("local/converted", fps=30, features=features, root=output, **streaming)
    for demo in demos:
        for row, action in enumerate(np.asarray(demo["actions"], np.float32)):
            pictures = {f"observation.images.{name}": clip[row] for name, clip in demo["obs"].items()}
            dataset.add_frame(pictures | {"action": action, "task": "sort the parts"})
        dataset.save_episode()
    dataset.finalize()


def confirm(output, frames):
    dataset = LeRobotDataset("local/confirmed", root=output)
    assert len(dataset) == int(frames)
    assert dataset[len(dataset) - 1]["index"] == len(dataset) - 1


if __name__ == "__main__":
    {job.__name__: job for job in (merge, convert, confirm)}[sys.argv[1]](*sys.argv[2:])
