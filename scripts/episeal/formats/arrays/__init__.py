"""Episodes in HDF5 files and Zarr stores. Both are trees of arrays, so one reader serves both."""

from pathlib import Path

from episeal.recipe.descriptors import Format
from episeal.recipe.reading import ArraySettings

SUCCESS = "success"  # the attribute of a demo that becomes a label
BUFFER_WITH_VIDEOS = "replay_buffer.zarr"


def is_hdf5(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".hdf5", ".h5", ".hdf")


def is_zarr(path: Path) -> bool:
    markers = (".zgroup", "zarr.json", BUFFER_WITH_VIDEOS)
    return path.suffix.lower() == ".zip" if path.is_file() else any((path / name).exists() for name in markers)


HDF5 = Format(
    description="an HDF5 file",
    read="episeal.formats.arrays.reader:open_recording",
    settings=ArraySettings,
    suffixes=(".hdf5", ".h5"),
    recognises=is_hdf5,
    libraries=("h5py", "hdf5plugin"),
)
ZARR = Format(
    description="a Zarr store",
    read="episeal.formats.arrays.reader:open_recording",
    settings=ArraySettings,
    suffixes=(".zarr.zip", ".zarr"),
    recognises=is_zarr,
    libraries=("imagecodecs", "numcodecs", "zarr"),
)
