"""Opens a Zarr store (format 2 or 3, folder or zip file) as a tree."""

import json
import math
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numcodecs.registry
import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest
from zarr.codecs import Crc32cCodec
from zarr.core.sync import sync
from zarr.storage import LocalStore, ZipStore

from episeal.formats.arrays.image_codecs import register_image_codecs
from episeal.formats.arrays.tree import Array, StoredChunks, Tree, Unreadable
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.storage import files
from episeal.storage.failures import reading
from episeal.storage.signatures import refuse_other_format

METADATA = {".zgroup", ".zarray", ".zattrs", ".zmetadata", "zarr.json"}
CHUNK_KEY = re.compile(r"(c[./])?\d+([./]\d+)*")
CHECKSUM_BYTES = 4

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


def open_zarr(path: Path) -> Tree:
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
    chunks = _chunk_keys(arrays, [key.removeprefix(f"{top}/") for key in keys])
    return Tree(
        file,
        list(arrays),
        [name for name in members if name not in arrays],
        lambda name: Array(
            name, arrays[name], file, whole_chunks=True, list_chunks=partial(_stored_chunks, chunks[name])
        ),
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


def _chunk_keys(arrays: Container[str], keys: list[str]) -> dict[str, list[str]]:
    """Returns the keys of each array's chunks, relative to the array."""
    found = defaultdict(list)
    for key in keys:
        owner = posixpath.dirname(key)
        while owner and owner not in arrays:
            owner = posixpath.dirname(owner)
        if CHUNK_KEY.fullmatch(own := key.removeprefix(f"{owner}/")):
            found[owner].append(own)
    return found


def _stored_chunks(keys: list[str], array: Any) -> StoredChunks:
    places = {key: tuple(map(int, re.findall(r"\d+", key))) for key in keys}
    places = {key: place for key, place in places.items() if len(place) == array.ndim}
    if not array.shards:
        return StoredChunks(array.chunks, list(places.values()))
    grid = np.floor_divide(array.shards, array.chunks)
    inner = (grid * place + np.argwhere(_is_in_shard(array, key).reshape(grid)) for key, place in places.items())
    return StoredChunks(array.chunks, [tuple(place) for own in inner for place in own.tolist()])


def _is_in_shard(array: Any, key: str) -> NDArray[np.bool_]:
    """Reads a shard's index. It has the offset and the length of each chunk, with all bits set if it is absent."""
    sharding = array.metadata.codecs[0]
    count = math.prod(array.shards) // math.prod(array.chunks)
    size = 16 * count + CHECKSUM_BYTES * any(isinstance(codec, Crc32cCodec) for codec in sharding.index_codecs)
    is_first = sharding.to_dict()["configuration"]["index_location"] == "start"
    index = sync(
        (array.store_path / key).get(byte_range=RangeByteRequest(0, size) if is_first else SuffixByteRequest(size))
    )
    is_stored: NDArray[np.bool_] = np.frombuffer(index.to_bytes(), np.int64, 2 * count)[::2] != -1
    return is_stored
