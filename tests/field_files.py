"""Writes source records of fields."""

import json
import shutil
import tarfile
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

from recordings import png, stamped

FIELD = {"dataset": "rss_dbm", "unit": "dBm", "step": 0.01, "offset": 32768}
SHAPE = (4, 3, 10, 12)
TIMES = [0.0, 0.1, 0.2, 0.30000000000000004]
STATES = {
    "states/position": np.array([[0.1, -0.0, np.nan]] * 4, ">f4"),
    "links/pairs": np.array([(1, 2.5)], [("a", "u2"), ("b", "f8")]),
    "mask": np.eye(3, dtype=bool),
    "file": np.int64(2**62 + 1),
}


def field_values(seed=0, shape=SHAPE):
    random = np.random.default_rng(seed)
    values = (random.integers(-14000, -2000, shape) / 100).astype(np.float32)
    values[random.random(shape) < 0.1] = np.nan
    return values


def write_field(path, values=None, metadata=None, synchronisation=None, change=id, chunks=True):
    """A folder, or a tar archive of one if the path ends in .tar. `change` may alter the folder first."""
    path, values = Path(path), field_values() if values is None else values
    folder = path.with_suffix("") if path.suffix == ".tar" else path
    folder.mkdir(parents=True)
    with h5py.File(folder / "episode.h5", "w") as file:
        file.create_dataset("radio/rss_dbm", data=values, chunks=chunks, compression=hdf5plugin.Zstd())
        file.update(STATES | {"timestamps_s": TIMES, "heights_m": [5.0, 10.0, 20.0], "materials": ["glass", "béton"]})
        file.attrs.update({"carrier_hz": np.float32(3.5e9), "site": "roof"})
        file["mask"].attrs["gain"] = [0.1, np.nan]
    for view in ("bs", "topdown"):
        (folder / "visual" / view).mkdir(parents=True)
        for step in range(len(TIMES)):
            (folder / f"visual/{view}/{step:03d}.png").write_bytes(png(stamped(1, 2, step, 0)))
    (folder / "visual/synchronization.json").write_text(json.dumps(synchronisation or {"timestamps_s": TIMES}))
    (folder / "metadata.json").write_text(json.dumps(metadata or {"scene_id": "a_000"}))
    (folder / "config.json").write_text("{}")
    change(folder)
    if folder != path:
        with tarfile.open(path, "w") as archive:
            archive.add(folder, folder.name)
        shutil.rmtree(folder)
    return path
