"""A release's statistics, pooled from those of its data files. The sources' stored statistics are not used."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from episeal.assemble.data_files import ALL, EPISODE_STATISTICS, RUNS, SHARES, Shares
from episeal.assemble.merge_order import MergeOrder
from episeal.formats.lerobot import writer
from episeal.model.layout import Layout
from episeal.runtime.parallel import in_order
from episeal.statistics import sorted_runs
from episeal.statistics.exact import QUANTILES, Summary, as_arrays
from episeal.statistics.pictures import Histogram, accumulate
from episeal.statistics.pooling import pool
from episeal.storage import parquet
from episeal.storage.episode_table import read_table
from episeal.work.build import Build

DISTRIBUTIONS = "distributions"
BINS = 32


@dataclass
class Gathered:
    """One group's partial statistics from all data files, by feature. Each set of moments has its frame count."""

    frames: int = 0
    moments: dict[str, list[tuple[Summary, float]]] = field(default_factory=lambda: defaultdict(list))
    runs: dict[str, sorted_runs.Runs] = field(default_factory=lambda: defaultdict(list))
    cameras: dict[str, Histogram] = field(default_factory=dict)


def gather(build: Build, order: MergeOrder) -> dict[str, Gathered]:
    """Gathers the data files' shares, by the name of each group's statistics file."""
    groups: dict[str, Gathered] = defaultdict(Gathered)
    for file in order.totals.data_files:
        states = build.cached_files(file.key)
        path = build.cache.path(states[RUNS])
        for name, share in Shares.load(build.cache.path(states[SHARES])).of.items():
            groups[name].frames += share.frames
            for feature, runs in share.runs.items():
                groups[name].moments[feature].append((as_arrays(share.moments[feature]), share.frames))
                groups[name].runs[feature] += [(path, run) for run in runs]
            for camera, lists in share.cameras.items():
                accumulate(groups[name].cameras, camera, Histogram.from_lists(*lists))
    return groups


def add_statistics(build: Build) -> None:
    order = MergeOrder(build)
    writers = [_write_episode_table, _write_statistics]
    list(in_order(lambda write: write(build, order), writers, build.threads))


def _write_episode_table(build: Build, order: MergeOrder) -> None:
    writer.write_episode_table(build.staging, _with_statistics(build, order))


def _write_statistics(build: Build, order: MergeOrder) -> None:
    for name, group in gather(build, order).items():
        described = _describe(order.layout, group)
        writer.write_statistics(build.staging, order.layout, described, name)
        if name == ALL:
            counts = {name: _bin_counts(group.runs[name], described[name]) for name in order.layout.measurements}
            build.save(DISTRIBUTIONS, counts)


def _with_statistics(build: Build, order: MergeOrder) -> Iterator[pa.Table]:
    entries = parquet.RowFile(build.staging / writer.EPISODE_TABLE, writer.EPISODE_TABLE)
    entries.columns = [name for name in entries.schema.names if not name.startswith("stats/")]  # of an earlier attempt
    for file in order.totals.data_files:
        statistics = read_table(build.cache.path(build.cached_files(file.key)[EPISODE_STATISTICS]))
        yield writer.side_by_side(
            entries.slice(range(file.start.episode, file.start.episode + len(statistics))), statistics
        )


def _describe(layout: Layout, group: Gathered) -> dict[str, Summary]:
    described = {name: histogram.describe() for name, histogram in group.cameras.items()}
    for name, runs in group.runs.items():
        quantiles = dict(zip(QUANTILES, sorted_runs.quantiles(runs).T, strict=True))
        described[name] = pool(group.moments[name]) | {"count": np.array([group.frames])} | quantiles
    return {name: described[name] for name in layout.all_features if name in described}


def _bin_counts(runs: sorted_runs.Runs, summary: Summary) -> list[list[int]]:
    below, _ = sorted_runs.ranks_of(runs, np.linspace(summary["min"], summary["max"], BINS + 1, axis=1)[:, 1:-1])
    counts: list[list[int]] = np.diff(below, prepend=0, append=sum(run.count for _, run in runs)).tolist()
    return counts
