"""Runs in lerobot's environment: downloads a dataset from the Hub at HF_ENDPOINT, and reads every item."""

import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset
from read_items import stamp

repo_id, camera, root = sys.argv[1:]
dataset = LeRobotDataset(repo_id, root=root)
items = [dataset[index] for index in range(len(dataset))]
read = {
    "episodes": dataset.num_episodes,
    "stamps": [stamp(item[camera]) for item in items],
    "states": [item["observation.state"][:3].int().tolist() for item in items],
}
print(json.dumps(read))
