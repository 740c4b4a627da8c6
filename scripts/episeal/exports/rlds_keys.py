"""Maps a release's features to RLDS keys, and chooses the dataset and split names that TFDS sees."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from episeal.formats.rlds.features import STEPS, Leaf
from episeal.formats.rlds.folder import INFO
from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError
from episeal.model.layout import ACTION, STATE, TASK_COLUMN, Feature, Layout
from episeal.model.manifest import Manifest, Shipped
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.splits import TRAIN
from episeal.video.images import is_deep, read_picture

VERSION = "1.0.0"
DESCRIPTION = "meta/rlds.json"
TASK = Leaf(f"{STEPS}language_instruction", "text")
FIRST, LAST, TERMINAL = (Leaf(f"{STEPS}is_{flag}", "tensor", "bool") for flag in ("first", "last", "terminal"))
INDEX, ORIGIN = Leaf("episode_metadata/episode_index", "tensor", "int64"), Leaf("episode_metadata/file_path", "text")
OWN_LEAVES = (FIRST, LAST, TERMINAL, INDEX, ORIGIN)
# The export uses these names itself, so a feature of the release with such a name gets the prefix `source_`.
OWN_NAMES = ("is_first", "is_last", "is_terminal", "language_instruction", "observation")


class Keys(NamedTuple):
    """`of_features` maps the release's feature names to RLDS leaves. `left_out` maps the others to the reason."""

    of_features: dict[str, Leaf]
    left_out: dict[str, str]

    @property
    def leaves(self) -> list[Leaf]:
        return sorted({*self.of_features.values(), *OWN_LEAVES})

    @property
    def images(self) -> dict[str, Leaf]:
        return {name: leaf for name, leaf in self.of_features.items() if leaf.kind == "image"}


def _word(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def dataset_name(manifest: Manifest) -> str:
    """For a name that TFDS ships, `tfds.builder` would open that dataset. The file lists those of TFDS 4.9.10."""
    name = _word(manifest.name).lower()
    taken = Path(__file__).with_name("tfds_names.txt").read_text().split()
    return name if name[0].isalpha() and name not in taken else f"dataset_{name}"


def folder_of(manifest: Manifest) -> str:
    """Return the folder that a written export has, as the list of names to avoid may have changed since."""
    written = (name.removesuffix(f"/{INFO}") for name in manifest.files if name.endswith(f"/{VERSION}/{INFO}"))
    return next(written, f"{dataset_name(manifest)}/{VERSION}")


def split_of(episode: Shipped) -> str:
    return _word(episode.details.get("split") or TRAIN)


def require_split_names(episodes: Iterable[Shipped]) -> None:
    taken = {"all": "the name that TFDS keeps for all splits together"}
    for name, split in {one.details.get("split") or TRAIN: split_of(one) for one in episodes}.items():
        if split.lower() in taken:
            message = f"the split `{name}` would be `{split}`, which is {taken[split.lower()]}"
            raise BadInputError(Code.EXPORT_FEATURE, message, remedy="Give it another name under `splits`.")
        taken[split.lower()] = f"also that of `{name}`"


def _key(name: str, feature: Feature) -> str:
    if name == "next.reward" or (name, feature.dtype, feature.shape) == ("is_terminal", "bool", [1]):
        return STEPS + name.removeprefix("next.")
    if name.startswith("observation.") or feature.is_camera:
        return f"{STEPS}observation/{_word(name.removeprefix('observation.').removeprefix('images.'))}"
    return STEPS + (f"source_{_word(name)}" if _word(name) in OWN_NAMES else _word(name))


def _camera(name: str, feature: Feature, first: Episode) -> Leaf | str:
    """Return a camera's leaf, or the reason to leave it out. Video frames become JPEG, and images become PNG."""
    key, size = _key(name, feature), feature.shape[:2]
    if feature.dtype == "video":
        if feature.is_depth:
            return "it is depth video, which holds codes and not distances"
        return Leaf(key, "image", "uint8", (*size, 3), "jpeg")
    content = first.rows[name][0]["bytes"].as_py()
    if not is_deep(content):
        channels = 1 if feature.is_depth else 3
        return Leaf(key, "image", "uint8", (*size, channels), "png")
    if (image := read_picture(content)).ndim == 2 and image.dtype.name in ("uint16", "float32"):
        return Leaf(key, "image", image.dtype.name, (*size, 1), "png")
    return "its images have over 8 bits, and are not one channel of uint16 or float32"


def _leaf(name: str, feature: Feature, layout: Layout, first: Episode) -> Leaf | str:
    """Return a feature's leaf, or the reason to leave it out."""
    key = _key(name, feature)
    if feature.is_camera:
        return _camera(name, feature, first)
    if name in layout.labels or (feature.dtype, feature.shape) == ("string", [1]):
        return Leaf(key, "text")
    if not feature.is_numeric:
        return f"RLDS has no feature for {feature.dtype} {feature.shape}"
    # The trainers' loaders decode nothing, so floats must be stored as plain float lists, which have 32 bits.
    is_signal = name in (ACTION, STATE)
    dtype = "float32" if is_signal or feature.dtype.startswith("float") else feature.dtype
    return Leaf(key, "tensor", dtype, () if feature.shape == [1] and not is_signal else tuple(feature.shape))


def plan_keys(layout: Layout, first: Episode) -> Keys:
    if ACTION not in layout.measurements or len(layout.features[ACTION].shape) != 1:
        remedy = "Make one with `rename` or `derive`, or remove the export."
        raise BadInputError(
            Code.EXPORT_FEATURE, f"RLDS needs a vector `{ACTION}`, and the release has none", None, remedy
        )
    keys, owners = Keys({TASK_COLUMN: TASK}, {}), dict[str, str]()
    for name, feature in layout.features.items():
        if isinstance(leaf := _leaf(name, feature, layout, first), str):
            keys.left_out[name] = leaf
        elif owners.setdefault(leaf.key, name) != name:
            message = f"`{owners[leaf.key]}` and `{name}` would both be the key `{leaf.path}`"
            remedy = f"Give one another name, as in {recipe_line('rename', {name: f'{name}_2'})}."
            raise BadInputError(Code.EXPORT_FEATURE, message, remedy=remedy)
        else:
            keys.of_features[name] = leaf
    return keys
