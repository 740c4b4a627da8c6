"""Reads a look's first and last row a second time, for the proof, with NumPy's own loader."""

from pathlib import Path

import numpy as np

from episeal.formats.sim.episode_files import TRAJECTORY, Render
from episeal.model.episode import Reread
from episeal.storage import files


def reread(root: Path, first_view: str, cameras: list[str], arrays: list[str], look: int) -> Reread:
    rows, videos = Render.model_validate(files.read_json(root, first_view)).frame_indices, {}
    for camera in cameras:
        view = f"{camera}_draw{look}" if look else camera
        name = files.read_json(root, f"imgs/render_{view}.json").get("video") or f"{view}.mp4"
        videos[f"/imgs/{camera}"] = f"imgs/{name}", 0
    with np.load(root / TRAJECTORY) as trajectory:
        ends = {f"/{name}": trajectory[name][[rows[0], rows[-1]]] for name in arrays}
    return Reread(len(rows), ends, videos=videos, pictures={})
