"""What report.html shows of episodes: images, lengths, tasks, channels and statistics."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from episeal.assemble.camera_plots import camera_timings
from episeal.assemble.idle_advice import advise
from episeal.assemble.merge_order import MergeOrder
from episeal.assemble.ordering import Ordering
from episeal.assemble.repeats import ORIGINALS
from episeal.assemble.statistics import DISTRIBUTIONS
from episeal.assemble.validation import RIG_RESULTS, claimed_moments
from episeal.convert.samples import Samples
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.writer import data_name
from episeal.model.episode import Episode
from episeal.model.findings import Finding, Findings
from episeal.model.manifest import episode_id
from episeal.model.measures import Measures
from episeal.model.selection import spread
from episeal.model.timing import StreamUse
from episeal.statistics.exact import MOMENTS
from episeal.statistics.motion import Signals, signal_values
from episeal.storage import files, parquet
from episeal.storage.python_values import rows_of
from episeal.work.build import Build

PICTURE_BYTES = 7 * 2**20
EPISODES_LISTED = 10_000
EPISODES_TIMED = 500
EPISODES_PICTURED = 1000
CHANNELS_DRAWN = 600
EPISODES_ADVISING = 32
LENGTH_BINS = 30

Thumbnails = dict[str, tuple[bytes, bytes]]


@dataclass
class ShownEpisode:
    """A row of the report's list. The templates look attributes up much faster than keys."""

    index: int
    id: str
    frames: int
    tasks: list[str]
    measures: Measures
    streams: list[StreamUse]
    codes: list[str]
    pictures: Thumbnails


def report(build: Build, findings: list[Finding], release: Path | None) -> dict[str, Any]:
    if not (build.plan.folder / "order/totals.json").exists():  # the gate failed before it came to the order
        Ordering(build, Findings()).save()
    order = MergeOrder(build)
    lengths = order.columns("frames")["frames"].to_numpy() if order.totals.end.episode else np.zeros(1, int)
    least, most = int(lengths.min()), int(lengths.max())
    bins = np.linspace(least, most + 1, min(LENGTH_BINS, most - least + 1) + 1)
    return {
        "episodes": _episodes(build, order, findings),
        "originals": build.load(ORIGINALS, dict[int, str]) if release else {},
        "episode_count": order.totals.end.episode,
        "lengths": {
            "counts": np.histogram(lengths, bins)[0].tolist(),
            "min": least,
            "max": most,
            "median": float(np.median(lengths)),
        },
        "frame_count": order.totals.end.row,
        "amounts": order.totals.amounts,
        "fps": order.totals.layout and order.totals.layout.fps,
        "features": list(_features(build, order, release)) if release else [],
        "cameras": camera_timings(build, order) if release else {},
        "trim": _trim_advice(build, order, release) if release else {},
        "rig": _rig(build) if release else {},
    }


def _members(order: MergeOrder) -> Iterator[dict[str, Any]]:
    shown = ("record", "number", "frames", "tasks", "measures", "streams")
    for file in order.totals.data_files:
        yield from rows_of(order.cells(file, *shown, "samples_sha256", "position", "fingerprint", "videos"))


def _episodes(build: Build, order: MergeOrder, findings: list[Finding]) -> list[ShownEpisode]:
    codes: dict[tuple[str | None, int | None], dict[str, None]] = defaultdict(dict)
    for finding in findings:
        if finding.severity != "repair":
            codes[finding.record, finding.episode][finding.code] = None
    members = list(itertools.islice(_members(order), EPISODES_LISTED))
    episodes = [
        ShownEpisode(
            index=index,
            id=episode_id(member["record"], member["number"]),
            frames=member["frames"],
            tasks=member["tasks"],
            measures=Measures(**member["measures"] or {}),
            streams=order.episode(index).streams if member["streams"] and index < EPISODES_TIMED else [],
            codes=[*codes[member["record"], member["number"]], *codes[None, index]],
            pictures={},
        )
        for index, member in enumerate(members)
    ]
    samples = lru_cache(1)(lambda sha256, cameras: Samples(build.plan.results.stored(sha256), cameras))

    def thumbnails(index: int) -> Thumbnails:
        member = members[index]
        cameras = {*member["fingerprint"]["pictures"], *member["videos"]}
        return samples(member["samples_sha256"], len(cameras)).thumbnails(member["position"])

    room = 1.25 * PICTURE_BYTES
    for index in _pictured(
        [index for index, member in enumerate(members) if member["samples_sha256"]], episodes, thumbnails
    ):
        if (room := room - _size(pictures := thumbnails(index))) >= 0:
            episodes[index].pictures = pictures
    return episodes


def _size(pictures: Thumbnails) -> int:
    return sum(len(first) + len(last) for first, last in pictures.values())


def _pictured(filmed: list[int], episodes: list[ShownEpisode], thumbnails: Callable[[int], Thumbnails]) -> list[int]:
    """Chooses as many episodes as the page has room for: half with findings, and the rest evenly spread."""
    if not filmed:
        return []
    room = min(
        int(PICTURE_BYTES / np.mean([_size(thumbnails(index)) for index in spread(filmed, 8)])), EPISODES_PICTURED
    )
    flagged = spread([index for index in filmed if episodes[index].codes], room // 2)
    return sorted({*flagged, *spread(filmed, room - len(flagged))})


def _features(build: Build, order: MergeOrder, release: Path) -> Iterator[dict[str, Any]]:
    statistics, distributions = (
        files.read_json(release, paths.STATS),
        build.load(DISTRIBUTIONS, dict[str, list[list[int]]]),
    )
    claimed, room = claimed_moments(order), CHANNELS_DRAWN
    for name, feature in order.layout.measurements.items():
        after, before = statistics[name], claimed.get(name)
        channels = [
            {
                "name": channel,
                "counts": distributions[name][i],
                "after": {key: values[i] for key, values in after.items() if key != "count"},
                "before": before and {key: float(before[key][i]) for key in MOMENTS},
            }
            for i, channel in enumerate(feature.channel_names[: max(room, 1)])
        ]
        room -= len(channels)
        yield {"name": name, "channels": channels, "width": feature.shape[-1]}


def _trim_advice(build: Build, order: MergeOrder, release: Path) -> dict[str, str]:
    """The dataset's `trim` sees rows before its rate and formulas do, so only rows that those left alone can advise."""
    dataset, released = build.plan.dataset, Signals.of(order.layout)
    state, action = (None if name in dataset.derive else name for name in (released.state, released.action))
    signals = Signals(state, action, pairs=([], []))
    names = signals.names
    if dataset.transform or not names:
        return {}
    table = order.columns("frames", "source_steps", "robot")
    first_rows = np.append(0, table["frames"].to_numpy().cumsum())
    opened = lru_cache(1)(lambda name: parquet.RowFile(release / name, name, names))
    episodes = []
    for index in spread(range(len(table)), EPISODES_ADVISING):
        has_own_rate = not dataset.fps or table["source_steps"][index].as_py() == [1]
        if has_own_rate and not table["robot"][index].as_py():
            start = order.file_of(index).start
            span = range(first_rows[index] - start.row, first_rows[index + 1] - start.row)
            rows = opened(data_name(start.file)).slice(span)
            episodes.append(signal_values(Episode(index, rows), signals))
    advice = advise(episodes, signals, order.layout)
    return {"line": advice.line, "effect": advice.effect} if advice else {}


def _rig(build: Build) -> dict[str, Any]:
    validation, check = build.load(RIG_RESULTS, dict[str, Any]), build.plan.dataset.check
    keys = [*(f"{name}_frames" for name in check.flags), *(f"{name}_max_error" for name in check.agreements)]
    of_cameras = {
        f"{camera} {key}": value
        for camera, found in validation["camera_diagnostics"].items()
        for key, value in found.items()
    }
    return {key: validation[key] for key in keys} | of_cameras
