"""The value that decides an episode's split. No trim, formula or label may move an episode to another split."""

from dataclasses import replace

import numpy as np

from episeal.checks.fingerprints import rows_digest
from episeal.model.episode import Episode, Recording


def split_group(named: Episode, recording: Recording, dropped: frozenset[str], fps: float | None) -> str:
    """Returns a checksum of the episode's values before those transforms. Released splits depend on it.

    `dropped` features do not count, unless no float feature would be left to tell episodes apart.
    """
    layout = recording.layout
    own = {
        name: one for name, one in layout.features.items() if recording.origins[name].name not in recording.traits.extra
    }
    layout = layout.model_copy(update={"features": own})
    kept = {name: one for name, one in layout.features.items() if recording.origins[name].name not in dropped}
    if any("float" in feature.dtype for feature in kept.values()):
        layout = layout.model_copy(update={"features": kept})
    stride = round(layout.fps / (fps or layout.fps))
    if stride > 1 and stride * (fps or 0) == layout.fps:
        named = replace(named, rows=named.rows.take(np.arange(0, named.frames, stride)))
    return rows_digest(named, layout)
