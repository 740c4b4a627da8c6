"""What report.html shows of episodes: pictures, lengths, tasks, channels and statistics."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from episeal.formats.lerobot import paths
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.merge_order import MergeOrder
from episeal.kinds.lerobot.statistics import DISTRIBUTIONS
from episeal.kinds.lerobot.validation import claimed_moments
from episeal.model.findings import Finding, Findings
from episeal.model.manifest import episode_id
from episeal.model.selection import spread
from episeal.statistics.exact import MOMENTS
from episeal.storage import files
from episeal.storage.results import VALIDATION

PICTURE_BYTES = 7 * 2**20
EPISODES_LISTED = 20_000
CHANNELS_DRAWN = 600
LENGTH_BINS = 30


def report(build: Build, findings: list[Finding], release: Path | None) -> dict[str, Any]:
    order = MergeOrder.load(build) if release else MergeOrder.decide(build, Findings())
    lengths = [member.kept.frames for member in order.members] or [0]
    bins = np.linspace(min(lengths), max(lengths) + 1, min(LENGTH_BINS, max(lengths) - min(lengths) + 1) + 1)
    return {
        "episodes": _episodes(order, findings),
        "episode_count": len(order.members),
        "lengths": {
            "counts": np.histogram(lengths, bins)[0].tolist(),
            "min": min(lengths),
            "max": max(lengths),
            "median": float(np.median(lengths)),
        },
        "tasks": Counter(task for member in order.members for task in member.kept.tasks).most_common(),
        "features": list(_features(build, order, release)) if release else [],
        "rig": _rig(build, release) if release else {},
    }


def _episodes(order: MergeOrder, findings: list[Finding]) -> list[dict[str, Any]]:
    codes: dict[tuple[str | None, int | None], dict[str, None]] = defaultdict(dict)
    for finding in findings:
        if finding.severity != "repair":
            codes[finding.record, finding.episode][finding.code] = None
    episodes: list[dict[str, Any]] = [
        {
            "index": index,
            "id": episode_id(member.record.id, member.kept.number),
            "frames": member.kept.frames,
            "tasks": member.kept.tasks,
            "codes": [*codes[member.record.id, member.kept.number], *codes[None, index]],
            "pictures": {},
        }
        for index, member in enumerate(order.members[:EPISODES_LISTED])
    ]
    for index in _pictured(order, episodes):
        member = order.members[index]
        episodes[index]["pictures"] = order.samples(member).thumbnails(member.position)
    sizes = np.cumsum([sum(map(len, sum(episode["pictures"].values(), ()))) for episode in episodes])
    for index in np.flatnonzero(sizes > 1.25 * PICTURE_BYTES).tolist():
        episodes[index]["pictures"] = {}
    return episodes


def _pictured(order: MergeOrder, episodes: list[dict[str, Any]]) -> list[int]:
    """As many episodes as the page has room for: half for those with findings, the rest evenly spread."""
    filmed = [index for index in range(len(episodes)) if order.members[index].payload.layout.cameras]
    if not filmed:
        return []
    probes = [order.members[index] for index in spread(filmed, 8)]
    size = np.mean(
        [sum(map(len, sum(order.samples(member).thumbnails(member.position).values(), ()))) for member in probes]
    )
    room = int(PICTURE_BYTES / size)
    flagged = spread([index for index in filmed if episodes[index]["codes"]], room // 2)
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


def _rig(build: Build, release: Path) -> dict[str, Any]:
    validation, check = files.read_json(release, VALIDATION, is_ours=True), build.plan.dataset.check
    keys = [*(f"{name}_frames" for name in check.flags), *(f"{name}_max_error" for name in check.agreements)]
    of_cameras = {
        f"{camera} {key}": value
        for camera, found in validation["camera_diagnostics"].items()
        for key, value in found.items()
    }
    return {key: validation[key] for key in keys} | of_cameras
