"""The card of an RLDS export. The names in it have only letters, digits and underscores, so they need no escaping."""

import re
from collections.abc import Mapping

from episeal.exports.rlds_keys import DESCRIPTION, VERSION, Keys
from episeal.model.findings import counted
from episeal.model.layout import ACTION, STATE
from episeal.recipe.splits import TRAIN

VALIDATION = "val"
MOST_WITHOUT_A_TAIL = 10  # with this many episodes or fewer, TFDS rounds the last 5% to zero episodes
ENCODINGS = {7: "EEF_POS", 10: "EEF_R6"}  # OpenVLA's, by the number of channels
WRIST = re.compile(r"wrist|hand|gripper", re.IGNORECASE)
USAGE = (
    "This is an RLDS dataset at {fps:g} steps a second, for TensorFlow Datasets, OpenVLA and Octo. Open it with "
    f'`tfds.builder("{{name}}", data_dir=THIS_FOLDER)`. `{DESCRIPTION}` gives the key of each feature.'
)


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


def training(name: str, keys: Keys, splits: Mapping[str, int], errors: Mapping[str, float]) -> dict[str, object]:
    """Return what the template `training-rlds.md` needs."""
    cameras = [leaf.path.removeprefix("observation/") for leaf in keys.images.values() if leaf.shape[2] == 3]
    wrist = next((camera for camera in cameras if WRIST.search(camera)), None) if cameras[1:] else None
    primary, secondary, *_ = (*(camera for camera in cameras if camera != wrist), None, None)
    return {
        "name": name,
        "folder": f"{name}/{VERSION}",
        "notes": _notes(keys, splits, errors),
        "cameras": (primary, secondary, wrist),
        "state": "state" if STATE in keys.of_features else None,
        "encoding": ENCODINGS.get(keys.of_features[ACTION].shape[0]),
        "width": keys.of_features[ACTION].shape[0],
    }
