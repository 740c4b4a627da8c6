"""Runs with lerobot 0.3.3: opens a dataset by its name as openpi does, runs a card's lines, and prints every chunk."""

import json
import sys

import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

name, horizon, lines = sys.argv[1:]
times = [step / LeRobotDatasetMetadata(name).fps for step in range(int(horizon))]
scope = {"torch": torch, "dataset": LeRobotDataset(name, delta_timestamps={"action": times}, video_backend="pyav")}
exec(lines, scope)
items = [scope["dataset"][index] for index in range(len(scope["dataset"]))]
print(json.dumps({key: [item[key].tolist() for item in items] for key in ("observation.state", "action")}))
