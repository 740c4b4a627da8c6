"""Runs in lerobot's environment: parses the options of `lerobot-train`, and computes their relative statistics."""

import json
import sys

import draccus
import lerobot.policies  # noqa: F401  # registers the types of policy
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets.compute_stats import compute_relative_action_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset

config = draccus.parse(TrainPipelineConfig, args=sys.argv[1:])
policy = config.policy
assert policy.use_relative_actions
dataset = LeRobotDataset(config.dataset.repo_id, root=config.dataset.root, episodes=config.dataset.episodes)
computed = compute_relative_action_stats(
    dataset.hf_dataset, dataset.features, policy.chunk_size, policy.relative_exclude_joints
)
print(json.dumps({"computed": computed, "loaded": dataset.meta.stats["action"]}, default=lambda array: array.tolist()))
