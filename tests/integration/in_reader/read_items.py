"""Runs in lerobot's environment: reads every item of each dataset, and prints what it saw as JSON."""

import json
import sys
from pathlib import Path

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
    listed = Path(root, "meta/splits/val.json")
    val = json.loads(listed.read_text()) if listed.exists() else None
    return {
        "episodes": dataset.num_episodes,
        "val_episodes": val
        and sorted({int(item["episode_index"]) for item in LeRobotDataset("local/test", root=root, episodes=val)}),
        "card_rows": datasets.load_dataset(root, split="train").num_rows,
        "items": [plain(dataset[index], dataset.meta.camera_keys) for index in range(len(dataset))],
    }


if __name__ == "__main__":
    print(json.dumps([read(root) for root in sys.argv[1:]], default=str))
