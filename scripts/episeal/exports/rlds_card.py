"""The card of an RLDS export. The names in it have only letters, digits and underscores, so they need no escaping."""

import json
import re
from collections.abc import Mapping

from episeal.exports.rlds_keys import DESCRIPTION, VERSION, Keys
from episeal.model.findings import counted
from episeal.model.layout import ACTION, STATE
from episeal.recipe.splits import TRAIN

VALIDATION = "val"
ACTION_ENCODINGS = {7: "EEF_POS", 10: "EEF_R6"}
MOST_WITHOUT_A_TAIL = 10  # with this many episodes or fewer, TFDS rounds the last 5% to zero episodes
WRIST = re.compile(r"wrist|hand|gripper", re.IGNORECASE)

USAGE = """\
This is an RLDS dataset at {fps:g} steps a second, for TensorFlow Datasets, OpenVLA and Octo. Open it with
`tfds.builder("{name}", data_dir=THIS_FOLDER)`. `{description}` gives the key of each of the release's features.

{notes}

## Training without changing this folder

OpenVLA and Octo write `dataset_statistics_*.json` beside the shards, and `episeal check` then finds a file that
was not sealed. Give them a folder of links as their data directory. Run this here:

```sh
mkdir -p ~/tensorflow_datasets/{name}/{version}
ln -s "$PWD/{name}/{version}/"* ~/tensorflow_datasets/{name}/{version}/
```

Start from an empty folder for each new export, or the loaders use the statistics of the last one.

## OpenVLA

{actions} Check which camera is which.

```python
# prismatic/vla/datasets/rlds/oxe/configs.py, in OXE_DATASET_CONFIGS
"{name}": {{
    "image_obs_keys": {images},
    "depth_obs_keys": {{"primary": None, "secondary": None, "wrist": None}},
    "state_obs_keys": [{state}],
    "state_encoding": StateEncoding.NONE,  # or POS_EULER, POS_QUAT or JOINT
    "action_encoding": ActionEncoding.{encoding},
}},
# prismatic/vla/datasets/rlds/oxe/transforms.py, in OXE_STANDARDIZATION_TRANSFORMS
"{name}": lambda trajectory: trajectory,
```

## Octo

```python
# in the configuration's dataset_kwargs
"name": "{name}",
"data_dir": os.path.expanduser("~/tensorflow_datasets"),
"image_obs_keys": {octo_images},
"proprio_obs_key": {state},
"language_key": "language_instruction",
"standardize_fn": None,
"action_normalization_mask": [True] * {width},  # False for a gripper that is only open or closed
```"""


def validation_trouble(splits: Mapping[str, int]) -> str | None:
    if TRAIN not in splits:
        return f"it has no split `{TRAIN}`"
    if VALIDATION not in splits and splits[TRAIN] <= MOST_WITHOUT_A_TAIL:
        return f"it has no split `{VALIDATION}`, and the last 5% of `{TRAIN}`, which stands in for it, is empty"
    return None


def _notes(keys: Keys, splits: Mapping[str, int], errors: Mapping[str, float]) -> list[str]:
    sizes = (f"`{name}` ({counted(count, 'episode')})" for name, count in splits.items())
    notes = [f"Its splits are {', '.join(sizes)}."]
    if trouble := validation_trouble(splits):
        notes.append(f"OpenVLA's and Octo's loaders will fail, as {trouble}.")
    elif VALIDATION not in splits:
        notes.append(f"Without a split `{VALIDATION}`, OpenVLA and Octo hold out the last 5% of `{TRAIN}` to validate.")
    notes += (
        f"`{keys.of_features[name].path}` became float32, with an error of at most {error:.3g}."
        for name, error in errors.items()
    )
    if keys.left_out:
        notes.append(f"`{DESCRIPTION}` lists {counted(len(keys.left_out), 'feature')} that the export leaves out.")
    return notes


def _python(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_python(key)}: {_python(one)}" for key, one in value.items()) + "}"
    return "None" if value is None else json.dumps(value)


def usage(name: str, fps: float, keys: Keys, splits: Mapping[str, int], errors: Mapping[str, float]) -> str:
    cameras = [leaf.path.removeprefix("observation/") for leaf in keys.images.values() if leaf.shape[2] == 3]
    wrist = next((camera for camera in cameras if WRIST.search(camera)), None) if cameras[1:] else None
    primary, secondary, *_ = (*(camera for camera in cameras if camera != wrist), None, None)
    width = keys.of_features[ACTION].shape[0]
    actions = "OpenVLA takes only end-effector actions of 7 or 10 values, with the gripper last. " + (
        "Check that these are such, and add these entries to its source."
        if width in ACTION_ENCODINGS
        else f"These have {width}, so change them with `derive` before you add these entries to its source."
    )
    return USAGE.format(
        name=name,
        version=VERSION,
        fps=fps,
        description=DESCRIPTION,
        notes="\n".join(f"- {note}" for note in _notes(keys, splits, errors)),
        actions=actions,
        images=_python({"primary": primary, "secondary": secondary, "wrist": wrist}),
        octo_images=_python({"primary": primary, "wrist": wrist}),
        state=_python("state" if STATE in keys.of_features else None),
        encoding=ACTION_ENCODINGS.get(width, "EEF_POS"),
        width=width,
    )
