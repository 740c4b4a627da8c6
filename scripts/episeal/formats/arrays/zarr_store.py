"""Opens a Zarr store (format 2 or 3, folder or zip file) as a tree."""

import json
import posixpath
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numcodecs.registry
import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import LocalStore, ZipStore

from episeal.formats.arrays.image_codecs import register_image_codecs
from episeal.formats.arrays.tree import Array, Tree, Unreadable
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.storage import files
from episeal.storage.failures import reading
from episeal.storage.signatures import refuse_other_format

METADATA = {".zgroup", ".zarray", ".zattrs", ".zmetadata", "zarr.json"}

# A store names its own codecs, and this one would run code from it.
numcodecs.registry.codec_registry.pop("pickle", None)
register_image_codecs()


def _keys(path: Path) -> tuple[Store, list[str]]:
    if path.is_dir():
        return LocalStore(path, read_only=True), list(files.list_files(path).files)
    files.require_content(path, path.name)
    if not zipfile.is_zipfile(path):
        refuse_other_format(path, path.name, "a zip file")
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
            raise BadInputError(Code.SOURCE_FORMAT, "the source holds no Zarr store", remedy=remedy)
        # Zipping a store's folder puts everything one level down.
        top = min(nodes, key=len)
        root = zarr.open_group(store, path=top, mode="r", use_consolidated=False)
    members: dict[str, Any] = {}
    for node in nodes:
        if node != top:
            name = node.removeprefix(f"{top}/")
            try:
                with reading(f"`{name}`", file):
                    members[name] = root[name]
            except BadInputError as bad:
                members[name] = _unreadable(path, node, name, bad)
    arrays = {name: member for name, member in members.items() if not isinstance(member, zarr.Group)}
    readable = {name: array for name, array in arrays.items() if isinstance(array, zarr.Array)}
    _report_gaps(readable, [key.removeprefix(f"{top}/") for key in keys], file, findings)
    return Tree(
        file,
        list(arrays),
        [name for name in members if name not in arrays],
        lambda name: Array(name, arrays[name], file, whole_chunks=True),
        lambda group: dict((members[group] if group else root).attrs),
    )


def _unreadable(path: Path, node: str, name: str, bad: BadInputError) -> Unreadable:
    """Returns a placeholder for an array, or raises `bad` for a group.

    The recipe may drop the array, so its shape is read from its header if that is intact.
    """
    folder = (path if path.is_dir() else zipfile.Path(path)) / node
    if not (header := next((one for one in (folder / ".zarray", folder / "zarr.json") if one.is_file()), None)):
        raise bad
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError), header.open("rb") as stream:
        said = json.loads(stream.read(limits.METADATA_BYTES.value))
        codecs = [said.get("compressor"), *(said.get("filters") or ()), *said.get("codecs", ())]
        ids = [str(codec.get("id") or codec.get("name")) for codec in codecs if codec]
        if unknown := [codec for codec in ids if f"'{codec}'" in bad.message]:
            bad = BadInputError(
                Code.FILE_CODEC, f"`{name}` needs the codec `{unknown[0]}`, which episeal lacks", bad.file
            )
        return Unreadable(bad, tuple(map(int, said["shape"])), np.dtype(said.get("dtype") or said["data_type"]))
    return Unreadable(bad)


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
