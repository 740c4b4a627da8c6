"""The recipe lines that would settle a difference between sources."""

import json
import math
from collections import Counter
from typing import Any

from episeal.model.layout import Feature, Layout

OR_EXCLUDE = "or leave the odd records out with `exclude`."
TRAINED_ON = ("action", "actions", "observation.state", "state")  # no policy could do without these


def _per_record(changes: dict[str, Any]) -> str:
    return f"Add `per_record: {json.dumps(changes, ensure_ascii=False)}` to the source, {OR_EXCLUDE}"


def for_rates(layouts: dict[str, Layout]) -> str:
    rates = [layout.fps for layout in layouts.values()]
    if all(isinstance(rate, int) for rate in rates) and (common := math.gcd(*map(int, rates))) > 1:
        return f"Add `fps: {common}` to the dataset, {OR_EXCLUDE}"
    return f"Build one dataset for each rate, {OR_EXCLUDE}"


def _renames(name: str, layouts: dict[str, Layout], having: dict[str, Feature]) -> dict[str, Any]:
    """If the other records have just one feature of the same form that these lack, it is probably the same."""
    form, own = next((f.dtype, f.shape) for f in having.values()), next(layouts[record].features for record in having)
    others = [record for record in layouts if record not in having]
    twins = {
        tuple(other for other, f in layouts[record].features.items() if other not in own and (f.dtype, f.shape) == form)
        for record in others
    }
    if len(twins) != 1 or len(twin := twins.pop()) != 1:
        return {}
    # Both features are reported, and must get the same advice: the commoner name wins, then the earlier.
    if (len(having), next(iter(layouts)) in having) > (len(others), next(iter(layouts)) in others):
        return {record: {"rename": {twin[0]: name}} for record in others}
    return {record: {"rename": {name: twin[0]}} for record in having}


def for_feature(name: str, layouts: dict[str, Layout]) -> str:
    having = {record: layout.features[name] for record, layout in layouts.items() if name in layout.features}
    features = list(having.values())
    if len(having) < len(layouts):
        if renames := _renames(name, layouts, having):
            return _per_record(renames)
    elif all(feature.is_camera and not feature.is_depth for feature in features):
        sizes = Counter(tuple(feature.shape[:2]) for feature in features)
        lines = ["`images_to_video: true`"] * any(feature.dtype == "image" for feature in features)
        lines += [f"`resize: {json.dumps({name: sizes.most_common(1)[0][0]})}`"] * (len(sizes) > 1)
        if lines:
            return f"Add {' and '.join(lines)} to the dataset, {OR_EXCLUDE}"
    elif len({(feature.dtype, *sorted(feature.listed_names)) for feature in features}) == 1:
        order = list(Counter(tuple(feature.listed_names) for feature in features).most_common(1)[0][0])
        if odd := [record for record, feature in having.items() if feature.listed_names != order]:
            return _per_record({record: {"reorder": {name: order}} for record in odd})
    if name in TRAINED_ON:
        return f"Build one dataset for each robot or way of control, {OR_EXCLUDE}"
    return f"Add `drop_features: [{name}]` to the dataset, {OR_EXCLUDE}"
