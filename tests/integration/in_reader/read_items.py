"""Runs in lerobot's environment: reads every item of each dataset, and prints what it saw as JSON."""

import json
import sys

import datasets
import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def stamp(picture):
    _, height, width = picture.shape
    centres = picture.numpy()[:, height // 8 :: height // 4, width // 16 :: width // 8][:, :4, :8].min(axis=0)
    return np.packbits(centres > 0.5, axis=1)[:, 0].tolist()


def plain(item, cameras):
    cells = {
        key: value.tolist() if torch.is_tensor(value) else value for key, value in item.items() if key not in cameras
    }
    return cells | {key: {"stamp": stamp(item[key]), "mean": float(item[key].float().mean())} for key in cameras}


def read(root):
    dataset = LeRobotDataset("local/test", root=root)
    return {
        "episodes": dataset.num_episodes,
        "card_rows": datasets.load_dataset(root, split="train").num_rows,
        "items": [plain(dataset[index], dataset.meta.camera_keys) for index in range(len(dataset))],
    }


print(json.dumps([read(root) for root in sys.argv[1:]], default=str))
