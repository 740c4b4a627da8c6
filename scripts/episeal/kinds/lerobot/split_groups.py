"""The value that decides an episode's split. No trim, formula or label may move an episode to another split."""

from dataclasses import replace

import numpy as np

from episeal.checks.fingerprints import rows_digest
from episeal.model.episode import Episode, Recording
from episeal.recipe.dataset import Dataset
from episeal.recipe.dropping import dropped_from
from episeal.recipe.source import Source


def split_group(named: Episode, recording: Recording, source: Source, dataset: Dataset) -> str:
    """Returns a checksum of the episode's values before those transforms. Released splits depend on it.

    Dropped features do not count, unless no float feature would be left to tell episodes apart.
    """
    layout, dropped = recording.layout, dropped_from(dataset, source)
    own = {
        name: one for name, one in layout.features.items() if recording.origins[name].name not in recording.traits.extra
    }
    layout = layout.model_copy(update={"features": own})
    kept = {name: one for name, one in layout.features.items() if recording.origins[name].name not in dropped}
    if any("float" in feature.dtype for feature in kept.values()):
        layout = layout.model_copy(update={"features": kept})
    stride = round(layout.fps / (dataset.fps or layout.fps))
    if stride > 1 and stride * (dataset.fps or 0) == layout.fps:
        named = replace(named, rows=named.rows.take(np.arange(0, named.frames, stride)))
    return rows_digest(named, layout)
