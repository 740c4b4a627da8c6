"""Opens a path with the library that it needs, and imports no other."""

from pathlib import Path

from episeal.formats.arrays import is_hdf5
from episeal.formats.arrays.tree import Tree


def open_tree(path: Path, name: str | None = None) -> Tree:
    if is_hdf5(path):
        from episeal.formats.arrays.hdf5 import open_hdf5

        return open_hdf5(path, name or path.name)
    from episeal.formats.arrays.zarr_store import open_zarr

    return open_zarr(path)
