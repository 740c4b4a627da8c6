"""For GR00T: LeRobot v2.1 with H.264 video, and with statistics in the form that the chosen version reads."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from episeal.assemble.check import check as check_release
from episeal.assemble.check import open_release
from episeal.exports import lerobot_v21
from episeal.exports.contract import Export, Written
from episeal.exports.descriptors import Gr00tSettings
from episeal.exports.gr00t_groups import Group, chosen_pairs, described_for, groups_in, partner_of
from episeal.exports.training import Training, refuse
from episeal.exports.training_proof import SIX, Entry, chunk_values, feature_entry, training_episodes, with_statistics
from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings, counted
from episeal.model.layout import CAMERA_AXES, PERSISTENT, Layout
from episeal.model.manifest import Manifest
from episeal.model.subtasks import ANNOTATION
from episeal.statistics.chunks import describe_blocks
from episeal.storage import files
from episeal.storage.upgrade import lists_relative_channels
from episeal.video.packets import Packets
from episeal.work.contract import Check, Examined

RELATIVE_STATS, TRAIN_EPISODES = "meta/relative_stats.json", "meta/splits/train.episodes.jsonl"
CODEC = "h264"
USAGE = "This is a LeRobot v2.1 dataset for GR00T {}, with H.264 video."


def write(export: Export[Gr00tSettings]) -> Written:
    layout, settings, training = export.recording.layout, export.settings, Training(export)
    for name in layout.cameras:
        if name not in layout.videos:
            remedy = "Set `images_to_video: true`. Depth stays images even then, so add it to `drop_features`."
            refuse(f"GR00T reads only video, and `{name}` holds images", remedy)
    described = described_for(export.recording, settings.relative)
    states, actions = groups_in(described, "state", layout), groups_in(described, "action", layout)
    chosen = chosen_pairs(settings.relative, actions, states)
    pairs = dict(chosen)
    for name, partner in chosen.items():
        training.require_subtractable(*_operands(actions[name], states[partner]))
    too_short = _count_short_episodes(export, training) if settings.reads_relative_statistics else 0
    if settings.reads_relative_statistics and not chosen:
        for name, group in actions.items():
            other = partner_of(name, group, states)
            if other and not training.first_jump(*_operands(group, states[other])):
                pairs[name] = other
    features = _described_features(layout, described, settings)

    if PERSISTENT in layout.features:
        of_subtasks = {ANNOTATION.removeprefix("annotation."): {"original_key": ANNOTATION}}
        described["annotation"] = described["annotation"] | of_subtasks

    written = lerobot_v21.write(export, codec=CODEC, groups=described, skipped_statistics=paths.STATS, annotates=True)
    info = files.read_json(export.staging, paths.INFO)
    for camera in layout.videos:  # N1 finds the axes by name, and `channel` makes it assume an older info.json
        info["features"][camera]["names"] = CAMERA_AXES
    files.write_json(export.staging / paths.INFO, info)
    _write_statistics(
        export.staging / paths.STATS,
        {name: {key: training.statistics[name][key] for key in SIX} for name in features},
        {
            name: {"feature": name} | layout.all_features[name].model_dump(include={"dtype", "shape"})
            for name in features
        },
        settings,
    )
    if pairs:
        _write_statistics(
            export.staging / RELATIVE_STATS,
            {name: _relative(export, training, actions[name], states[partner]) for name, partner in pairs.items()},
            {name: _group_identity(name, partner, settings.chunk_length) for name, partner in pairs.items()},
            settings,
        )
    if training.has_splits:
        wanted, listed = set(training.episodes), files.read_json_lines(export.staging, paths.EPISODES_V2)
        lerobot_v21.write_lines(
            export.staging / TRAIN_EPISODES, (one for one in listed if one["episode_index"] in wanted)
        )
    assert written.read_back
    return replace(
        written,
        usage=USAGE.format(settings.gr00t_version),
        read_back=_checking(written.read_back),
        payload=written.payload | {"relative_groups": pairs, "chosen_groups": list(chosen)},
        training={"groups": described, "too_short": too_short},
    )


def _operands(action: Group, state: Group) -> tuple[str, str, range, range]:
    return action.feature, state.feature, action.channels, state.channels


def _count_short_episodes(export: Export[Gr00tSettings], training: Training) -> int:
    """From N1.6 on, GR00T takes no sample from an episode that is shorter than the horizon."""
    horizon = export.settings.chunk_length
    training.require_whole_chunk(horizon)
    if count := training.shorter_than(horizon):
        message = f"GR00T skips {counted(count, 'training episode')} with fewer frames than the horizon of {horizon}"
        remedy = "Lower `horizon`, or leave such episodes out with `min_frames`."
        export.findings.add(Code.TRAINER_LIMIT, message, remedy=remedy)
    return count


def _described_features(layout: Layout, described: Any, settings: Gr00tSettings) -> list[str]:
    """Return the features that need statistics.

    Later GR00T versions need every float feature. N1 also needs any other feature that a group takes channels from.
    """
    floats = [name for name, feature in layout.all_features.items() if feature.dtype.startswith("float")]
    sliced = [
        group.feature for section in ("state", "action") for group in groups_in(described, section, layout).values()
    ]
    others = [name for name in dict.fromkeys(sliced) if name not in floats]
    if others and settings.version == "N1.7":
        refuse(f"GR00T N1.7 needs floats for its statistics, and `{others[0]}` has none", "Convert it with `derive`.")
    return floats + others


def _relative(export: Export[Gr00tSettings], training: Training, action: Group, state: Group) -> dict[str, Any]:
    origins: dict[int, int | None] = dict(zip(action.channels, state.channels, strict=True))
    chunks = training.chunks(action.feature, state.feature, origins, export.settings.chunk_length, padded=False)
    described = describe_blocks(chunks, export.staging.parent)
    return {key: described[key].tolist() for key in SIX}


def _group_identity(name: str, partner: str, horizon: int) -> dict[str, Any]:
    """Return the settings from which GR00T fingerprints a group. They must match the configuration in the card."""
    return {
        "embodiment_tag": "new_embodiment",
        "action_key": name,
        "action_delta_indices": list(range(horizon)),
        "state_delta_indices": [0],
        "rep": "RELATIVE",
        "type": "NON_EEF",
        "format": "DEFAULT",
        "state_key": None if partner == name else partner,
    }


def _write_statistics(path: Path, entries: dict[str, Any], identities: dict[str, Any], settings: Gr00tSettings) -> None:
    """Write a statistics file, with fingerprints only for N1.7.

    N1.7 recomputes any entry that lacks its fingerprint. N1 recomputes the statistics if the file has fingerprints.
    """
    if settings.version == "N1.7":
        texts = {name: json.dumps(one, sort_keys=True, separators=(",", ":")) for name, one in identities.items()}
        digests = {name: f"sha256:{hashlib.sha256(text.encode()).hexdigest()}" for name, text in texts.items()}
        entries = entries | {"__fingerprints__": digests}
    files.write_text(path, json.dumps(entries, indent=4))  # GR00T's own format, so its rewrite changes no byte


def _group_chunks(action: Group, state: Group, horizon: int, episode: Episode) -> Iterator[NDArray[Any]]:
    commanded, measured = (to_numpy(episode.rows[one.feature])[:, one.channels] for one in (action, state))
    return chunk_values(commanded, measured, horizon, padded=False)


def _entries(recording: Recording, settings: Gr00tSettings, payload: dict[str, Any]) -> Iterator[Entry]:
    layout, described, horizon = recording.layout, recording.documents["modality"], settings.chunk_length
    for name in _described_features(layout, described, settings):
        yield feature_entry(layout, name, SIX)
    for name, group in groups_in(described, "action", layout).items() if lists_relative_channels(payload) else ():
        if (name in payload["chosen_groups"]) == set(settings.relative).isdisjoint([name, *group.names]):
            raise ValueError("the card's relative groups are not those of `relative`")
    for name, partner in dict(payload["relative_groups"]).items():
        action, state = groups_in(described, "action", layout)[name], groups_in(described, "state", layout)[partner]
        if action.names != state.names:
            raise ValueError(f"the groups `{name}` and `{partner}` have different channels")
        chunks = partial(_group_chunks, action, state, horizon)
        yield Entry(RELATIVE_STATS, (name,), SIX, (horizon, len(action.channels)), chunks)
    if (recording.root / "meta/splits").is_dir():
        listed = files.read_json_lines(recording.root, paths.EPISODES_V2)
        if files.read_json_lines(recording.root, TRAIN_EPISODES) != [
            listed[one] for one in training_episodes(recording)
        ]:
            raise ValueError(f"{TRAIN_EPISODES} does not list the training episodes")


def _checking(check_dataset: Check) -> Check:
    def check(root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
        examined = check_dataset(root, manifest, findings, full=full, threads=threads)
        for name in sorted(open_release(root, None, Findings()).used_files):
            with findings.catching():
                if name.startswith("videos/") and (codec := Packets.scan(root / name, name).stream.codec) != CODEC:
                    findings.add(Code.EXPORT_FEATURE, f"it is {codec}, and GR00T needs H.264", file=name)
        examined.checked.append("that every video is H.264")
        return examined

    return with_statistics(check, _entries)


check = _checking(partial(check_release, skipped_statistics=paths.STATS))
