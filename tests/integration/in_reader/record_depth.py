"""Runs in lerobot's environment: records depth cameras, language and odd features with lerobot's own writer."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

AXES = ["height", "width", "channels"]
FEATURES = {
    "depth_video": {"dtype": "video", "shape": (64, 64, 1), "names": AXES, "info": {"is_depth_map": True}},
    "depth_image": {"dtype": "image", "shape": (64, 64, 1), "names": AXES, "info": {"is_depth_map": True}},
    "poses": {"dtype": "float32", "shape": (2, 4, 4), "names": None},
    "note": {"dtype": "string", "shape": (1,), "names": None},
}

if __name__ == "__main__":
    dataset = LeRobotDataset.create("local/depth", fps=10, features=FEATURES, root=sys.argv[1])
    random = np.random.default_rng(0)
    for episode in range(3):
        for frame in range(7):
            millimetres = np.full((64, 64, 1), 500 + 1000 * episode + 50 * frame, np.uint16)
            poses = random.random((2, 4, 4), np.float32)
            frame = {"depth_video": millimetres, "depth_image": millimetres, "poses": poses, "note": f"é{frame}"}
            dataset.add_frame(frame | {"task": "measure the table"})
        dataset.save_episode()
    dataset.finalize()
