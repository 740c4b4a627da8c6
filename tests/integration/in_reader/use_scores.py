"""`write ROOT...` scores datasets with lerobot's writer. `read NAME ROOT` loads the scores as its users do."""

import json
import sys

import numpy as np
from lerobot.datasets import LeRobotDataset, load_scores, merge_scores
from lerobot.rewards.sarm.rabc import RABCWeights
from lerobot.rewards.scoring import FrameSignals, SignalDescriptor, score_dataset


class Scorer:
    """Gives two frames in three the sum of their state."""

    name = "sarm"

    def __init__(self):
        self.provenance = {"model": {"id": "/home/alice/checkpoint"}}
        self.descriptors = {"sum": SignalDescriptor("The state's sum", greater_is_better=True, allow_nan=True)}

    def score_episode(self, dataset, episode_index):
        episode = dataset.meta.episodes[episode_index]
        sums = sums_of(dataset)[episode["dataset_from_index"] : episode["dataset_to_index"]]
        frames = np.flatnonzero(np.arange(len(sums)) % 3 != 1)
        return FrameSignals(frames, {"sum": np.where(frames == 5, np.float32("nan"), sums[frames])})


def sums_of(dataset):
    return dataset.hf_dataset.with_format("numpy")["observation.state"][:].sum(axis=1)


if sys.argv[1] == "write":
    for root in sys.argv[2:]:
        score_dataset(LeRobotDataset("alice/raw", root=root), Scorer(), episodes=[0, 1])
else:
    dataset = LeRobotDataset(sys.argv[2], root=sys.argv[3])
    merge_scores(dataset, ["sarm"], name="merged")
    scores = load_scores(dataset, "merged", download=False).with_format("numpy")[:]
    is_right = (scores["sum"] == sums_of(dataset)[scores["index"]]) | np.isnan(scores["sum"])
    weights = RABCWeights(dataset, "sarm", "sum", chunk_size=2)
    found = {"is_right": bool(is_right.all()), "rows": len(is_right), "weighted": len(weights.progress_lookup)}
    print(json.dumps(found | {"episodes": np.unique(scores["episode_index"]).tolist()}))
