"""What the preview draws: the kept frames, and each channel's values over the source's frames."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.preview.trial import Stage

MOST_CHANNELS = 64  # plotted of one feature
MOST_POINTS = 400  # of one line
HEIGHT = 100


class Plot(NamedTuple):
    """One channel. `lines` are the points of SVG polylines, one for each kept range."""

    name: str
    least: float
    most: float
    lines: list[str]


def values_of(stage: Stage, feature: str) -> NDArray[Any]:
    """Returns an array of the shape (rows, channels)."""
    return to_numpy(stage.episode.rows[feature]).reshape(stage.episode.frames, -1)


def plots_of(stage: Stage, feature: str) -> list[Plot]:
    described = stage.recording.layout.features[feature]
    names = described.channel_names
    if len(described.shape) > 1:
        names = [str(list(place)) for place in itertools.islice(np.ndindex(*described.shape), MOST_CHANNELS)]
    frames = stage.episode.source_rows
    pieces = np.split(np.arange(len(frames)), stage.episode.joins)
    bucket = math.ceil(2 * len(frames) / MOST_POINTS)
    plots = []
    for name, values in zip(names, values_of(stage, feature)[:, :MOST_CHANNELS].T.astype(np.float64), strict=False):
        is_finite = np.isfinite(values)  # the recipe may cut or mend the others
        least, most = (values[is_finite].min(), values[is_finite].max()) if is_finite.any() else (math.nan, math.nan)
        heights = (values - least) / (most - least) if most > least else np.full(len(values), 0.5)
        shown = (_extremes(rows[is_finite[rows]], values, bucket) for rows in pieces)
        lines = [_points(frames[rows], heights[rows]) for rows in shown if len(rows)]
        plots.append(Plot(name, float(least), float(most), lines))
    return plots


def _extremes(rows: NDArray[np.intp], values: NDArray[np.float64], bucket: int) -> NDArray[np.intp]:
    """Thins rows to their ends and to the lowest and highest of each bucket, so that no spike is lost."""
    if bucket <= 2 or not len(rows):
        return rows
    buckets = np.pad(rows, (0, -len(rows) % bucket), "edge").reshape(-1, bucket)
    each = np.arange(len(buckets))
    lowest = buckets[each, values[buckets].argmin(axis=1)]
    highest = buckets[each, values[buckets].argmax(axis=1)]
    return np.unique([rows[0], *lowest, *highest, rows[-1]])


def _points(frames: NDArray[np.intp], heights: NDArray[np.float64]) -> str:
    downwards = np.rint(HEIGHT * (1 - heights)).astype(int)
    return " ".join(f"{x},{y}" for x, y in zip(frames.tolist(), downwards.tolist(), strict=True))
