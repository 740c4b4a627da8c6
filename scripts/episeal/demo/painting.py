"""Example meshes and trajectories: boxes, each painted in zigzags on its top and two sides."""

import json
from pathlib import Path

import numpy as np
import trimesh

STANDOFF = 120  # millimetres from the surface
# The axis that a face looks along, the two that span it, and the tool's angles A, B and C.
FACES = [(2, 0, 1, (0, 90, 0)), (0, 1, 2, (0, 0, 0)), (1, 0, 2, (0, 0, 90))]


def write_painted_boxes(folder: Path, seed: int, count: int) -> None:
    random, names = np.random.default_rng(seed), []
    for number in range(count):
        size = random.integers(500, 1400, 3)
        names.append(name := f"{number}_box_{'_'.join(map(str, size))}")
        (folder / name).mkdir(parents=True)
        trimesh.creation.box(size).export(folder / name / f"{name}.obj")
        rows = []
        for stroke, (normal, along, across, angles) in enumerate(FACES):
            progress = np.linspace(0, 1, 400)
            positions = np.empty((len(progress), 3))
            positions[:, normal] = (size[normal] / 2 + STANDOFF) * (1 if normal == 2 else -1)
            positions[:, along] = size[along] / 2 * np.clip(1.2 * np.cos(5 * np.pi * progress), -1, 1)
            positions[:, across] = size[across] * (progress - 0.5)
            rows += [(*position, *angles, stroke) for position in positions]
        np.savetxt(folder / name / "trajectory.txt", rows, "%.3f", ";", header="X;Y;Z;A;B;C;strokeId", comments="")
    (folder / "train_split.json").write_text(json.dumps(names), encoding="utf-8")
