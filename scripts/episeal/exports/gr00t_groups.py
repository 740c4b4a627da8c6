"""GR00T's groups of channels, and which of them can be relative."""

import itertools
from typing import Any, NamedTuple

from episeal.exports.training import ACTION_NAMES, STATE_NAMES, names_of, refuse, relative_positions, vector_named
from episeal.formats.lerobot import modality, paths
from episeal.model.episode import Recording
from episeal.model.layout import Layout
from episeal.model.names import suggestion

CORRECT = "Correct the sources' meta/modality.json, or remove it to get groups that follow `relative`."


class Group(NamedTuple):
    """A slice of a feature's channels.

    `names` is empty if the channels have no names. `is_plain` is false for a rotation, or for values that are already
    differences.
    """

    feature: str
    channels: range
    names: list[str]
    is_plain: bool


def groups_in(described: Any, section: str, layout: Layout) -> dict[str, Group]:
    return {
        name: Group(
            feature,
            range(entry["start"], entry["end"]),
            names_of(layout.all_features[feature])[entry["start"] : entry["end"]],
            entry.get("absolute", True) and not entry.get("rotation_type"),
        )
        for where, name, feature, entry in modality.entries(described)
        if where == section
    }


def described_for(recording: Recording, relative: list[str]) -> dict[str, Any]:
    """Return the content of modality.json: the sources' own sections, with defaults for any that are missing."""
    layout, own = recording.layout, recording.documents.get("modality")
    described = modality.default_for(layout)
    own = {key: value for key, value in own.items() if value} if isinstance(own, dict) else {}
    for section, names in (("state", STATE_NAMES), ("action", ACTION_NAMES)):
        if section not in own:
            vector_named(layout, names)
    if not {"state", "action"} & own.keys() and (channels := [name for name in relative if name != "action"]):
        described |= _cut(layout, channels)
    described |= own
    for section in modality.DEFAULT_KEYS:
        if not (
            isinstance(groups := described[section], dict) and all(isinstance(one, dict) for one in groups.values())
        ):
            refuse(f"`{section}` is not a mapping of groups", CORRECT, paths.MODALITY)
    for misfit in modality.misfits(described, layout.all_features):
        refuse(misfit, CORRECT, paths.MODALITY)
    for section, name, key, entry in modality.entries(described):
        feature = layout.all_features[key]
        needed, fits = {
            "video": ("a video camera", key in layout.videos),
            "annotation": ("a column of integers", feature.dtype.startswith(("int", "uint"))),
        }.get(section, ("a numeric vector", feature.is_numeric and len(feature.shape) == 1))
        if not fits:
            refuse(f"{section}.{name} describes `{key}`, which is not {needed}", CORRECT, paths.MODALITY)
        if section == "video":  # without this key, N1 looks for a camera with the group's bare name
            entry["original_key"] = key
    return described


def _cut(layout: Layout, relative: list[str]) -> dict[str, Any]:
    """Split the state and the action into groups wherever relative channels begin or end.

    GR00T can make only a whole group relative.
    """
    state, action = vector_named(layout, STATE_NAMES), vector_named(layout, ACTION_NAMES)
    positions, described = relative_positions(layout, action, state, relative), dict[str, Any]()
    for section, name in (("state", state), ("action", action)):
        runs = [list(run) for _, run in itertools.groupby(range(layout.features[name].size), positions.__contains__)]
        described[section] = {
            f"channels_{run[0]}_to_{run[-1]}": {"start": run[0], "end": run[-1] + 1, "original_key": name}
            for run in runs
        }
    return described


def partner_of(name: str, group: Group, states: dict[str, Group]) -> str | None:
    """Return the state group with the same channels. If the channels have no names, the group names must match."""
    for other in sorted(states, key=lambda other: other != name):
        is_same = states[other].names == group.names and len(states[other].channels) == len(group.channels)
        if is_same and group.is_plain and states[other].is_plain and (group.names or other == name):
            return other
    return None


def chosen_pairs(relative: list[str], actions: dict[str, Group], states: dict[str, Group]) -> dict[str, str]:
    """Map each action group that `relative` selects, by its name or by its channels, to its state group."""
    channels = [name for group in actions.values() for name in group.names]
    for name in relative:
        if name not in actions and name not in channels:
            hint = suggestion(name, [*actions, *channels])
            refuse(
                f"`relative` has `{name}`, which is no group or channel of the action: {hint}", "Correct `relative`."
            )
    pairs, loose = {}, set(relative) - actions.keys()
    for name, group in actions.items():
        if name not in relative and loose.isdisjoint(group.names):
            continue
        if name not in relative and (rest := [one for one in group.names if one not in relative]):
            message = f"GR00T makes the whole group `{name}` relative, and `relative` lacks its channel `{rest[0]}`"
            refuse(message, f"Write `{name}` in `relative`, or remove its channels from there.", paths.MODALITY)
        if (partner := partner_of(name, group, states)) is None:
            cause = (
                "no state group has the same channel names" if group.is_plain else "it is a rotation or a difference"
            )
            remedy = "Remove it from `relative`, or give the state and the action the same channels with `derive`."
            refuse(f"the action group `{name}` cannot be relative, as {cause}", remedy, paths.MODALITY)
        pairs[name] = partner
    return pairs
