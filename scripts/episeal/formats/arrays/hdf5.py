"""Opens an HDF5 file as a tree, without ever reading another file."""

import importlib
import operator
import posixpath
import sys
from pathlib import Path
from typing import Any

import h5py

from episeal.formats.arrays.tree import Array, StoredChunks, Tree, Unreadable
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.project import MissingExtraError
from episeal.storage import files
from episeal.storage.failures import reading
from episeal.storage.signatures import refuse_other_format


def open_hdf5(path: Path, name: str) -> Tree:
    """Opens the file. Anything stored outside it is listed as an unreadable array."""
    files.require_content(path, name)
    if not h5py.is_hdf5(path):
        refuse_other_format(path, name, "an HDF5 file")
    arrays, groups, faults = [], [], {}
    with reading("the HDF5 file", name):
        # A lock would fail on a read-only disk.
        file = h5py.File(path, "r", locking=False)
        names: list[bytes] = []
        file.id.links.visit(names.append)
        links = {inner.decode(): file.get(inner, getlink=True) for inner in names}
        has_external = any(isinstance(link, h5py.ExternalLink) for link in links.values())
        for inner, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                faults[inner] = BadInputError(
                    Code.SOURCE_OUTSIDE, f"`{inner}` is an external link to {link.filename}", name
                )
            elif has_external and isinstance(link, h5py.SoftLink) and not _is_stored(inner, link.path, links):
                faults[inner] = BadInputError(
                    Code.SOURCE_OUTSIDE, f"`{inner}` is a link that may lead to another file", name
                )
            elif (node := file.get(inner)) is None:
                faults[inner] = BadInputError(Code.FILE_UNREADABLE, f"`{inner}` cannot be opened", name)
            elif isinstance(node, h5py.Dataset):
                arrays.append(inner)
                _load_filters(node, path)
            elif isinstance(node, h5py.Group):
                groups.append(inner)

    def handle_of(inner: str) -> Any:
        if inner in faults:
            return Unreadable(faults[inner])
        fault = _fault_of(inner, dataset := file[inner], name, links if has_external else None)
        return Unreadable(fault, dataset.shape, dataset.dtype) if fault else dataset

    return Tree(
        name,
        sorted([*arrays, *faults]),
        sorted(groups),
        lambda inner: Array(inner, handle_of(inner), name, whole_chunks=False, list_chunks=_stored_chunks),
        lambda group: dict(file[group or "/"].attrs),
    )


def _stored_chunks(dataset: h5py.Dataset) -> StoredChunks | None:
    """HDF5 stores a chunk, or a dataset without chunks, only once something is written to it."""
    if dataset.is_virtual or dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED:
        return None
    offsets: list[tuple[int, ...]] = []
    if shape := dataset.chunks:
        dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.chunk_offset))
    return StoredChunks(shape or dataset.shape, [tuple(map(operator.floordiv, offset, shape)) for offset in offsets])


def _absent_filter(dataset: h5py.Dataset) -> str | None:
    settings = dataset.id.get_create_plist()
    for number, _, _, label in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            return f"{number} {label.decode(errors='replace')[:60]}".strip()
    return None


def _load_filters(dataset: h5py.Dataset, path: Path) -> None:
    """Registers Blosc, Zstandard, LZ4 and other filters. Dropped arrays need them too, for an episode's fingerprint."""
    if not sys.modules.get("hdf5plugin") and (codec := _absent_filter(dataset)):
        try:
            importlib.import_module("hdf5plugin")
        except ImportError as error:
            raise MissingExtraError(f"{path} has the HDF5 filter {codec}, which", "hdf5plugin") from error


def _is_stored(inner: str, target: str, links: dict[str, Any]) -> bool:
    """Returns whether a path that `inner` refers to is in this file, without following any link."""
    return isinstance(links.get(posixpath.join(posixpath.dirname(inner), target).lstrip("/")), h5py.HardLink)


def _fault_of(inner: str, dataset: h5py.Dataset, name: str, links: dict[str, Any] | None) -> BadInputError | None:
    """Returns why a dataset cannot be read, or None. `links` is given if some links lead to other files."""
    if dataset.external:
        message = f"`{inner}` is stored in the external file {dataset.external[0][0]}"
        return BadInputError(Code.SOURCE_OUTSIDE, message, name)
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if source.file_name != "." or (links and not _is_stored("", source.dset_name, links)):
            over = source.dset_name if source.file_name == "." else source.file_name
            return BadInputError(Code.SOURCE_OUTSIDE, f"`{inner}` is a virtual dataset over {over}", name)
        if source.dset_name not in dataset.file:  # it would read as fill values
            return BadInputError(Code.FILE_UNREADABLE, f"`{inner}` is a virtual dataset over nothing", name)
    if codec := _absent_filter(dataset):
        return BadInputError(Code.FILE_CODEC, f"`{inner}` needs the HDF5 filter {codec}, which episeal lacks", name)
    return None
