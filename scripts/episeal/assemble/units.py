"""Finds records that hold a channel in another unit, or with another meaning, than the rest."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from episeal.assemble.converted import Converted
from episeal.assemble.ordering import Ordering
from episeal.convert.agreement import difference
from episeal.formats.lerobot import modality
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.layout import Feature
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.formulas import reference_to
from episeal.recipe.transforms import Derived
from episeal.statistics.motion import Floats, Signals
from episeal.statistics.units import (
    DEGREES,
    NO_POSITION,
    UNITS,
    are_supported,
    factors_between,
    has_other_unit,
    measured_ratios,
    sizes_of,
    times,
)

POSITION_WORDS = ("joint", "pos", "angle", "euler", "rpy", "state")
SPELLINGS = {"deg": "degree", "°": "degree", "rad": "radian", "m": "metre", "meter": "metre"}
SPELLINGS |= {"mm": "millimetre", "millimeter": "millimetre"}
STATED_FACTORS = {(large[:-1], small[:-1]): factor for factor, (large, small) in UNITS.items()}

Factors = dict[str, dict[str, Floats]]
"""By record, then by feature: what to divide each channel by."""


def report_mixed_units(order: Ordering, records: dict[str, Converted], dataset: Dataset, findings: Findings) -> None:
    """The records must agree in their features. Robots that are padded to one width are not compared."""
    alike = defaultdict(list)
    for record in order.heads:
        robots = (order.totals.robots[name] for name in order.robots[record])
        padded = tuple(robot.model_dump_json(exclude={"cameras"}) for robot in robots if robot.channels)
        alike[padded].append(record)
    for ids in alike.values():
        features = {record: _with_inputs(records[record], dataset) for record in ids}
        _report_hidden_orders(features, records, dataset, findings)
        stated = list(_stated_units(features))
        for message, factors in stated:
            findings.add(Code.SOURCE_MISMATCH, message, remedy=_remedy(factors, records))
        if not stated and (seeming := _seeming_units(order, records, ids)):
            findings.add(Code.MIXED_MEANING, seeming[0], remedy=_remedy(seeming[1], records))
        for message in _described_differently({record: order.documents[record].get("modality") for record in ids}):
            findings.add(Code.MIXED_MEANING, message)


def _spelled_alike(unit: Any) -> str:
    word = str(unit).strip().lower()
    word = word.removesuffix("s") if len(word) > 3 else word
    return SPELLINGS.get(word, word)


def _with_inputs(each: Converted, dataset: Dataset) -> dict[str, Feature]:
    """Return a record's measurements. A result states no unit, so add what the dataset's formulas read."""
    assert each.layout
    features, origin = each.layout.measurements, each.record.origin
    in_source = origin["features"] if "codebase_version" in origin else {}  # only LeRobot declares its features
    for name in sorted({name for derived in dataset.derive.values() for name in derived.formula.names}):
        recorded, received = each.account.earlier(name)
        if recorded in in_source and received not in each.account.made["source"]:
            features[name] = Feature.model_validate(in_source[recorded])
    return features


def _report_hidden_orders(
    features: dict[str, dict[str, Feature]], records: dict[str, Converted], dataset: Dataset, findings: Findings
) -> None:
    """A formula that takes channels by position gives results that look alike, whatever their order was."""
    formulas = [derived.value for derived in dataset.derive.values()]
    read = {name for derived in dataset.derive.values() for name in derived.formula.names}
    for name in sorted(read - dataset.reorder.keys()):
        if any(re.search(rf"{re.escape(reference_to(name))}\[+ *['\"]", formula) for formula in formulas):
            continue
        received = {record: records[record].account.earlier(name).received for record in features}
        orders = {
            record: records[record].source.reorder.get(received[record], own[name].listed_names)
            for record, own in features.items()
            if name in own
        }
        first = next(iter(orders.values()), [])
        if odd := [record for record, order in orders.items() if order != first and sorted(order) == sorted(first)]:
            line = recipe_line("per_record", {record: {"reorder": {received[record]: first}} for record in odd})
            message = f"a formula reads `{name}`, whose channels have another order in {some(odd)}"
            findings.add(Code.MIXED_MEANING, message, remedy=f"Add each record's entry to its source: {line}.")


def _stated_units(features: dict[str, dict[str, Feature]]) -> Iterator[tuple[str, Factors]]:
    for name in sorted({name for own in features.values() for name in own}):
        stated, units = {}, {}
        having = {record: own[name] for record, own in features.items() if name in own}
        for record, feature in having.items():
            keys, width = feature.model_extra or {}, math.prod(feature.shape[-1:])
            if given := keys.get("unit") or keys.get("units"):
                listed = given if isinstance(given, list) and len(given) == width else [given] * width
                stated[record], units[record] = given, tuple(map(_spelled_alike, listed))
        if len(set(units.values())) > 1 and len(set(map(len, units.values()))) == 1:
            of_channels = list(map(set, zip(*units.values(), strict=True)))
            factors = {
                record: {name: np.array(list(map(_stated_factor, own, of_channels)))} for record, own in units.items()
            }
            yield str(difference(f"unit of `{name}`", stated)), factors


def _stated_factor(unit: str, others: set[str]) -> float:
    return max(STATED_FACTORS.get((unit, other), 1) for other in others)


def _seeming_units(order: Ordering, records: dict[str, Converted], ids: list[str]) -> tuple[str, Factors] | None:
    """Compare each record with one that seems to be in SI units."""
    moments = {record: order.moments[record] for record in ids if record in order.moments}
    if len(moments) < 2:
        return None
    layout = order.layouts[ids[0]]
    signals = Signals.of(layout)
    channels = {
        name: feature.channel_names
        for name, feature in layout.measurements.items()
        if all(name in own for own in moments.values())
    }
    positions = [
        name
        for name in channels
        if name in (signals.state, signals.action) or any(word in name for word in POSITION_WORDS)
        if not NO_POSITION.search(name)
    ]

    def differs(small: str, large: str, name: str) -> bool:
        return has_other_unit(moments[small][name], moments[large][name], channels[name])

    for name in positions:
        ranked = sorted(moments, key=lambda record: np.log1p(sizes_of(moments[record][name])).sum())
        if not (smaller := [record for record in ranked if differs(record, ranked[-1], name)]):
            continue
        usual = smaller[len(smaller) // 2]
        factors = {
            record: {key: factors_between(moments[usual][key], own[key], names) for key, names in channels.items()}
            for record, own in moments.items()
            if any(differs(usual, record, key) for key in positions)
        }
        if not all(
            are_supported(moments[usual][key], moments[record][key], channels[key], own[key])
            for record, own in factors.items()
            for key in positions
        ):
            ratios = measured_ratios(moments[usual][name], moments[ranked[-1]][name], factors[ranked[-1]][name])
            return f"`{name}` seems to have two units: it is {times(ratios)} larger in {ranked[-1]} than in {usual}", {}
        large, small = zip(*(UNITS[factor] for factor in UNITS if factor in factors[ranked[-1]][name]), strict=True)
        for record, own in factors.items():  # a source cannot convert what the dataset's formulas make
            factors[record] = {key: own[key] for key in own if key not in records[record].account.made["dataset"]}
        message = (
            f"`{name}` seems to be in {' and '.join(large)} in {some(list(factors))}, "
            f"and in {' and '.join(small)} in {some(smaller)}"
        )
        return message, factors
    return None


def _described_differently(documents: dict[str, Any]) -> Iterator[str]:
    """Yield each group of modality.json that lies elsewhere in some records, or holds another kind of value."""
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for record, document in documents.items():
        for section, name, feature, entry in modality.entries(document):
            start, end = entry.get("start"), entry.get("end")
            if isinstance(start, int) and isinstance(end, int):  # a group of another size is only cut differently
                groups[f"start of {section}.{name} ({end - start} channels of `{feature}`)"][record] = start
            for key in {"absolute", "rotation_type"} & entry.keys():
                groups[f"`{key}` of {section}.{name}"][record] = entry[key]
    yield from filter(None, (difference(f"{what} in modality.json", groups[what]) for what in sorted(groups)))


def _converted(value: str, factors: Floats) -> str:
    if (factors == DEGREES).all():
        return f"radians({value})"
    scales = ("pi / 180" if factor == DEGREES else f"{1 / factor:g}" for factor in factors)
    return f"({value}) * [{', '.join(scales)}]"


def _formulas(each: Converted, factors: dict[str, Floats]) -> dict[str, Any]:
    """Return the record's entries of `derive`. A feature that is computed from a converted one needs none."""
    assert each.layout
    wanted = {each.account.earlier(name).received: name for name in factors if (factors[name] > 1).any()}
    entries: dict[str, Any] = {}
    for received, name in wanted.items():
        own = each.source.derive.get(received)
        if own and own.formula.names & wanted.keys() - {received}:
            continue
        derived = own or Derived(value=reference_to(received))
        if name in each.layout.features and each.layout.features[name].dtype == "float64":
            derived = derived.model_copy(update={"dtype": "float64"})
        entries[received] = derived.entry(_converted(derived.value, factors[name]))
    return entries


def _remedy(factors: Factors, records: dict[str, Converted]) -> str:
    formulas = {record: _formulas(records[record], own) for record, own in factors.items()}
    if not (per_record := {record: {"derive": entries} for record, entries in formulas.items() if entries}):
        return (
            "Find out each record's unit, and convert the recorded features to one unit with their source's `derive`."
        )
    line = recipe_line("per_record", per_record)
    return f"Add each record's entry to its source: {line}. Check the factors, above all a gripper's."
