"""Computes a release's statistics from its merged rows. Nothing is pooled from the sources."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.lerobot.writer import write_episode_statistics, write_statistics
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.check import open_release
from episeal.kinds.lerobot.merge_order import MergeOrder
from episeal.kinds.lerobot.payload import TRAIN_STATISTICS
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.recipe.splits import TRAIN
from episeal.runtime.progress import with_progress
from episeal.statistics import exact
from episeal.statistics.pictures import Histogram, accumulate

DISTRIBUTIONS = "distributions"
BINS = 32


class _Totals:
    """The statistics of a set of episodes."""

    def __init__(self, build: Build) -> None:
        self._threads, self.frames = build.threads, 0
        self._channels: dict[str, exact.Channels] = defaultdict(lambda: exact.Channels(build.plan.folder))
        self._cameras: dict[str, Histogram] = {}
        self.distributions: dict[str, list[list[int]]] = {}

    def add(self, frames: int, columns: dict[str, NDArray[Any]], histograms: dict[str, Histogram]) -> None:
        self.frames += frames
        for name, values in columns.items():
            self._channels[name].add(values)
        for name, histogram in histograms.items():
            accumulate(self._cameras, name, histogram)

    def describe(self, layout: Layout) -> dict[str, exact.Summary]:
        overall = {name: histogram.describe() for name, histogram in self._cameras.items()}
        for name, channels in self._channels.items():
            found = channels.map_sorted(
                lambda ordered: (exact.describe_sorted(ordered, self.frames), list(map(_bin_counts, ordered))),
                self._threads,
            )
            overall[name] = exact.join_channels([summary for summary, _ in found])
            self.distributions[name] = [counts for _, some in found for counts in some]
        return {name: overall[name] for name in layout.all_features if name in overall}


def add_statistics(build: Build) -> None:
    order, whole, training = MergeOrder.load(build), _Totals(build), _Totals(build)
    layout, for_training = order.layout, set(order.splits.get(TRAIN, ()))
    merged = open_release(build.staging, layout.labels, Findings())

    def of_episodes() -> Iterator[dict[str, exact.Summary]]:
        episodes = with_progress(
            merged.episodes(), len(order.members), f"{build.plan.dataset.name}: episodes described"
        )
        for episode, member in zip(episodes, order.members, strict=True):
            columns = exact.numeric_columns(episode, layout)
            histograms = order.samples(member).histograms(member.position) if layout.cameras else {}
            for totals in (whole, training) if episode.number in for_training else (whole,):
                totals.add(episode.frames, columns, histograms)
            summaries = {name: exact.describe(values, episode.frames) for name, values in columns.items()}
            summaries |= {name: histogram.describe() for name, histogram in histograms.items()}
            yield {name: summaries[name] for name in layout.all_features if name in summaries}

    write_episode_statistics(build.staging, layout, of_episodes())
    write_statistics(build.staging, layout, whole.describe(layout))
    if training.frames:
        write_statistics(build.staging, layout, training.describe(layout), TRAIN_STATISTICS)
    build.save(DISTRIBUTIONS, whole.distributions)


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
