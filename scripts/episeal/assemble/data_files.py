"""Writes one data file of a release, with its share of the statistics."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from episeal.assemble.merge_order import Contents
from episeal.assemble.robots import ROBOT_STATISTICS
from episeal.assemble.sample_times import sample_times
from episeal.checks.similarity import outlines_of
from episeal.convert.payload import MEASURED_TIME, Levels, Numbers
from episeal.convert.samples import Samples
from episeal.formats.lerobot import paths, writer
from episeal.formats.lerobot.paths import TRAIN_STATISTICS
from episeal.model.episode_row import EpisodeRow
from episeal.model.layout import Feature, Layout
from episeal.model.record import ROWS
from episeal.recipe.splits import TRAIN
from episeal.runtime.parallel import in_order
from episeal.statistics import exact
from episeal.statistics.exact import MOMENTS, Summary
from episeal.statistics.motion import Signals
from episeal.statistics.pictures import Histogram, describe_each
from episeal.statistics.pooling import pool_rows
from episeal.statistics.sorted_runs import Run, write_run
from episeal.storage import parquet
from episeal.storage.store import StoredFiles
from episeal.work.build import Build

# The files of its cache entry.
DATA, TIMES, EPISODE_STATISTICS, RUNS, SHARES = "data.parquet", "times.parquet", "stats.arrow", "runs", "shares.json"
OUTLINES, SAMPLED = "outlines.npy", "sampled.parquet"
TIMES_SCHEMA = pa.schema([("episode_index", pa.int64()), ("frame_index", pa.int64()), ("timestamp", pa.float64())])
ALL = paths.STATS
MOST_BYTES_IN_THREADS = 2 * writer.DATA_FILE_MIB * 2**20


class PartialStatistics(BaseModel):
    """What one group of a data file's episodes adds to the statistics. `runs` point into the file of sorted values."""

    frames: int
    moments: Numbers = {}
    runs: dict[str, list[Run]] = {}
    cameras: dict[str, Levels] = {}


class Shares(BaseModel):
    """The partial statistics of each group of episodes in one data file."""

    of: dict[str, PartialStatistics]

    @classmethod
    def load(cls, path: Path) -> "Shares":
        return cls.model_validate_json(path.read_bytes())


def groups_of(episodes: list[EpisodeRow]) -> dict[str, NDArray[np.bool_]]:
    """Returns a mask for each group that has its own statistics file, by file name: all, `train`, and each robot."""
    files = [
        [ALL, *[TRAIN_STATISTICS] * (one.split == TRAIN), *([ROBOT_STATISTICS.format(one.robot)] if one.robot else ())]
        for one in episodes
    ]
    return {name: np.array([name in own for own in files]) for name in dict.fromkeys(itertools.chain(*files))}


def write_data_file(
    build: Build, layout: Layout, start: writer.Start, contents: Contents, stored: StoredFiles, threads: int
) -> None:
    rows = pa.concat_tables(_stored_rows(build, layout, contents.episodes))
    table = writer.numbered_rows(rows, layout, contents.lengths, start, contents.texts)
    if (is_measured := rows[MEASURED_TIME].is_valid()).to_numpy().any():
        times = pa.Table.from_arrays(
            [table["episode_index"], table["frame_index"], rows[MEASURED_TIME]], schema=TIMES_SCHEMA
        )
        with stored.creating(TIMES) as path:
            parquet.write_table(path, times.filter(is_measured))
    if sampled := list(sample_times(build, contents.episodes, start.episode)):
        with stored.creating(SAMPLED) as path:
            parquet.write_table(path, pa.concat_tables(sampled))
    writers: list[Callable[..., None]] = [
        functools.partial(_describe, build),
        _write_rows,
        _write_outlines,
    ]  # the longest comes first
    # The first two each copy the rows, and one episode of depth maps can fill a file many times over.
    at_once = threads if table.nbytes <= MOST_BYTES_IN_THREADS else 1
    list(in_order(lambda write: write(layout, contents, table, stored), writers, at_once))


def _write_rows(layout: Layout, contents: Contents, table: pa.Table, stored: StoredFiles) -> None:
    frame_bytes = writer.frame_bytes(layout)
    sizes = [episode.frames * frame_bytes + episode.other_bytes for episode in contents.episodes]
    with stored.creating(DATA) as path:
        writer.write_rows(path, table, lengths=contents.lengths, sizes=sizes)


def _write_outlines(layout: Layout, contents: Contents, table: pa.Table, stored: StoredFiles) -> None:
    if (signals := Signals.of(layout)).moving:
        with stored.creating(OUTLINES) as path, path.open("wb") as file:
            np.save(file, outlines_of(table, np.array(contents.lengths), signals))


def _neighbours(episodes: list[EpisodeRow]) -> Iterator[list[EpisodeRow]]:
    """Yields runs of episodes that follow each other in one record's files."""
    runs = itertools.groupby(
        enumerate(episodes), lambda pair: (pair[1].rows_sha256, pair[1].samples_sha256, pair[1].position - pair[0])
    )
    return ([episode for _, episode in run] for _, run in runs)


def _stored_rows(build: Build, layout: Layout, episodes: list[EpisodeRow]) -> Iterator[pa.Table]:
    columns, file = [*layout.values, *layout.labels, MEASURED_TIME], None
    for run in _neighbours(episodes):
        if file is None or file.path != build.plan.results.stored(run[0].rows_sha256):
            file = parquet.RowFile(build.plan.results.stored(run[0].rows_sha256), f"{run[0].record}/{ROWS}")
        # The rows of an episode whose images failed are still in the file.
        spans = [run[0].rows]
        for rows in (episode.rows for episode in run[1:]):
            spans[-1:] = [range(spans[-1].start, rows.stop)] if spans[-1].stop == rows.start else [spans[-1], rows]
        yield from (file.slice(span).select(columns) for span in spans)


def _describe(build: Build, layout: Layout, contents: Contents, table: pa.Table, stored: StoredFiles) -> None:
    lengths, groups = np.array(contents.lengths), groups_of(contents.episodes)
    shares = {group: PartialStatistics(frames=lengths[chosen].sum()) for group, chosen in groups.items()}
    of_episodes: dict[str, Summary] = {}
    with stored.creating(RUNS) as path, path.open("wb") as file:
        for name, feature in described_columns(layout).items():
            counts = lengths * (feature.size // feature.shape[-1])
            values = exact.by_channel(table[name], feature)
            described = exact.describe_episodes(values, counts)
            moments = {key: described.pop(key) for key in MOMENTS}
            of_episodes[name] = moments | {"count": lengths[:, None]} | described
            for group, runs in _write_runs(file, values, groups, counts).items():
                chosen = groups[group]
                pooled = pool_rows({key: moment[chosen] for key, moment in moments.items()}, counts[chosen])
                shares[group].moments[name], shares[group].runs[name] = exact.as_numbers(pooled), runs

    for camera, histograms in _histograms(build, layout, contents.episodes).items():
        of_episodes[camera] = describe_each(histograms, same_levels=not layout.features[camera].is_depth)
        for group, chosen in groups.items():
            shares[group].cameras[camera] = functools.reduce(
                operator.add, itertools.compress(histograms, chosen)
            ).as_lists()

    columns = writer.statistics_columns(
        layout, {name: of_episodes[name] for name in layout.all_features if name in of_episodes}
    )
    with stored.creating(EPISODE_STATISTICS) as path, pa.ipc.new_file(str(path), columns.schema) as sink:
        sink.write(columns)
    stored.write(SHARES, Shares(of=shares))


def described_columns(layout: Layout) -> dict[str, Feature]:
    return {name: feature for name, feature in layout.all_features.items() if feature.is_numeric}


def _write_runs(
    file: IO[bytes], values: NDArray[Any], groups: dict[str, NDArray[np.bool_]], counts: NDArray[np.intp]
) -> dict[str, list[Run]]:
    """Writes each value once, sorted.

    Episodes that are in the same groups share one run, which those groups all use.
    """
    memberships, cells = np.unique(np.column_stack(list(groups.values())), axis=0, return_inverse=True)
    runs: dict[str, list[Run]] = {name: [] for name in groups}
    for cell, membership in enumerate(memberships):
        some = values if len(memberships) == 1 else values.compress((cells.ravel() == cell).repeat(counts), axis=1)
        some.sort()
        run = write_run(file, some)
        for name in itertools.compress(groups, membership):
            runs[name].append(run)
    return runs


def _histograms(build: Build, layout: Layout, episodes: list[EpisodeRow]) -> dict[str, list[Histogram]]:
    found: dict[str, list[Histogram]] = defaultdict(list)
    samples: Samples | None = None
    for first, *others in _neighbours(episodes):
        if first.samples_sha256:
            path = build.plan.results.stored(first.samples_sha256)
            samples = samples if samples and samples.path == path else Samples(path, len(layout.cameras))
            for camera, histograms in samples.histograms(
                range(first.position, first.position + 1 + len(others))
            ).items():
                found[camera] += histograms
    return found
