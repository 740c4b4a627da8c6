"""Works out which picture each row must have under `delay`. comparison.py says why this is separate."""

import bisect
import statistics
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.checks.lineage import Lineage
from episeal.model.columns import from_numpy, image_column, to_numpy
from episeal.model.episode import Episode, PictureStream, Window
from episeal.model.timing import SECOND, Timing

NONE = -(2**63)  # in place of the row or stamp of a picture that does not exist


class Later(NamedTuple):
    """For each of the reader's rows, the row whose picture it must get. For a timed `stream`, its sample's stamp."""

    pictures: NDArray[np.int64]
    stream: int | None = None


def later_pictures(read: Episode, lineage: Lineage, fps: float) -> Later:
    column = lineage.parts[0][0]
    if timing := read.timing:
        stream = [stream.feature for stream in timing.streams].index(column.removeprefix("/"))
        return Later(np.array(_stamps(timing, stream, lineage.delay, column in read.windows)), stream)
    borders = np.arange(read.frames + 1) - 0.5 + 1e-9
    rows = np.searchsorted(borders, np.arange(read.frames) + lineage.delay * fps) - 1
    return Later(np.where((rows >= 0) & (rows < read.frames), rows, NONE))


def _stamps(timing: Timing, number: int, seconds: float, is_window: bool) -> list[int]:
    stream, used = timing.streams[number], timing.used[:, number].tolist()
    start, end = min(timing.span.start, used[0]), max(timing.span.end, used[-1])
    own = used if is_window else stream.times[(stream.times >= start) & (stream.times <= end)].tolist()
    reach = int(statistics.median([after - before for before, after in pairwise(own)] or [0])) // 2
    cameras = [place for place, other in enumerate(timing.streams) if other.is_camera]
    stamps = []
    for moment in (timing.used[:, cameras[0]] if cameras else timing.ticks).tolist():
        wanted = moment + round(seconds * SECOND)
        place = bisect.bisect_left(own, wanted)
        distance, stamp = min((abs(time - wanted), time) for time in own[max(place - 1, 0) : place + 1])
        is_outside = wanted <= own[0] - reach or (wanted > own[-1] + reach and not stream.until_end)
        stamps.append(NONE if is_outside or distance > stream.max_age * SECOND else stamp)
    return stamps


def shown_in(read: Episode, lineage: Lineage, later: Later, rows: NDArray[Any]) -> tuple[Episode, NDArray[Any]]:
    """Return an episode like the reader's, and those of its rows whose pictures the given rows must have."""
    column, timing, wanted = lineage.parts[0][0], read.timing, later.pictures[rows]
    if timing is None or later.stream is None:
        return read, wanted
    video, own = read.videos.get(column), timing.used[:, later.stream]
    if isinstance(video, Window):
        return read, own.searchsorted(wanted)
    if isinstance(video, PictureStream):
        used = timing.used.copy()
        used[rows, later.stream] = wanted
        # The clip's cache key must cover these samples, which may lie in other image files than the reader's.
        video = video._replace(selection=[video.selection, wanted.tolist()], files=())
        return replace(read, videos={column: video}, timing=timing._replace(used=used)), rows
    samples = [timing.samples.row(column.removeprefix("/"), [stamp]) for stamp in wanted.tolist()]
    if lineage.original.is_numeric:
        cells = from_numpy(np.stack(samples).reshape(-1, *to_numpy(read.rows[column]).shape[1:]))
    else:
        cells = image_column(sample.tobytes() for sample in samples)
    return Episode(read.number, read.rows.take(rows)).with_column(column, cells), np.arange(len(rows))
