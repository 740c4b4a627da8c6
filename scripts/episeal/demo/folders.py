"""Example episodes as a lab's own recorder writes them: a folder each, with tables, images and a video."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from episeal.demo.scene import FPS, JOINTS, perform
from episeal.recipe.encoding import Encoding
from episeal.video.encode import encode

FIRST_STAMP_MS = 1_738_324_800_000


def write_folders(folder: Path, seed: int, episodes: int) -> None:
    random = np.random.default_rng(seed)
    for number in range(episodes):
        take, own = perform(random, "blue"), folder / f"take_{number}"
        (own / "side").mkdir(parents=True)
        stamps = FIRST_STAMP_MS + 60_000 * number + np.arange(len(take.state)) * 1000 // FPS
        for name, values in {"state": take.state, "action": take.action}.items():
            rows = np.column_stack([stamps, values])
            np.savetxt(own / f"{name}.csv", rows, "%d,%.6f,%.6f,%.6f", header=",".join(["stamp", *JOINTS]), comments="")
        for frame, picture in enumerate(take.pictures("side")):
            Image.fromarray(picture).save(own / f"side/{frame:04}.jpg", quality=90)
        encode(take.pictures("wrist"), own / "wrist.mp4", FPS, Encoding())
        (own / "notes.json").write_text(json.dumps({"task": take.task, "success": True}), encoding="utf-8")
