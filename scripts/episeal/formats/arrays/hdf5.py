"""An HDF5 file as a tree, which reads nothing but that file."""

from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401 (importing it registers Blosc, Zstandard, LZ4 and other filters)

from episeal.formats.arrays.tree import Array, Tree
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage import files
from episeal.storage.failures import reading


def open_hdf5(path: Path, name: str) -> Tree:
    files.require_content(path, name)
    arrays, groups = [], []
    with reading("the HDF5 file", name):
        # A lock would fail on a read-only disk.
        file = h5py.File(path, "r", locking=False)
        names: list[bytes] = []
        file.id.links.visit(names.append)
        links = {inner.decode(): file.get(inner, getlink=True) for inner in names}
        # All of them are refused before any link is followed, as a soft link can lead to one.
        for inner, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                raise BadInputError(Code.SOURCE_OUTSIDE, f"`{inner}` is an external link to {link.filename}", name)
        for inner in links:
            node = file[inner]
            if isinstance(node, h5py.Dataset):
                _refuse_outside(inner, node, file, name)
                arrays.append(inner)
            elif isinstance(node, h5py.Group):
                groups.append(inner)
    return Tree(
        name,
        sorted(arrays),
        sorted(groups),
        lambda inner: Array(inner, file[inner], name, whole_chunks=False),
        lambda group: dict(file[group or "/"].attrs),
    )


def _refuse_outside(inner: str, dataset: h5py.Dataset, file: h5py.File, name: str) -> None:
    if dataset.external:
        raise BadInputError(
            Code.SOURCE_OUTSIDE, f"`{inner}` is stored in the external file {dataset.external[0][0]}", name
        )
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if source.file_name != ".":
            raise BadInputError(Code.SOURCE_OUTSIDE, f"`{inner}` is a virtual dataset over {source.file_name}", name)
        if source.dset_name not in file:  # it would read as fill values
            raise BadInputError(Code.FILE_UNREADABLE, f"`{inner}` is a virtual dataset over nothing", name)
