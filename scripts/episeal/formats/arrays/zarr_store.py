"""A Zarr store of format 2 or 3, as a folder or a zip file, as a tree."""

import posixpath
import zipfile
from collections import Counter
from pathlib import Path

import numcodecs.registry
import zarr
from zarr.abc.store import Store
from zarr.storage import LocalStore, ZipStore

from episeal.formats.arrays.tree import Array, Tree
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.storage import files
from episeal.storage.failures import reading

METADATA = {".zgroup", ".zarray", ".zattrs", ".zmetadata", "zarr.json"}

# A store names its own codecs, and this one would run code from it.
numcodecs.registry.codec_registry.pop("pickle", None)


def _keys(path: Path) -> tuple[Store, list[str]]:
    if path.is_dir():
        return LocalStore(path, read_only=True), list(files.list_files(path).files)
    files.require_content(path, path.name)
    with zipfile.ZipFile(path) as archive:
        keys = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    return ZipStore(path, mode="r"), keys


def open_zarr(path: Path, findings: Findings) -> Tree:
    file = path.name if path.is_file() else None
    with reading("the Zarr store", file):
        store, keys = _keys(path)
        nodes = sorted({posixpath.dirname(key) for key in keys if posixpath.basename(key) in METADATA})
        if not nodes:
            remedy = "Unpack it: only Zarr is read from a zip file." if file else None
            raise BadInputError(Code.SOURCE_FORMAT, "it holds no Zarr store", remedy=remedy)
        # Zipping a store's folder puts everything one level down.
        top = min(nodes, key=len)
        root = zarr.open_group(store, path=top, mode="r", use_consolidated=False)
    members = {}
    for node in nodes:
        if node != top:
            name = node.removeprefix(f"{top}/")
            with reading(f"`{name}`", file):
                members[name] = root[name]
    arrays = {name: member for name, member in members.items() if isinstance(member, zarr.Array)}
    _report_gaps(arrays, [key.removeprefix(f"{top}/") for key in keys], file, findings)
    return Tree(
        file,
        list(arrays),
        [name for name in members if name not in arrays],
        lambda name: Array(name, arrays[name], file, whole_chunks=True),
        lambda group: dict((members[group] if group else root).attrs),
    )


def _report_gaps(arrays: dict[str, zarr.Array], keys: list[str], file: str | None, findings: Findings) -> None:  # type: ignore[type-arg]
    stored: Counter[str] = Counter()
    for key in set(keys):
        owner, last = posixpath.split(key)
        while owner and owner not in arrays:
            owner = posixpath.dirname(owner)
        stored[owner] += last not in METADATA
    for name, array in arrays.items():
        expected = 1
        for length, chunk in zip(array.shape, array.shards or array.chunks, strict=True):
            expected *= -(-length // max(chunk, 1))
        if stored[name] < expected:
            findings.add(Code.SOURCE_GAPS, f"`{name}` has {stored[name]:,} of its {expected:,} chunks", file=file)
