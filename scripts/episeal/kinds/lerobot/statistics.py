"""Computes a release's statistics from its merged rows. Nothing is pooled from the sources."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.lerobot.writer import write_episode_statistics, write_statistics
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.check import open_release
from episeal.kinds.lerobot.lineup import Lineup
from episeal.model.findings import Findings
from episeal.progress import with_progress
from episeal.statistics import exact
from episeal.statistics.pictures import Histogram

DISTRIBUTIONS = "distributions"
BINS = 32


def add_statistics(build: Build) -> None:
    lineup = Lineup(build)
    layout, frames = lineup.layout, sum(member.kept.frames for member in lineup.members)
    merged = open_release(build.staging, layout.labels, Findings())
    channels: dict[str, exact.Channels] = defaultdict(lambda: exact.Channels(build.plan.folder))
    cameras: dict[str, Histogram] = {}

    def of_episodes() -> Iterator[dict[str, exact.Summary]]:
        episodes = with_progress(
            merged.episodes(), len(lineup.members), f"{build.plan.dataset.name}: episodes described"
        )
        for episode, member in zip(episodes, lineup.members, strict=True):
            summaries = {}
            for name, values in exact.numeric_columns(episode, layout).items():
                channels[name].add(values)
                summaries[name] = exact.describe(values, episode.frames)
            for name, histogram in (
                lineup.samples(member).histograms(member.position) if layout.cameras else {}
            ).items():
                cameras[name] = cameras[name] + histogram if name in cameras else histogram
                summaries[name] = histogram.describe()
            yield {name: summaries[name] for name in layout.all_features if name in summaries}

    write_episode_statistics(build.staging, layout, of_episodes())
    overall = {name: histogram.describe() for name, histogram in cameras.items()}
    distributions = {}
    for name, feature in channels.items():
        found = feature.map_sorted(
            lambda ordered: (exact.describe_sorted(ordered[None], frames), _bin_counts(ordered)), build.threads
        )
        overall[name] = exact.join_channels([summary for summary, _ in found])
        distributions[name] = [counts for _, counts in found]
    write_statistics(build.staging, layout, {name: overall[name] for name in layout.all_features if name in overall})
    build.leave_note(DISTRIBUTIONS, distributions)


def _bin_counts(ordered: NDArray[Any]) -> list[int]:
    edges = np.linspace(float(ordered[0]), float(ordered[-1]), BINS + 1)[1:-1]
    counts: list[int] = np.diff(
        [
            0,
            *np.searchsorted(ordered, edges.astype(ordered.dtype) if ordered.dtype.kind == "f" else edges),
            len(ordered),
        ]
    ).tolist()
    return counts
