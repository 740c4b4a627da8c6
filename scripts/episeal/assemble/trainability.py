"""Warns about a release that is valid, but cannot be trained on as it is. Each remedy is a line for the dataset."""

from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import ACTION, STATE, Layout, Role
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.formulas import reference_to
from episeal.recipe.transforms import Transforms

BASE_ACTION = "base_action"
OTHER_NAMES = {STATE: ("state", "observation.states", "obs"), ACTION: ("actions",)}
STATE_WORDS = ("joint", "qpos", "pose", "eef", "ee_", "gripper", "state", "pos")
PARTS_SUGGESTED = 6


def report_untrainable(layout: Layout, dataset: Dataset, findings: Findings) -> None:
    for name in (STATE, ACTION):
        if name not in layout.features:
            findings.add(Code.NO_SIGNAL, f"the release has no `{name}`", remedy=_remedy_for(name, layout, dataset))
    # lerobot takes every camera for an input, and then passes on only those that are observations.
    later = [name for name in layout.cameras if name.startswith("next.")]
    odd = [name for name in layout.cameras if not name.startswith(("observation.", "next."))]
    renaming = recipe_line("rename", {name: f"observation.images.{name.rpartition('.')[2]}" for name in odd})
    dropping = f"Leave them out with {recipe_line('drop_features', later)}. They repeat the next row's images."
    for name in later + odd:
        remedy = dropping if name in later else f"For lerobot's policies, set {renaming}."
        findings.add(Code.NEXT_CAMERA, f"`{name}` is a camera, but not an observation", remedy=remedy)

    def joins(level: Transforms) -> bool:
        return ACTION in level.derive and BASE_ACTION in level.derive[ACTION].formula.names

    is_joined = joins(dataset) or all(map(joins, dataset.sources))
    if {ACTION, BASE_ACTION} <= layout.measurements.keys() and not is_joined:
        arm = dataset.derive[ACTION].value if ACTION in dataset.derive else ACTION
        line = recipe_line("derive", {ACTION: f"concat({arm}, {BASE_ACTION})"})
        remedy = f"Join them, as Mobile ALOHA does to train: {line}."
        findings.add(Code.BASE_ACTION, f"`{BASE_ACTION}` is not part of `{ACTION}`", remedy=remedy)


def _remedy_for(name: str, layout: Layout, dataset: Dataset) -> str | None:
    vectors = [
        one for one, feature in layout.measurements.items() if len(feature.shape) == 1 and "float" in feature.dtype
    ]
    if other := next((one for one in OTHER_NAMES[name] if one in vectors), None):
        line = (
            recipe_line("derive", {name: other})
            if dataset.transform or other in dataset.derive or other in dataset.rename.values()
            else recipe_line("rename", {other: name})
        )
        return f"lerobot's policies need that name, but openpi's may not. To use it for `{other}`, set {line}."
    # An action that was a dictionary has parts of any type, such as a flag for the gripper.
    of_dictionary = [
        one for one, feature in layout.measurements.items() if one.startswith(f"{ACTION}.") and len(feature.shape) == 1
    ]
    if name == ACTION and of_dictionary:
        line = recipe_line("derive", {ACTION: f"concat({', '.join(map(reference_to, of_dictionary))})"})
        return f"Join its parts, in the order that your policy expects, as in {line}."
    of_actions = [one for one in vectors if "action" in one]
    of_state = [
        one
        for one in vectors
        if one not in of_actions and layout.roles[one] is Role.MEASUREMENT and any(word in one for word in STATE_WORDS)
    ]
    if parts := (of_actions if name == ACTION else of_state)[:PARTS_SUGGESTED]:
        formula = f"concat({', '.join(map(reference_to, parts))})"
        return f"Make it from the features that it should hold, as in {recipe_line('derive', {name: formula})}."
    if name == ACTION and STATE in vectors:
        line = recipe_line("derive", {ACTION: f"next({STATE})"})
        return f"For a position-controlled robot, use the next state as the action: {line} and `last_row: drop`."
    return None
