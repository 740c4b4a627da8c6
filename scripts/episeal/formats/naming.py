"""What the readers of named arrays share in mapping them to features."""

import re
from collections.abc import Collection

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import RESERVED_NAMES, Feature, is_safe_feature_name
from episeal.recipe.mapping import Mapping, Part

WORD = re.compile(r"[^\W_]+")
SMALLEST_SIDE = 8  # below it, values of the shape (a, b, 3) are more likely a grid of points than an image


def unreserved(name: str) -> str:
    return f"source.{name}" if name in RESERVED_NAMES else name


def refuse_joined_cameras(name: str, mapping: Mapping, cameras: Collection[str]) -> None:
    if len(mapping.parts) > 1 and any(part.array in cameras for part in mapping.parts):
        raise BadInputError(Code.SOURCE_SETTING, f"`{name}` joins images with other arrays")


def included_whole(features: dict[str, Mapping], cameras: Collection[str]) -> set[str]:
    """Returns the arrays that need no feature of their own, as these features already include them."""
    parts = (part for mapping in features.values() for part in mapping.parts)
    return {part.array for part in parts if not part.slice or part.array in cameras}


def add_feature(features: dict[str, Mapping], array: str, default_name: str) -> None:
    """Gives an array a feature of its own. If its default name is taken, its path is used, after `source.`."""
    name = f"source.{array.replace('/', '.')}" if default_name in features else default_name
    if name in features or not is_safe_feature_name(name):
        message = f"`{array}` cannot have its default name, {name!r}; name it in `features`"
        raise BadInputError(Code.SOURCE_SETTING, message)
    features[name] = Mapping.of(array)


def joined_mapping(name: str, mapping: Mapping, columns: list[tuple[str, Part, Feature]]) -> Mapping:
    """Returns the mapping that makes a feature from the columns which a reader made of its streams."""
    if columns[1:] and any(feature.is_camera for *_, feature in columns):
        raise BadInputError(Code.SOURCE_SETTING, f"`{name}` joins images with other streams")
    named = [(part, [] if feature.is_camera else feature.listed_names) for _, part, feature in columns]
    found, given = joined_names(named) or [], mapping.names or []
    if mapping.parts and any(channel in found and found.index(channel) != place for place, channel in enumerate(given)):
        message = f"the `names` of `{name}` only label its channels, which come in the order {', '.join(found)}"
        raise BadInputError(Code.SOURCE_SETTING, message, remedy="Choose and order them in each entry of `from`.")
    return mapping.of_columns({column: part for column, part, _ in columns}, given or found or None)


def joined_names(parts: list[tuple[Part, list[str]]]) -> list[str] | None:
    """Returns the channel names of joined topics or files, if all have names.

    Two arms name their joints alike. Each name then gets the words in which its topic or file differs from the others.
    """
    if not all(names for _, names in parts):
        return None
    chosen = [names[slice(*part.slice)] if part.slice else names for part, names in parts]
    joined = [name for names in chosen for name in names]
    if len(set(joined)) == len(joined):
        return joined
    words = [
        WORD.findall(f"{part.topic or part.file} {part.field if isinstance(part.field, str) else ''}")
        for part, _ in parts
    ]
    prefixes = ["_".join(word for word in own if any(word not in other for other in words)) for own in words]
    if not all(prefixes) or len(set(prefixes)) < len(prefixes):
        prefixes = [f"part{place}" for place in range(len(parts))]
    return [f"{prefix}_{name}" for prefix, names in zip(prefixes, chosen, strict=True) for name in names]
