"""Runs with GR00T N1: runs a card's lines, which make `dataset`, and reads the first and last step of each episode."""

import json
import sys

scope = {}
exec(sys.argv[1], scope)
dataset = scope["dataset"]
ends = [
    (int(number), step)
    for number, length in zip(dataset.trajectory_ids, dataset.trajectory_lengths, strict=True)
    for step in (0, int(length) - 1)
]
items = [
    {"episode": number, "step": step}
    | {
        key: value.mean(axis=(0, 1, 2)) if key.startswith("video.") else value
        for key, value in dataset[dataset.all_steps.index((number, step))].items()
    }
    for number, step in ends
]
read = {"steps": len(dataset), "items": items, "decoder": dataset.video_backend}
read["statistics"] = dataset.metadata.statistics.model_dump(mode="json")
print(json.dumps(read, default=lambda array: array.tolist()))
