"""Opens a path with the library that it needs, and imports no other."""

from pathlib import Path

from episeal.formats.arrays import BUFFER_WITH_VIDEOS, is_hdf5
from episeal.formats.arrays.tree import Tree


def store_in(path: Path) -> Path:
    """A folder may hold a replay buffer, beside its videos."""
    return path / BUFFER_WITH_VIDEOS if (path / BUFFER_WITH_VIDEOS).is_dir() else path


def open_tree(path: Path, name: str | None = None) -> Tree:
    if is_hdf5(path):
        from episeal.formats.arrays.hdf5 import open_hdf5

        return open_hdf5(path, name or path.name)
    from episeal.formats.arrays.zarr_store import open_zarr

    return open_zarr(path)
