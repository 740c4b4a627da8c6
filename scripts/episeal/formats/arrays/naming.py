"""Which arrays become which features: as the recipe says, and otherwise by default names."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.conventions import Convention
from episeal.formats.naming import add_feature, included_whole, refuse_joined_cameras, unreserved
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError
from episeal.model.layout import MOST_AXES, STATE
from episeal.model.names import suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings

WHOLE_NAMES = {"actions": "action", "rewards": "next.reward", "dones": "next.done"}
GROUP_NAMES = {"obs": "observation", "observations": "observation", "next_obs": "next.observation"}


def default_name(array: str, cameras: Collection[str], convention: Convention) -> str:
    first, *rest = parts = array.split("/")
    if array not in cameras:
        name = WHOLE_NAMES.get(array) or ".".join([GROUP_NAMES.get(first, first) if rest else first, *rest])
        return unreserved(name)
    if convention.name == "maniskill" and rest[1:] and parts[-1] == "rgb":
        return f"observation.images.{parts[-2]}"
    is_next = first == "next_obs"
    alike = [one for one in cameras if (one.startswith("next_obs/"), one.split("/")[-1]) == (is_next, parts[-1])]
    return f"{'next.' * is_next}observation.images.{'.'.join(parts) if alike[1:] else parts[-1]}"


def plan_features(
    arrays: list[str], cameras: set[str], convention: Convention, reading: Reading[ArraySettings]
) -> dict[str, Mapping]:
    """Maps each feature to its arrays. Every array is included whole in some feature."""
    features = dict(reading.settings.features)
    absent = [
        f"`{name}` is made from `{part.array}`, which is not a per-step array: {suggestion(part.array, arrays)}"
        for name, mapping in features.items()
        for part in mapping.parts
        if part.array and part.array not in arrays and name not in reading.dropped
    ]
    if absent:
        raise AbsentPartError(" ".join(absent))
    for name, mapping in features.items():
        refuse_joined_cameras(name, mapping, cameras)
    taken = included_whole(features, cameras)

    state = next((parts for parts in convention.states if set(parts) <= set(arrays) - cameras), None)
    if state and STATE not in features:
        if convention.copies_state:
            is_wanted = all(default_name(array, cameras, convention) not in reading.dropped for array in state)
            features |= {STATE: Mapping.of(*state)} if is_wanted and STATE not in reading.made else {}
        elif len(state) > 1 or state[0] not in taken:
            features[STATE] = Mapping.of(*state)
            taken |= set(state) if len(state) == 1 else set()
    for array in arrays:
        if array not in taken:
            name = default_name(array, cameras, convention)
            if name == STATE and convention.copies_state and STATE not in reading.settings.features:
                features.pop(STATE, None)  # an array of that very name wins
            add_feature(features, array, name)
    # A side-car's feature has kept its name from the arrays. Here it needs only those that it joins.
    for name, mapping in reading.settings.features.items():
        if "file" in mapping.origins:
            features[name] = mapping.model_copy(update={"parts": [part for part in mapping.parts if part.array]})
    return {name: mapping for name, mapping in features.items() if mapping.parts}


def _lerobot_reads(values: NDArray[Any]) -> bool:
    """Returns whether lerobot can load the values. It converts everything but single strings to a tensor."""
    if values.dtype.kind == "U":
        return values.shape[1:] in ((), (1,))
    return values.dtype.kind in "biuf" and values.itemsize <= 8 and values.ndim <= MOST_AXES + 1 and values.size > 0


def as_rows(name: str, array: str, values: NDArray[Any]) -> NDArray[Any]:
    """Returns an array's values with at least two axes, if LeRobot can hold them. `name` is a feature that needs it."""
    remedy = f"Leave it out with {recipe_line('drop_features', [name])}."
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
