"""What report.html shows of cameras: their timing, and their pictures' motion against the robot's speed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from episeal.assemble.camera_check import figures_of
from episeal.assemble.cameras import TIMINGS, Timings
from episeal.assemble.merge_order import MergeOrder
from episeal.model.episode import Episode
from episeal.model.episode_row import EpisodeRow
from episeal.model.record import ROWS
from episeal.statistics.motion import Floats, Signals, motion_of, usual_top
from episeal.storage import parquet
from episeal.storage.traces import read_traces
from episeal.work.build import Build

RECORDS_PLOTTED = 12
TIMINGS_LISTED = 2000
PLOTTED_SECONDS = 8
MOST_STEPS = 480
USUAL_HEIGHT, HEIGHT = 85, 100


@dataclass
class Plot:
    """Some seconds of one episode. The lines have a height for each step from the frame `first` to the next."""

    episode: str
    first: int
    robot: list[int]
    pictures: list[int]


def camera_timings(build: Build, order: MergeOrder) -> dict[str, Any]:
    """Returns a row for each traced camera of each record. Those with a late camera come first, and get the plots."""
    timings = {record: own for record, own in build.load(TIMINGS, Timings).items() if record in order.heads}
    fps = order.layout.fps
    late = {
        (record, camera)
        for record, own in timings.items()
        for camera, timing in own.items()
        if timing.delay and timing.delay.needs_mending(fps)
    }
    late_records = {record for record, _ in late}
    records = sorted(timings, key=lambda record: record not in late_records)
    plots = {
        (episode.record, camera): plot
        for episode in _most_telling(order, set(records[:RECORDS_PLOTTED]))
        for camera, plot in _plots(build, order, episode)
    }
    rows = [
        (figures_of(record, camera, timing), (record, camera) in late, plots.get((record, camera)))
        for record in records[:TIMINGS_LISTED]
        for camera, timing in timings[record].items()
    ]
    has_all = sum(map(len, timings.values())) <= TIMINGS_LISTED
    return {"rows": rows[:TIMINGS_LISTED], "has_all": has_all, "fps": fps} if rows else {}


def _most_telling(order: MergeOrder, records: set[str]) -> Iterator[EpisodeRow]:
    """Yields the episode of each record with the most frames in which the robot moves and the cameras work."""
    best: dict[str, tuple[float, int]] = {}
    for file in order.totals.data_files if records else ():
        cells = order.cells(file, "record", "frames", "measures")
        for place, (record, frames, measures) in enumerate(
            zip(cells["record"], cells["frames"], cells["measures"], strict=True)
        ):
            if record in records and measures and measures["idle_share"] is not None:
                lost = sum(measures[name] or 0 for name in ("idle_share", "frozen_share", "dark_share"))
                candidate = frames * (1 - lost), file.start.episode + place
                best[record] = max(best.get(record, candidate), candidate)
    return map(order.episode, sorted(index for _, index in best.values()))


def _plots(build: Build, order: MergeOrder, episode: EpisodeRow) -> Iterator[tuple[str, Plot]]:
    results, fps = build.plan.results, order.layout.fps
    state = Signals.of(order.layout).state
    path = results.stored(episode.rows_sha256)
    if state is None or state not in parquet.RowFile(path, ROWS).schema.names:
        return
    values = parquet.RowFile(path, ROWS, [state]).slice(episode.rows)
    track = motion_of(Episode(episode.number, values), Signals(state, None, ([], [])), fps).state
    if track is None or track.is_idle.all():
        return
    speeds = track.visible_speeds
    count = min(max(round(PLOTTED_SECONDS * fps), 2), MOST_STEPS, len(speeds))
    travelled = np.append(0, speeds.clip(max=usual_top(speeds)).cumsum())  # one jump must not decide
    first = int((travelled[count:] - travelled[:-count]).argmax())
    shown = slice(first, first + count)
    for camera, trace in read_traces(results, episode.traces_sha256).get(episode.number, {}).items():
        yield camera, Plot(episode.id, first, _heights(speeds[shown]), _heights(trace.motion[1:][shown]))


def _heights(values: Floats) -> list[int]:
    scaled = USUAL_HEIGHT * values / (usual_top(values) or 1)
    heights: list[int] = scaled.clip(0, HEIGHT).round().astype(int).tolist()
    return heights
