"""For openpi: LeRobot v2.1, with the statistics that its `compute_norm_stats.py` estimates."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from episeal.exports import lerobot_v21
from episeal.exports.contract import Export, Written
from episeal.exports.descriptors import ChunkSettings
from episeal.exports.training import (
    ACTION_NAMES,
    STATE_NAMES,
    Training,
    in_place,
    refuse,
    relative_positions,
    vector_named,
)
from episeal.exports.training_proof import (
    Entry,
    column,
    named_chunks,
    require_relative,
    trained_robots,
    with_statistics,
)
from episeal.formats.lerobot.paths import ROBOTS, is_robot_name
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.statistics.chunks import describe_blocks
from episeal.storage import files
from episeal.storage.upgrade import has_statistics_of_robots, lists_relative_channels

NORM_STATS = "assets/norm_stats.json"
OF_A_ROBOT = "assets/robots/{}/norm_stats.json"
KEYS = ("mean", "std", "q01", "q99")
MODEL_CHANNELS = 32
USAGE = "This is a LeRobot v2.1 dataset with normalisation statistics for openpi."


def write(export: Export[ChunkSettings]) -> Written:
    layout, settings, training = export.recording.layout, export.settings, Training(export)
    state, action = vector_named(layout, STATE_NAMES), vector_named(layout, ACTION_NAMES)
    relative = relative_positions(layout, action, state, settings.relative)
    training.require_subtractable(action, state, relative, relative)
    widths = {name: layout.features[name].size for name in (state, action)}
    too_wide = {name: width for name, width in widths.items() if width > MODEL_CHANNELS}
    for name, width in too_wide.items():
        message = f"`{name}` has {width} channels, and pi0_base takes {MODEL_CHANNELS}"
        remedy = f"Choose at most {MODEL_CHANNELS} channels with `derive`, or train a model with a larger `action_dim`."
        export.findings.add(Code.TRAINER_LIMIT, message, remedy=remedy)
    written = lerobot_v21.write(export)
    origins = in_place(layout.features[action], relative)

    def described(name: str, origins: dict[int, int | None], horizon: int, episodes: list[int]) -> dict[str, Any]:
        chunks = training.chunks(name, state, origins, horizon, padded=True, episodes=episodes)
        summary = describe_blocks((block.reshape(-1, len(origins)) for block in chunks), export.staging.parent)
        return {key: summary[key].tolist() for key in KEYS}

    statistics = {
        "state": {key: training.statistics[state][key] for key in KEYS},
        "actions": described(action, origins, settings.chunk_length, training.episodes),
    }
    files.write_json(export.staging / NORM_STATS, {"norm_stats": statistics})
    robots = _episodes_of_robots(export.recording, training.episodes)
    for robot, episodes in robots.items():
        statistics = {
            "state": described(state, in_place(layout.features[state], []), 1, episodes),
            "actions": described(action, origins, settings.chunk_length, episodes),
        }
        files.write_json(export.staging / OF_A_ROBOT.format(robot), {"norm_stats": statistics})
    # openpi applies the mask to as many channels of the state, which may have fewer than the action.
    mask = [channel in relative for channel in range(max(relative, default=-1) + 1)]
    assert written.read_back
    return replace(
        written,
        usage=USAGE,
        read_back=with_statistics(written.read_back, _entries),
        payload={"mask": mask, "robots": list(robots)},
        training={"state": state, "action": action, "too_wide": too_wide},
    )


def _episodes_of_robots(recording: Recording, training: list[int]) -> dict[str, list[int]]:
    """Return the training episodes of each robot that has any, if the release has several robots."""
    robots = recording.documents.get("robots", {}).get("robots", {})
    if not all(map(is_robot_name, robots)):
        refuse("a robot's name is not one that episeal gives", "Run `audit`, which repairs the release.", ROBOTS)
    by_robot = {name: sorted(set(robot["episodes"]).intersection(training)) for name, robot in robots.items()}
    return {name: episodes for name, episodes in by_robot.items() if episodes and len(robots) > 1}


def _entries(recording: Recording, settings: ChunkSettings, payload: dict[str, Any]) -> Iterator[Entry]:
    layout = recording.layout
    state, action = vector_named(layout, STATE_NAMES), vector_named(layout, ACTION_NAMES)
    if lists_relative_channels(payload):
        channels = layout.features[action].channel_names
        require_relative(payload["mask"] + [False] * (len(channels) - len(payload["mask"])), channels, settings)
    groups: dict[str, set[int] | None] = {NORM_STATS: None}
    if has_statistics_of_robots(payload):
        robots = trained_robots(recording)
        if sorted(payload["robots"]) != sorted(robots):
            raise ValueError("the card's robots are not those of the training episodes")
        groups |= {OF_A_ROBOT.format(robot): episodes for robot, episodes in robots.items()}
    states = partial(column, state)
    chunks = partial(named_chunks, layout, action, state, settings, padded=True)
    for file, episodes in groups.items():
        yield Entry(file, ("norm_stats", "state"), KEYS, (layout.features[state].size,), states, episodes)
        yield Entry(file, ("norm_stats", "actions"), KEYS, (layout.features[action].size,), chunks, episodes)


check = with_statistics(lerobot_v21.check, _entries)
