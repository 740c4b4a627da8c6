"""A source record: a folder or tar archive with one HDF5 file, and whatever else goes into the pack."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.archives import unpack
from episeal.formats.arrays import is_hdf5
from episeal.formats.arrays.hdf5 import open_hdf5
from episeal.formats.arrays.tree import Array, Tree, plain
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.names import suggestion
from episeal.recipe.packs import Quantisation
from episeal.storage import files
from episeal.storage.signatures import refuse_other_format


@dataclass(frozen=True)
class FieldSource:
    """An opened source record.

    `axes` maps pack member names to array paths. `others` are the files that are copied unchanged.
    """

    root: Path
    tree: Tree
    field: Array
    axes: dict[str, str]
    others: dict[str, Path]

    @property
    def states(self) -> list[str]:
        return [name for name in self.tree.names if name not in (self.field.name, *self.axes.values())]

    def values(self, name: str) -> NDArray[Any]:
        """Returns an array as a pack stores it: bit for bit, except variable-length text, which would need a pickle."""
        values = self.tree.array(name).exactly()
        if values.dtype.hasobject:
            if not all(isinstance(cell, bytes) for cell in values.flat):
                remedy = "Store it with a fixed shape, or add the record to `exclude`."
                raise BadInputError(
                    Code.FIELD_LAYOUT, f"`{name}` is ragged, empty or holds references", self.tree.file, remedy
                )
            values = np.array(list(values.flat), bytes).reshape(values.shape)
        return values.view(np.lib.format.drop_metadata(values.dtype))

    def schema(self) -> dict[str, Any]:
        """Returns the content of array_schema.json."""
        members = {path: f"{name}.npy" for name, path in self.axes.items()} | dict.fromkeys(self.states, "states.npz")
        arrays = {name: self.tree.array(name) for name in self.tree.names}
        return {
            "format_version": 1,
            "arrays": {
                name: {
                    "member": members.get(name),
                    "dtype": str(array.dtype),
                    "shape": array.shape,
                    "attributes": self._attributes(name),
                }
                for name, array in arrays.items()
            },
            "groups": {f"/{group}": {"attributes": self._attributes(group)} for group in ("", *self.tree.groups)},
        }

    def _attributes(self, name: str) -> dict[str, Any]:
        return {plain(key): _attribute(value) for key, value in self.tree.raw_attributes(name).items()}


def _attribute(value: Any) -> dict[str, Any]:
    """Converts an attribute to JSON.

    Values of a fixed type also get `hex`, as JSON cannot hold every number or byte.
    """
    if isinstance(value, str) or (array := np.asarray(value)).dtype.hasobject:
        return {"value": plain(value)}
    return {"value": plain(value), "dtype": array.dtype.str, "shape": array.shape, "hex": array.tobytes().hex()}


def _find(tree: Tree, name: str, key: str) -> str:
    found = (
        [name.strip("/")]
        if name.strip("/") in tree.names
        else [path for path in tree.names if path.endswith(f"/{name}")]
    )
    if len(found) != 1:
        hint = f"give one of {', '.join(found)}" if found else suggestion(name, tree.names)
        raise BadInputError(
            Code.FIELD_LAYOUT, f"`{key}`: {len(found) or 'no'} arrays are named `{name}`; {hint}", tree.file
        )
    return found[0]


def open_source(path: Path, quantisation: Quantisation, scratch: Path) -> FieldSource:
    root = path
    if path.is_file():
        unpack(path, path.name, root := scratch / "source")
    listed = files.list_files(root).files
    if listed:
        root = Path(os.path.commonpath([file.parent for file in listed.values()]))
    others = {file.relative_to(root).as_posix(): file for file in listed.values()}
    hdf5 = [name for name, file in others.items() if is_hdf5(file)]
    for name, file in others.items() if not hdf5 else ():
        if name.lower().endswith(".mat"):
            refuse_other_format(file, name, "an HDF5 file")
    if len(hdf5) != 1:
        raise BadInputError(
            Code.FIELD_LAYOUT,
            f"the record has {len(hdf5)} HDF5 files, but needs exactly one",
            remedy=Code.SOURCE_FORMAT.remedy,
        )
    tree = open_hdf5(others.pop(hdf5[0]), hdf5[0])
    tree.require_readable(tree.names)
    field = tree.array(_find(tree, quantisation.dataset, "dataset"))
    if field.dtype.kind != "f" or len(field.shape) < max(2, len(quantisation.axes)) or 0 in field.shape:
        raise BadInputError(
            Code.FIELD_LAYOUT, f"`{field.name}` is {field.dtype} {field.shape}, not a volume of floats", tree.file
        )
    source = FieldSource(
        root, tree, field, {name.rpartition("/")[2]: _find(tree, name, "axes") for name in quantisation.axes}, others
    )
    _check_sizes(source)
    return source


def _check_sizes(source: FieldSource) -> None:
    tree, field = source.tree, source.field
    if np.prod(field.shape, dtype=float) > limits.FIELD_VOXELS.value:
        raise BadInputError(Code.FILE_LIMIT, f"`{field.name}` has over {limits.FIELD_VOXELS.value:,} voxels", tree.file)
    if (
        sum(array.row_bytes * sum(array.shape[:1]) for array in map(tree.array, source.states))
        > limits.EPISODE_BYTES.value
    ):
        raise BadInputError(
            Code.FILE_LIMIT,
            f"the arrays other than the field take over {limits.EPISODE_BYTES.value:,} bytes",
            tree.file,
        )
    for length, name in zip(field.shape, source.axes.values(), strict=False):
        if (shape := tree.array(name).shape) != (length,):
            raise BadInputError(
                Code.FIELD_LAYOUT, f"`{name}` has shape {shape}, but the field's axis has {length} steps", tree.file
            )


def as_json(content: Any) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()
