"""A passing failure of the machine fails the job, in every reader. It never rejects an episode for good."""

import errno
import json
import tarfile
import zipfile
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import trimesh
import zarr
from PIL import Image

import damage
import edits
from episeal.model.findings import UserError
from episeal.video import decode
from field_files import FIELD, write_field
from raw_files import write_buffer
from recordings import write_recording


def archives():
    write_field("raw/a.tar")
    return {"kind": "fields", "sources": ["raw/*"], "field": FIELD}


READS = {
    "parquet": (edits.images, pq.ParquetFile, "read_row_group"),
    "pictures": (edits.images, Image, "open"),
    "mp4": (edits.campaign, av, "open"),
    "decoder": (edits.campaign, decode, "open_decoder"),
    "npz": (edits.campaign, np.lib.format, "read_array"),
    "zip directory": (edits.campaign, zipfile, "_EndRecData"),
    "hdf5": (edits.arrays, h5py.Dataset, "__getitem__"),
    "zarr": (edits.buffers, zarr.Array, "__getitem__"),
    "mesh": (edits.meshes, trimesh, "load_mesh"),
    "tar": (archives, tarfile.TarInfo, "frombuf"),
}
FAILURES = {
    "memory": MemoryError,
    "io": lambda: OSError(errno.EIO, "Input/output error"),
    "timeout": lambda: OSError(errno.ETIMEDOUT, "Connection timed out"),
}
CASES = [(read, failure) for read in READS.values() for failure in FAILURES.values()]
NAMES = [f"{read}-{failure}" for read in READS for failure in FAILURES]
CASES += [
    (READS["mp4"], lambda: av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory")),
    (READS["decoder"], lambda: av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory")),
    (READS["hdf5"], lambda: OSError("Can't synchronously read data (memory allocation failed for chunk)")),
    (READS["hdf5"], lambda: KeyError("Unable to open object (file read failed: errno = 116, error message = 'Stale')")),
]


@pytest.mark.integration
@pytest.mark.parametrize(("read", "failure"), CASES, ids=[*NAMES, "ffmpeg", "ffmpeg decoder", "hdf5 memory", "hdf5 io"])
def test_one_failure_stops_the_job_and_the_next_run_has_everything(project, monkeypatch, read, failure):
    scene, owner, name = read
    project.dataset |= scene() | {"on_error": "skip"}

    def fail_once(*_, **__):
        monkeypatch.setattr(owner, name, original)
        raise failure()

    original = vars(owner)[name]
    monkeypatch.setattr(owner, name, fail_once)
    with pytest.raises((MemoryError, OSError)):
        project.build()
    assert "run the same command again" in project.said
    assert project.build().codes("fault") == set()


def test_a_header_that_asks_for_too_much_is_the_files_fault(project):
    project.dataset |= edits.campaign()
    with (
        zipfile.ZipFile("raw/sim/data/a/ep_0000/traj.npz", "w") as archive,
        archive.open("robot/joint_pos.npy", "w") as file,
    ):
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)})
    assert project.build(on_error="skip").codes("fault") == {"file.unreadable"}


@pytest.mark.parametrize("depth", [175, 197])
def test_deep_metadata_ships_or_is_refused_and_never_crashes(project, depth):
    nested = json.loads("[" * depth + "]" * depth)
    damage.set_info(write_recording("raw/a", cameras=()), note=nested)
    if depth > 180:
        with pytest.raises(UserError, match="nested more than 180 levels"):
            project.build()
    else:
        assert project.build(exports=["tsfile", "lerobot-v2.1"]).info["total_episodes"] == 4
    zarr.open_group(write_buffer(Path("other/a.zarr"), pictures=None)).attrs["note"] = nested
    assert project.build(sources=[{"path": "other/*", "fps": 10, "task": "push"}]).info["total_episodes"] == 2
