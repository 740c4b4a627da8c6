"""Runs in lerobot's environment: the same jobs, done with lerobot's own tools."""

import sys
from pathlib import Path

from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.dataset_tools import recompute_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def merge(sources, output, *options):
    roots = sorted(Path(sources).glob("day*"))
    concatenate = "no-concatenation" not in options
    aggregate_datasets(
        [f"local/{root.name}" for root in roots],
        "local/merged",
        roots=roots,
        aggr_root=Path(output),
        concatenate_videos=concatenate,
        concatenate_data=concatenate,
    )
    if "checked" in options:
        dataset = LeRobotDataset("local/merged", root=output)
        recompute_stats(dataset)
        episodes = dataset.meta.episodes
        for first, end in zip(episodes["dataset_from_index"], episodes["dataset_to_index"], strict=True):
            assert dataset[first]["index"] == first
            assert dataset[end - 1]["index"] == end - 1


if __name__ == "__main__":
    {"merge": merge}[sys.argv[1]](*sys.argv[2:])
