"""Runs with lerobot 0.3.3 and datasets 3.6: reads every item of each dataset."""

import json
import sys

import datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from read_items import plain


def read(root):
    dataset = LeRobotDataset("local/test", root=root, video_backend="pyav")
    items = [plain(dataset[index], dataset.meta.camera_keys) for index in range(len(dataset))]
    return {"datasets": datasets.__version__, "statistics": sorted(dataset.meta.stats), "items": items}


print(json.dumps([read(root) for root in sys.argv[1:]], default=str))
