"""features.json: the tree that says what each key of a record holds. The classes that it names are never imported."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from episeal.formats.rlds.folder import FEATURES
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import MOST_AXES
from episeal.storage import files

STEPS = "steps/"
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
NUMBERS = ("bool", "float16", "float32", "float64", *INTEGERS)
CLASSES = "tensorflow_datasets.core.features"


class Leaf(NamedTuple):
    """One value of a step or an episode. A dimension of -1 varies. `unfit` says why episeal cannot include it."""

    key: str
    kind: Literal["tensor", "image", "text", "label", "other"]
    dtype: str = "string"
    shape: tuple[int, ...] = ()
    encoding: str = "none"
    unfit: str = ""

    @property
    def is_of_steps(self) -> bool:
        return self.key.startswith(STEPS)

    @property
    def path(self) -> str:
        """The key as a recipe names it."""
        return self.key.removeprefix(STEPS)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_dtype(self) -> str:
        """The type in the file. A float list always has 32 bits, whatever is declared."""
        is_listed = self.kind == "tensor" and self.encoding == "none"
        return "float32" if is_listed and self.dtype.startswith("float") else self.dtype


def _shape(described: Any) -> tuple[int, ...]:
    return tuple(max(int(side), -1) for side in described.get("shape", {}).get("dimensions", ()))


def _tensor(key: str, described: Any) -> Leaf:
    dtype, shape, encoding = str(described["dtype"]), _shape(described), described.get("encoding", "none").lower()
    if dtype in ("string", "str", "object"):
        is_single = shape in ((), (1,)) and encoding == "none"
        return Leaf(key, "text", unfit="" if is_single else "it is an array of strings")
    leaf = Leaf(key, "tensor", dtype, shape, encoding)
    if -1 in shape:
        return leaf._replace(unfit="its shape varies")
    if dtype not in NUMBERS or encoding not in ("none", "bytes", "zlib"):
        return leaf._replace(unfit=f"it is {dtype} with the encoding {encoding}")
    if 0 in shape or len(shape) > MOST_AXES:
        return leaf._replace(unfit=f"it has the shape {list(shape)}")
    return leaf._replace(unfit="one step of it is too large") if leaf.size > limits.EPISODE_BYTES.value // 8 else leaf


def _image(key: str, described: Any) -> Leaf:
    dtype, shape = str(described.get("dtype", "uint8")), _shape(described) or (-1, -1, 3)
    leaf = Leaf(key, "image", dtype, (*shape, 1) if len(shape) == 2 else shape, described.get("encodingFormat", "png"))
    channels = {"uint8": range(1, 5), "uint16": range(1, 5), "float32": range(1, 2)}.get(dtype, range(0))
    if len(leaf.shape) != 3 or 0 in shape or leaf.shape[2] not in channels:
        return leaf._replace(unfit=f"it is an image of {dtype} {list(shape)}")
    if abs(shape[0] * shape[1]) > limits.PICTURE_PIXELS.value:
        return leaf._replace(unfit=f"its images have over {limits.PICTURE_PIXELS.value:,} pixels")
    return leaf


def _leaves(key: str, node: Any) -> Iterator[Leaf]:
    if "featuresDict" in node:
        for name, inner in node["featuresDict"].get("features", {}).items():
            yield from _leaves(f"{key}/{name}" if key else name, inner)
    elif "sequence" in node:
        for leaf in _leaves(key, node["sequence"]["feature"]):
            yield leaf if f"{key}/" == STEPS else leaf._replace(unfit="it is a sequence, whose length may vary")
    elif "tensor" in node:
        yield _tensor(key, node["tensor"])
    elif "image" in node:
        yield _image(key, node["image"])
    elif "text" in node:
        yield Leaf(key, "text")
    elif "classLabel" in node:
        yield Leaf(key, "label", "int64")
    else:
        yield Leaf(key, "other", unfit=f"it is of the class {node['pythonClassName'].rpartition('.')[2]}")


def read_leaves(root: Path) -> list[Leaf]:
    """Reads the leaves of features.json. They are sorted, since TFDS writes them in no fixed order."""
    tree = files.read_json(root, FEATURES)
    try:
        leaves = sorted(_leaves("", tree))
        has_steps = "sequence" in tree["featuresDict"]["features"].get("steps", {})
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        remedy = "Restore it from its original. If an old TFDS wrote it, save it again with TFDS 4.9."
        raise BadInputError(
            Code.FILE_UNREADABLE, "the file is not a tree of TFDS features", FEATURES, remedy
        ) from error
    if not (has_steps and any(leaf.is_of_steps for leaf in leaves)):
        raise BadInputError(Code.SOURCE_FORMAT, "this TFDS dataset is not RLDS: it has no sequence `steps`", FEATURES)
    return leaves


def _node(leaf: Leaf) -> dict[str, Any]:
    if leaf.kind == "text":
        return {"pythonClassName": f"{CLASSES}.text_feature.Text", "text": {}}
    described = {"shape": {"dimensions": list(map(str, leaf.shape))} if leaf.shape else {}, "dtype": leaf.dtype}
    if leaf.kind == "image":
        described |= {"encodingFormat": leaf.encoding}
        return {"pythonClassName": f"{CLASSES}.image_feature.Image", "image": described}
    return {"pythonClassName": f"{CLASSES}.tensor_feature.Tensor", "tensor": described | {"encoding": leaf.encoding}}


def tree_of(leaves: Iterable[Leaf], prefix: str = "") -> dict[str, Any]:
    """Returns the content of features.json for tensors, images and texts."""
    groups: dict[str, list[Leaf]] = {}
    for leaf in sorted(leaves):
        groups.setdefault(leaf.key.removeprefix(prefix).partition("/")[0], []).append(leaf)
    features = {
        name: _node(group[0]) if group[0].key == prefix + name else tree_of(group, f"{prefix}{name}/")
        for name, group in groups.items()
    }
    node = {"pythonClassName": f"{CLASSES}.features_dict.FeaturesDict", "featuresDict": {"features": features}}
    if prefix != STEPS:
        return node
    return {"pythonClassName": f"{CLASSES}.dataset_feature.Dataset", "sequence": {"feature": node, "length": "-1"}}
