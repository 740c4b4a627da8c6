"""Warns of a release that is sound, and yet cannot be trained on as it is. Each remedy is a line for the dataset."""

from typing import Any

from episeal.model.codes import Code, recipe_line
from episeal.model.findings import Findings
from episeal.model.layout import ACTION, STATE, Layout
from episeal.recipe.dataset import Dataset
from episeal.recipe.formulas import reference_to

BASE_ACTION = "base_action"
OTHER_NAMES = {STATE: ("state", "observation.states", "obs"), ACTION: ("actions",)}
STATE_WORDS = ("joint", "qpos", "pose", "eef", "ee_", "gripper", "state", "pos")
PARTS_SUGGESTED = 6


def report_untrainable(layout: Layout, dataset: Dataset, findings: Findings) -> None:
    for name in (STATE, ACTION):
        if name not in layout.features:
            findings.add(Code.NO_SIGNAL, f"the release has no `{name}`", remedy=_remedy_for(name, layout, dataset))
    # lerobot takes every camera for an input, and then passes on only those that are observations.
    if later := [name for name in layout.cameras if name.startswith("next.")]:
        remedy = f"Leave them out with {_line(dataset, 'drop_features', later)}. They repeat the next row's images."
        for name in later:
            findings.add(Code.NEXT_CAMERA, f"`{name}` is a camera, and no observation", remedy=remedy)
    levels = (dataset, *dataset.sources)
    is_joined = any(ACTION in one.derive and BASE_ACTION in one.derive[ACTION].formula.names for one in levels)
    if {ACTION, BASE_ACTION} <= layout.measurements.keys() and not is_joined:
        arm = dataset.derive[ACTION].value if ACTION in dataset.derive else ACTION
        line = _line(dataset, "derive", {ACTION: f"concat({arm}, {BASE_ACTION})"})
        remedy = f"Join them, as Mobile ALOHA does to train: {line}."
        findings.add(Code.BASE_ACTION, f"`{BASE_ACTION}` is not part of `{ACTION}`", remedy=remedy)


def _line(dataset: Dataset, key: str, entries: Any) -> str:
    """It replaces any line that the dataset has, so it repeats that one's entries."""
    known = dataset.given.get(key)
    return recipe_line(key, [*(known or ()), *entries] if isinstance(entries, list) else (known or {}) | entries)


def _remedy_for(name: str, layout: Layout, dataset: Dataset) -> str | None:
    vectors = [
        one for one, feature in layout.measurements.items() if len(feature.shape) == 1 and "float" in feature.dtype
    ]
    if other := next((one for one in OTHER_NAMES[name] if one in vectors), None):
        line = (
            _line(dataset, "derive", {name: other})
            if dataset.makes(other) or other in dataset.rename.values()
            else _line(dataset, "rename", {other: name})
        )
        return f"lerobot's policies need that name, and openpi's may not. To give it to `{other}`, set {line}."
    of_actions = [one for one in vectors if "action" in one]
    of_state = [
        one
        for one in vectors
        if one not in of_actions and not one.startswith("next.") and any(word in one for word in STATE_WORDS)
    ]
    if parts := (of_actions if name == ACTION else of_state)[:PARTS_SUGGESTED]:
        formula = f"concat({', '.join(map(reference_to, parts))})"
        return f"Make it from the features that it should hold, as in {_line(dataset, 'derive', {name: formula})}."
    if name == ACTION and STATE in vectors:
        line = _line(dataset, "derive", {ACTION: f"next({STATE})"})
        return f"If the robot was commanded by position, the next state can stand in: {line} and `last_row: drop`."
    return None
