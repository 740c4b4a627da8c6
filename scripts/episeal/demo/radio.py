"""Example field records: the signal of a transmitter that flies over a few buildings."""

import io
import json
import tarfile
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from episeal.video.images import as_jpeg, thumbnail

STEPS, SIDE = 6, 96
HEIGHTS = np.array([10.0, 30.0, 50.0, 70.0])


def _field(random: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    roofs = np.zeros((SIDE, SIDE))
    for y, x in random.integers(4, SIDE - 16, (9, 2)):
        roofs[y : y + random.integers(5, 14), x : x + random.integers(5, 14)] = random.uniform(35, 80)
    flight = np.linspace(random.uniform(5, 25, 2), random.uniform(70, 90, 2), STEPS)
    grid = np.moveaxis(np.mgrid[:SIDE, :SIDE], 0, -1)
    field = np.empty((STEPS, len(HEIGHTS), SIDE, SIDE))
    for step, place in enumerate(flight):
        on_the_way = roofs[tuple(np.moveaxis(np.linspace(place, grid, 40).round().astype(int), -1, 0))]
        for level, height in enumerate(HEIGHTS):
            distance = np.hypot(5 * np.linalg.norm(grid - place, axis=-1), 85 - height)
            shadow = 2 * np.minimum((on_the_way > height).sum(axis=0), 10)
            field[step, level] = np.where(roofs > height, np.nan, -20 - 25 * np.log10(distance) - shadow)
    return field.round(2).astype(np.float32), flight


def write_radio_fields(folder: Path, seed: int) -> None:
    random, times = np.random.default_rng(seed), np.arange(STEPS) / 2
    for town, number in (("harbour", 0), ("harbour", 1), ("hills", 0)):
        field, flight = _field(random)
        with h5py.File(hdf5 := io.BytesIO(), "w") as file:
            file.update({"rss_dbm": field, "timestamps_s": times, "heights_m": HEIGHTS, "states/position": flight})
        members = {
            "field.h5": hdf5.getvalue(),
            "metadata.json": json.dumps({"town": town}).encode(),
            "visual/synchronization.json": json.dumps({"timestamps_s": times.tolist()}).encode(),
        }
        members |= {f"visual/topdown/{step}.jpg": as_jpeg(thumbnail(field[step, 0], SIDE)) for step in range(STEPS)}
        (folder / "v1" / town).mkdir(parents=True, exist_ok=True)
        with tarfile.open(folder / "v1" / town / f"{town}_{number:03d}.tar", "w") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
