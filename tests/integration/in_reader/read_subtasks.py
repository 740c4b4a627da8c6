"""Runs in lerobot's environment: prints the subtask that lerobot's own resolver finds for each row, by episode."""

import json
import sys
from collections import defaultdict

from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset

rows = LeRobotDataset("local/test", root=sys.argv[1]).hf_dataset
episodes = defaultdict(list)
for row in rows:
    entry = active_at(float(row["timestamp"]), persistent=row["language_persistent"], style="subtask")
    episodes[int(row["episode_index"])].append(entry and entry["content"])
print(json.dumps(list(episodes.values())))
