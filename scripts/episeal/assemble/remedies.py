"""Suggests recipe lines that would resolve all differences between sources at once."""

from collections import Counter, defaultdict
from typing import Any

from episeal.assemble.black_cameras import FLAG
from episeal.assemble.converted import Converted
from episeal.convert.agreement import differences
from episeal.model.findings import LINES_SHOWN
from episeal.model.layout import Feature, Layout
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.formulas import reference_to
from episeal.statistics.pictures import DEPTH_DEFAULTS

DEPTH_KEYS = ("depth_unit", *DEPTH_DEFAULTS)
TRAINED_ON = ("action", "actions", "observation.state", "state")  # no policy could do without these

Features = dict[str, Feature]
"""One feature, in each record that has it."""


def remedy_for(
    features: list[str | None], layouts: dict[str, Layout], records: dict[str, Converted], dataset: Dataset
) -> str:
    """Returns the remedy for records that differ in `features`."""
    lines = _Lines(layouts, records, dataset)
    lines.settle_rates()
    for name in filter(None, features):
        lines.settle(name)
    return "\n  ".join([*lines.steps(), _exclusion(features, layouts, dataset)])


def _exclusion(features: list[str | None], layouts: dict[str, Layout], dataset: Dataset) -> str:
    """Gives the whole line where a few records only lack what the others have, as after a camera was unplugged."""
    lacking = [record for record, layout in layouts.items() if not layout.features.keys() >= set(features)]
    others = {record: layout for record, layout in layouts.items() if record not in lacking}
    if 0 < len(lacking) <= min(len(others), LINES_SHOWN) and not differences(others):
        return f"Or leave the differing records out with {recipe_line('exclude', [*dataset.exclude, *lacking])}."
    return "Or leave the differing records out with `exclude`."


class _Lines:
    """Collects the suggested lines. The layouts use the release's names, but `per_record` needs the earlier names."""

    def __init__(self, layouts: dict[str, Layout], records: dict[str, Converted], dataset: Dataset) -> None:
        self._layouts, self._records, self._dataset = layouts, records, dataset
        self._keys: dict[str, Any] = {}
        self._per_record: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
        self._advice: list[str] = []
        self._renamed: set[str] = set()

    def steps(self) -> list[str]:
        def listed(keys: dict[str, Any]) -> str:
            return "".join(f"\n    {recipe_line(key, value)}" for key, value in keys.items())

        steps = [f"Set these keys of the dataset:{listed(self._keys)}"] if self._keys else []
        if self._per_record:
            steps.append(f"Add each record's entry to its source:{listed({'per_record': self._per_record})}")
        return [*steps, *dict.fromkeys(self._advice)]

    def _add(self, key: str, entries: Any) -> None:
        """Adds entries to a key. The suggested line replaces the dataset's own, so it repeats the existing entries."""
        known = self._keys.get(key, self._dataset.given.get(key))
        self._keys[key] = [*(known or ()), *entries] if isinstance(entries, list) else (known or {}) | entries

    def settle_rates(self) -> None:
        rates = {layout.fps for layout in self._layouts.values()}
        if len(rates) > 1:
            self._keys["fps"] = lowest = min(rates)
            if any(rate % lowest for rate in rates):
                self._keys["resample"] = "nearest"
            self._advice.append("Actions that are differences must then be made anew. The next build says how.")

    def settle(self, name: str) -> None:
        having = {record: layout.features[name] for record, layout in self._layouts.items() if name in layout.features}
        if name in self._renamed or (len(having) < len(self._layouts) and self._rename(name, having)):
            return
        features, is_everywhere = list(having.values()), len(having) == len(self._layouts)
        is_label = any(name in layout.labels for layout in self._layouts.values())
        if all(feature.is_camera for feature in features) and self._settle_camera(name, features):
            self._keys |= {} if is_everywhere else {"missing_cameras": "black"}
        elif is_everywhere and not is_label and all(one.is_numeric and len(one.shape) == 1 for one in features):
            self._settle_numbers(name, having)
        elif not is_everywhere and name in map(FLAG.format, next(iter(self._layouts.values())).cameras):
            self._keys["missing_cameras"] = "black"  # without the flag, black frames would pass for real
        elif name in TRAINED_ON:
            self._advice.append(f"Give `{name}` the same form in every source, with each one's `rename` or `derive`.")
        else:
            self._add("drop_features", [name])

    def _rename(self, name: str, having: Features) -> bool:
        """Suggests a rename if the other records have exactly one feature of the same form that these records lack."""
        layouts, (record, feature) = self._layouts, next(iter(having.items()))
        others = [other for other in layouts if other not in having]

        def twins(of: str, lacking: str) -> tuple[str, ...]:
            candidates = (one for one in layouts[of].features.items() if one[0] not in layouts[lacking].features)
            return tuple(twin for twin, one in candidates if (one.dtype, one.shape) == (feature.dtype, feature.shape))

        found = {twins(other, record) for other in others}
        if len(found) != 1 or len(twin := found.pop()) != 1 or twins(record, others[0]) != (name,):
            return False
        if any(twin[0] in layouts[one].features for one in having):
            return False
        # The more common name wins. In a tie, the earlier one does.
        keeps_name = (len(having), next(iter(layouts)) in having) > (len(others), next(iter(layouts)) in others)
        old, new = (twin[0], name) if keeps_name else (name, twin[0])
        for loser in others if keeps_name else having:
            account = self._records[loser].account
            recorded, received = account.earlier(old)
            if received in account.made["source"]:
                self._add("rename", {received: new})
            else:
                self._per_record[loser]["rename"][recorded] = new
        self._renamed |= {old, new}
        if feature.is_numeric:
            self._settle_numbers(new, having | {other: layouts[other].features[twin[0]] for other in others})
        return True

    def _settle_camera(self, name: str, features: list[Feature]) -> bool:
        """Suggests keys for a camera. Returns False for depth with mixed scales or storage, which no key resolves."""
        kinds = {(one.is_depth, one.dtype, *map(one.info.get, DEPTH_KEYS)) for one in features}
        if any(feature.is_depth for feature in features) and len(kinds) > 1:
            return False
        if len({(feature.dtype, feature.shape[2]) for feature in features}) > 1:
            self._keys["images_to_video"] = True
        if len(sizes := Counter((feature.shape[0], feature.shape[1]) for feature in features)) > 1:
            size = sizes.most_common(1)[0][0]
            is_alike = all(height * size[1] == width * size[0] for height, width in sizes)
            self._add("resize", {name: size if is_alike else {"size": size, "fit": "pad"}})
        return True

    def _reorder(self, record: str, name: str, order: list[str]) -> None:
        """Suggests a channel order. A level's `reorder` runs before its formulas, so it cannot change their results."""
        account = self._records[record].account
        received = account.earlier(name).received
        if name in account.made["dataset"] and received not in account.received["dataset"]:
            self._advice.append(f'In the formula of `{name}`, choose channels by name, as in x[["a", "b"]].')
        elif received in account.made["source"]:
            self._add("reorder", {name: order})
        else:
            self._per_record[record]["reorder"][received] = order

    def _settle_numbers(self, name: str, having: Features) -> None:
        orders = Counter(tuple(feature.listed_names) for feature in having.values())
        commonest = {frozenset(order): order for order, _ in reversed(orders.most_common())}
        for record, feature in having.items():
            if (order := list(commonest[frozenset(feature.listed_names)])) != feature.listed_names:
                self._reorder(record, name, order)
        widths, types = {one.shape[0] for one in having.values()}, {one.dtype for one in having.values()}
        is_padded = len(widths) > 1 or len(commonest) > 1
        if is_padded or len(types) > 1:
            earlier = self._dataset.derive.get(name)
            value = earlier.value if earlier else reference_to(name)
            value = f"pad({value}, {max(widths)})" if is_padded else value
            dtype = types.pop() if len(types) == 1 else "float32"
            self._add("derive", {name: value if dtype == "float32" else {"value": value, "dtype": dtype}})
        if is_padded:
            self._advice.append(
                f"`pad` puts different robots' channels of `{name}` in the same places. Check that you want that."
            )
