"""Reads a data file back, and verifies it and its share of the statistics before it enters the cache."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from episeal.assemble.data_files import (
    DATA,
    EPISODE_STATISTICS,
    RUNS,
    SHARES,
    Shares,
    described_columns,
    groups_of,
)
from episeal.assemble.merge_order import Contents
from episeal.checks.fingerprints import check_fingerprint, fingerprint
from episeal.checks.statistics import episode_moments
from episeal.formats.lerobot.labels import NO_LABEL
from episeal.formats.lerobot.rows import value_column
from episeal.formats.lerobot.writer import Start, data_name
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import INDEX_TYPES, Layout
from episeal.runtime.parallel import in_order
from episeal.statistics import exact
from episeal.statistics.exact import MOMENTS, QUANTILES, Summary
from episeal.statistics.sorted_runs import Run, sample_positions
from episeal.storage import parquet
from episeal.storage.episode_table import read_table
from episeal.storage.store import StoredFiles

ROUNDING = 1e-8  # relative to a channel's magnitude, and far above the effect of summation order in float64


def prove_data_file(
    layout: Layout, start: Start, contents: Contents, stored: StoredFiles, findings: Findings, threads: int
) -> None:
    name = data_name(start.file)
    with findings.catching(file=name):
        file = parquet.RowFile(stored.path(DATA), name)
        columns = {name for name, feature in layout.all_features.items() if feature.dtype != "video"}
        if (file.rows, set(file.schema.names)) != (sum(contents.lengths), columns):
            raise BadInputError(Code.PROOF_ROWS, "the file does not have the rows and columns of its episodes")
        table = file.read()
        _check_numbering(table, layout, start, np.array(contents.lengths))
        _check_fingerprints(table, layout, start, contents, findings)
        values = {name: table[name] for name in described_columns(layout)}
        del file, table  # each column is freed once it is checked
        _check_statistics(values, contents, stored, threads)


def _check_numbering(table: pa.Table, layout: Layout, start: Start, lengths: NDArray[np.intp]) -> None:
    frames = np.concatenate([np.arange(length) for length in lengths])
    expected = {
        "frame_index": frames,
        "timestamp": frames / layout.fps,
        "episode_index": start.episode + np.cumsum(frames == 0) - 1,
        "index": np.arange(start.row, start.row + len(frames)),
    }
    for name, values in expected.items():
        found = table[name].to_numpy()
        if found.dtype != INDEX_TYPES[name] or not np.array_equal(found, values.astype(found.dtype)):
            raise BadInputError(Code.ROWS_INDEX, f"`{name}` does not match the merge order")


def _check_fingerprints(table: pa.Table, layout: Layout, start: Start, contents: Contents, findings: Findings) -> None:
    columns = {
        name: pa.chunked_array([value_column(pa.table({name: chunk}), name, feature) for chunk in table[name].chunks])
        if feature.is_numeric
        else table[name]
        for name, feature in layout.values.items()
    }
    for name, kind in layout.labels.items():
        texts = {NO_LABEL: None} | {number: text for text, number in contents.texts[kind].items()}
        places = pc.index_in(table[name], pa.array(texts.keys(), pa.int64()))
        if places.null_count:
            raise BadInputError(Code.TASKS_UNKNOWN, f"`{name}` has an index that is not in its table")
        columns[name] = pa.array(texts.values(), pa.string()).take(places)
    rows, firsts = pa.table(columns), itertools.accumulate(contents.lengths, initial=0)
    for index, (episode, first) in enumerate(zip(contents.episodes, firsts, strict=False), start.episode):
        # Video is verified where the episode table points at it.
        packets = {camera: clip.packets for camera, clip in episode.clips.items()}
        found = fingerprint(Episode(index, rows.slice(first, episode.frames)), layout, packets)
        if found != episode.expected:
            check_fingerprint(found, episode.shipped(index), {"": data_name(start.file)}, findings)


def _check_statistics(
    columns: dict[str, pa.ChunkedArray], contents: Contents, stored: StoredFiles, threads: int
) -> None:
    written, shares = read_table(stored.path(EPISODE_STATISTICS)), Shares.load(stored.path(SHARES)).of
    lengths, groups = np.array(contents.lengths), groups_of(contents.episodes)

    def check(name: str) -> None:
        values = to_numpy(columns.pop(name))
        counts = lengths * (values[0].size // values.shape[-1])
        values = values.reshape(-1, values.shape[-1]).T
        actual = episode_moments(values, counts)
        stated = {key: to_numpy(written[f"stats/{name}/{key}"]) for key in (*MOMENTS, "count", *QUANTILES)}
        is_right = are_close(stated, actual) and np.array_equal(stated["count"][:, 0], lengths)
        is_right = is_right and _have_their_ranks(stated, values, counts)
        for group, chosen in groups.items():
            share, of_group = shares[group], {key: moment[chosen] for key, moment in actual.items()}
            is_right &= share.frames == lengths[chosen].sum()
            is_right &= are_close(exact.as_arrays(share.moments[name]), moments_of_the_whole(of_group, counts[chosen]))
            is_right &= _are_sorted_copies(stored.path(RUNS), share.runs[name], values, chosen.repeat(counts))
        if not is_right:
            raise BadInputError(Code.STATS_WRONG, f"the statistics of `{name}` do not match the rows")

    list(in_order(check, list(columns), threads))


def _have_their_ranks(stated: Summary, values: NDArray[Any], counts: NDArray[np.intp]) -> bool:
    """Checks each episode's quantiles by counting the values on either side of them."""
    starts = counts.cumsum() - counts
    for channels in exact.channel_groups(*values.shape):
        some = np.ascontiguousarray(values[channels], None if values.dtype.kind == "f" else np.float64)
        for name, level in QUANTILES.items():
            quantiles, ranks = stated[name].T[channels].astype(some.dtype).repeat(counts, axis=1), level * (counts - 1)
            below, above = (np.add.reduceat(side, starts, 1, np.int32) for side in (some < quantiles, some > quantiles))
            if (below > np.ceil(ranks)).any() or (counts - above <= np.floor(ranks)).any():
                return False
    return True


def are_close(stated: Summary, actual: Summary) -> bool:
    slack = ROUNDING * np.maximum(np.abs(actual["min"]), np.abs(actual["max"]))
    return all(
        stated[key].shape == slack.shape and (np.abs(stated[key] - actual[key]) <= slack).all() for key in MOMENTS
    )


def moments_of_the_whole(parts: Summary, weights: NDArray[Any]) -> Summary:
    """Pools moments independently of `statistics/pooling.py`, so that it can check that module's results."""
    shares = (weights / weights.sum())[:, None]
    mean = (shares * parts["mean"]).sum(axis=0)
    within, between = ((shares * np.square(spread)).sum(axis=0) for spread in (parts["std"], parts["mean"] - mean))
    std = np.sqrt(within + between)
    return {"min": parts["min"].min(axis=0), "max": parts["max"].max(axis=0), "mean": mean, "std": std}


def _bit_sums(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Returns sums that do not depend on the values' order. Adding zero turns -0.0 into 0.0, as a sort may also do."""
    plain = np.add(values, values.dtype.type(0), order="C")
    sums: NDArray[np.uint64] = plain.view(f"u{plain.itemsize}").sum(axis=1, dtype=np.uint64)
    return sums


def _are_sorted_copies(path: Path, runs: list[Run], values: NDArray[Any], chosen: NDArray[np.bool_]) -> bool:
    if sum(run.count for run in runs) != chosen.sum():
        return False
    is_whole = chosen.all()
    for channels in exact.channel_groups(*values.shape):
        sums = _bit_sums(values[channels] if is_whole else values[channels].compress(chosen, axis=1))
        for run in runs:
            ordered, samples = (part[channels] for part in run.read(path))
            if (ordered[:, 1:] < ordered[:, :-1]).any() or (samples != ordered[:, sample_positions(run.count)]).any():
                return False
            sums -= _bit_sums(ordered)
        if sums.any():
            return False
    return True
