"""Finds values that would make a loss NaN, or that a trainer cannot load."""

from collections.abc import Iterator

import numpy as np

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.layout import Layout

LARGEST_VALUE = 1e140  # beyond it, the sum of squares is infinite


def check(episode: Episode, layout: Layout) -> Iterator[str]:
    floats = {
        name: to_numpy(episode.rows[name]) for name, feature in layout.measurements.items() if "float" in feature.dtype
    }
    if "timestamp" in episode.counters:
        floats["timestamp"] = episode.counters["timestamp"][:, None]
    for name, values in floats.items():
        if not (finite := np.abs(values) < LARGEST_VALUE if values.dtype == np.float64 else np.isfinite(values)).all():
            row, *_, channel = first = np.argwhere(~finite)[0]
            what = "NaN" if np.isnan(value := values[tuple(first)]) else "infinite" if np.isinf(value) else f"{value:g}"
            channel_name = layout.all_features[name].channel_names[channel]
            others = f", and {more:,} more values are not finite" if (more := (~finite).sum() - 1) else ""
            yield f"`{name}` is {what} in row {episode.source_rows[row]}, channel {channel_name}{others}"


def check_integers(episode: Episode, layout: Layout) -> Iterator[str]:
    """Report integers that do not fit int64, to which torch converts all integers."""
    for name, feature in layout.features.items():
        if (
            feature.dtype == "uint64"
            and name not in layout.labels
            and (largest := int(to_numpy(episode.rows[name]).max())) >= 2**63
        ):
            yield f"`{name}` holds {largest}"
