"""Which arrays become which features: as the recipe says, and otherwise by default names."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.conventions import Convention
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.layout import RESERVED_NAMES, is_safe_feature_name
from episeal.model.names import suggestion
from episeal.recipe.source import Mapping, Source

STATE = "observation.state"
WHOLE_NAMES = {"actions": "action", "rewards": "next.reward", "dones": "next.done"}
GROUP_NAMES = {"obs": "observation", "observations": "observation", "next_obs": "next.observation"}
MOST_AXES = 5


def _default_name(array: str, is_camera: bool, *, leaf_is_unique: bool) -> str:
    first, *rest = parts = array.split("/")
    if is_camera:
        when = "next." if first == "next_obs" else ""
        return f"{when}observation.images.{parts[-1] if leaf_is_unique else '.'.join(parts)}"
    name = WHOLE_NAMES.get(array) or ".".join([GROUP_NAMES.get(first, first) if rest else first, *rest])
    return f"source.{name}" if name in RESERVED_NAMES else name


def plan_features(arrays: list[str], cameras: set[str], convention: Convention, source: Source) -> dict[str, Mapping]:
    """Every array ends up in some feature, whole."""
    features = dict(source.features)
    for name, mapping in features.items():
        for part in mapping.parts:
            if part.array not in arrays:
                hint = suggestion(part.array, arrays)
                message = f"`{name}` is made from `{part.array}`, which is no per-step array: {hint}"
                raise AbsentPartError(message)
        if len(mapping.parts) > 1 and cameras & {part.array for part in mapping.parts}:
            raise BadInputError(Code.SOURCE_SETTING, f"`{name}` joins pictures with other arrays")
    taken = {
        part.array for mapping in features.values() for part in mapping.parts if not part.slice or part.array in cameras
    }
    state = next((parts for parts in convention.states if set(parts) <= set(arrays) - cameras), None)
    if state and STATE not in features and (len(state) > 1 or state[0] not in taken):
        features[STATE] = Mapping.of(*state)
        taken |= set(state) if len(state) == 1 else set()

    leaves = Counter((array.startswith("next_obs/"), array.rpartition("/")[2]) for array in cameras)
    for array in arrays:
        if array not in taken:
            is_unique = leaves[array.startswith("next_obs/"), array.rpartition("/")[2]] == 1
            name = _default_name(array, array in cameras, leaf_is_unique=is_unique)
            name = f"source.{array.replace('/', '.')}" if name in features else name
            if name in features or not is_safe_feature_name(name):
                raise BadInputError(
                    Code.SOURCE_SETTING, f"`{array}` cannot have its default name, {name!r}; name it in `features`"
                )
            features[name] = Mapping.of(array)
    if "action" not in features:
        raise AbsentPartError(
            f"none of its arrays is called action or actions; they are {', '.join(arrays[:40])}",
            {"features": "{action: ARRAY}"},
        )
    return features


def _lerobot_reads(values: NDArray[Any]) -> bool:
    """It makes a tensor of all but single texts."""
    if values.dtype.kind == "U":
        return values.shape[1:] in ((), (1,))
    if values.dtype.kind not in "biuf" or values.itemsize > 8 or values.ndim > MOST_AXES + 1 or not values.size:
        return False
    return bool(values.dtype != np.uint64 or values.max() < 2**63)


def as_rows(name: str, array: str, values: NDArray[Any]) -> NDArray[Any]:
    """An array's values with at least two axes, if LeRobot can hold them. `name` is a feature that needs it."""
    remedy = f"Leave it out with `drop_features: [{name}]`."
    if values.dtype.kind in "OST" and all(isinstance(cell, str | bytes) for cell in values.flat):
        try:
            texts = [cell.decode() if isinstance(cell, bytes) else cell for cell in values.flat]
        except UnicodeDecodeError as error:
            raise BadInputError(
                Code.FEATURE_CONFLICT, f"`{array}` holds bytes that are not UTF-8", remedy=remedy
            ) from error
        values = np.array(texts, str).reshape(values.shape)
    if not _lerobot_reads(values):
        raise BadInputError(
            Code.FEATURE_CONFLICT, f"LeRobot has no feature for `{array}`: {values.dtype} {values.shape}", remedy=remedy
        )
    return values[:, None] if values.ndim == 1 else values
