"""What the readers of named arrays share in mapping them to features."""

from collections.abc import Collection

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import RESERVED_NAMES, is_safe_feature_name
from episeal.recipe.mapping import Mapping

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
