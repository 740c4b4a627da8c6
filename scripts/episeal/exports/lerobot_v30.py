"""For lerobot: the release's own files, with a `stats.json` of the training episodes and of relative actions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from episeal.assemble.check import check as check_release
from episeal.assemble.prove import CARD_HEADER, frames_table
from episeal.exports.contract import Export, Written
from episeal.exports.descriptors import ChunkSettings
from episeal.exports.training import Training, in_place, names_of, refuse, relative_positions, vector_named
from episeal.exports.training_proof import Entry, feature_entry, named_chunks, require_relative, with_statistics
from episeal.formats.lerobot import paths
from episeal.model.episode import Recording
from episeal.model.layout import ACTION, STATE, Layout
from episeal.model.recipe_lines import recipe_line
from episeal.statistics.chunks import describe_blocks
from episeal.statistics.exact import MOMENTS, QUANTILES
from episeal.storage import files
from episeal.storage.upgrade import lists_relative_channels

USAGE = "This is a LeRobot v3.0 dataset whose `meta/stats.json` is ready for training with lerobot."


def write(export: Export[ChunkSettings]) -> Written:
    layout, settings, training = export.recording.layout, export.settings, Training(export)
    root, statistics, absolute = export.recording.root, training.statistics, []
    for name in export.manifest.files:
        if name.startswith(("data/", "videos/", "meta/", "scores/")):
            files.share(root / name, export.staging / name)
    if settings.relative:
        relative = relative_positions(
            layout, vector_named(layout, (ACTION,)), vector_named(layout, (STATE,)), settings.relative
        )
        absolute = _absolute_channels(layout, settings.relative)
        training.require_whole_chunk(settings.chunk_length)
        training.require_subtractable(ACTION, STATE, relative, relative)
        origins = in_place(layout.features[ACTION], relative)
        chunks = training.chunks(ACTION, STATE, origins, settings.chunk_length, padded=False)
        described = describe_blocks((block.reshape(-1, len(origins)) for block in chunks), export.staging.parent)
        statistics[ACTION] = {key: described[key].tolist() for key in statistics[ACTION]}
        # lerobot builds its mask from these names, and fails unless they are a plain list.
        info = files.read_json(root, paths.INFO)
        info["features"][ACTION]["names"] = names_of(layout.features[ACTION])
        files.write_json(export.staging / paths.INFO, info)
    files.write_json(export.staging / paths.STATS, statistics)
    return Written(
        export.manifest.episodes, CARD_HEADER, USAGE, frames_table(layout), payload={"absolute": absolute}, training={}
    )


def _absolute_channels(layout: Layout, relative: list[str]) -> list[str]:
    """Return the channels that lerobot must leave absolute. Refuse a selection that lerobot would get wrong."""
    action, state = layout.features[ACTION], layout.features[STATE]
    if state.size < action.size:
        remedy = f"Widen it with {recipe_line('derive', {STATE: f'pad({STATE}, {action.size})'})}."
        refuse(f"lerobot's relative actions need {action.size} channels in `{STATE}`, which has {state.size}", remedy)
    absolute = [name for name in names_of(action) if name not in relative]
    for name in absolute:
        for other in relative:
            if name.lower() in other.lower():
                message = f"lerobot matches parts of names, so leaving `{name}` absolute leaves `{other}` absolute too"
                refuse(message, f"Give `{name}` another name with `derive`, or add it to `relative`.")
    return absolute


def _entries(recording: Recording, settings: ChunkSettings, payload: dict[str, Any]) -> Iterator[Entry]:
    layout, keys = recording.layout, (*MOMENTS, *QUANTILES)
    for name, feature in layout.measurements.items():
        if name == ACTION and settings.relative:
            if lists_relative_channels(payload):
                channels = feature.channel_names
                require_relative([channel not in payload["absolute"] for channel in channels], channels, settings)
            chunks = partial(named_chunks, layout, ACTION, STATE, settings, padded=False)
            yield Entry(paths.STATS, (name,), (*keys, "count"), (feature.size,), chunks)
        else:
            yield feature_entry(layout, name, keys)


check = with_statistics(partial(check_release, skipped_statistics=paths.STATS), _entries)
