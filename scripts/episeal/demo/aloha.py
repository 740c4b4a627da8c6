"""Example episodes as ALOHA HDF5 files, one file each."""

from pathlib import Path

import h5py
import numpy as np

from episeal.demo.scene import CAMERAS, perform


def write_aloha(folder: Path, seed: int, episodes: int) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    for number in range(episodes):
        take = perform(random, "red")
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["action"], file["observations/qpos"] = take.action, take.state
            for camera, size in CAMERAS.items():
                pictures = np.stack(list(take.pictures(camera)))
                file.create_dataset(
                    f"observations/images/{camera}", data=pictures, chunks=(1, *size, 3), compression="lzf"
                )
