"""Merges the records' episodes into one dataset. Its data and video files are linked from the store."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from episeal.assemble import robots, sample_times
from episeal.assemble.bake import write_bake
from episeal.assemble.data_files import DATA, SAMPLED, TIMES, TIMES_SCHEMA, write_data_file
from episeal.assemble.data_proof import prove_data_file
from episeal.assemble.merge_order import DataFile, MergeOrder, VideoFile
from episeal.assemble.scores import write_scores
from episeal.assemble.video_files import COPIED_VIDEO, make_copied_file
from episeal.formats.lerobot import writer
from episeal.formats.lerobot.paths import ROBOTS, SPLIT
from episeal.model.findings import Findings
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files, parquet
from episeal.storage.store import StoredFiles
from episeal.work.build import Build, Link

MEASURED_TIMES = "provenance/measured_times.parquet"
Make = Callable[[StoredFiles, Findings, int], None]


def make_files(build: Build, findings: Findings) -> None:
    order, share = MergeOrder(build), build.plan.merge_share

    def make_data_file(file: DataFile, stored: StoredFiles, own: Findings, threads: int) -> None:
        contents = order.contents(file)
        write_data_file(build, order.layout, file.start, contents, stored, threads)
        prove_data_file(order.layout, file.start, contents, stored, own, threads)

    def make_video_file(file: VideoFile, stored: StoredFiles, own: Findings, _threads: int) -> None:
        make_copied_file(build, order.layout, file, stored, own)

    makers: list[tuple[str, Make]] = [(file.key, partial(make_data_file, file)) for file in order.totals.data_files]
    makers += [(file.key, partial(make_video_file, file)) for file in order.videos if file.key]
    # New files are all at the end, so the jobs take files in turn.
    makers = makers[share.number :: share.jobs] if share else makers
    by_key = dict(makers)  # two cameras may have the same video
    cached = in_order(build.cache.get, by_key, build.threads)
    missing = [maker for maker, states in zip(by_key.items(), cached, strict=True) if states is None]
    work = zip(missing, _threads_of_files(len(missing), build.threads), strict=True)
    made = in_order(lambda pair: _make_and_cache(build, *pair[0], threads=pair[1]), work, build.threads)
    for own in with_progress(made, len(missing), f"{build.plan.dataset.name}: files merged"):
        findings.extend(own)


def _threads_of_files(count: int, threads: int) -> list[int]:
    """Files are made side by side. The last ones, which are too few for that, share the spare threads."""
    last = count % threads
    return [1] * (count - last) + [threads // last for _ in range(last)]


def _make_and_cache(build: Build, key: str, make: Make, *, threads: int) -> Findings:
    stored, findings = build.new_files(), Findings()
    with findings.catching():
        make(stored, findings, threads)
    if not list(findings):
        build.cache.put(key, stored.states)
    return findings


def merge(build: Build) -> None:
    order = MergeOrder(build)
    totals = order.totals
    for file in totals.data_files:
        build.place_cached(file.key, DATA, writer.data_name(file.start.file))
    made_at_gate = {state.sha256: key for key in totals.cached for state in build.cache.listed(key).values()}
    for video in order.videos:
        if video.key:
            build.place_cached(video.key, COPIED_VIDEO, video.name)
        elif key := made_at_gate.get((piece := video.pieces[0]).state.sha256):
            build.place_link(Link(piece.state, None, not build.cache.is_of_this_run(key)), video.name)
        else:
            build.place(piece.state, video.name, piece.record)
    build.cached += totals.cached
    writer.write_episode_table(build.staging, _entries(order))
    # info.json can name only ranges, and must not call held-out episodes `train`.
    split = "all" if totals.splits else "train"
    writer.write_metadata(build.staging, order.layout, totals.end, totals.texts, totals.documents, split)
    for name, members in totals.splits.items():
        files.write_json(build.staging / SPLIT.format(name), members)
    _join_tables(build, order, TIMES, MEASURED_TIMES, TIMES_SCHEMA)
    _join_tables(build, order, SAMPLED, sample_times.IN_RELEASE, sample_times.SCHEMA)
    if totals.episodes_of_robots:
        files.write_json(build.staging / ROBOTS, robots.described(totals.robots, totals.episodes_of_robots))
    for function in (level.transform for level in build.plan.levels if level.transform):
        files.write_text(build.staging / function.copy_in_release, function.text)
    for name, text in {urdf.copy_in_release: urdf.text for urdf in build.plan.urdfs}.items():
        files.write_text(build.staging / name, text)
    write_bake(build, order)
    write_scores(build, order)


def _entries(order: MergeOrder) -> Iterator[pa.Table]:
    for file in order.totals.data_files:
        cells = order.cells(file, "frames", "listed_tasks", "videos", "metadata")
        entries = list(map(writer.Entry, cells["frames"], cells["listed_tasks"], cells["videos"]))
        further = order.totals.episode_columns.of(cells["metadata"])
        yield writer.side_by_side(writer.episode_entries(order.layout, entries, file.start), pa.table(further))


def _join_tables(build: Build, order: MergeOrder, cached_name: str, name: str, schema: pa.Schema) -> None:
    """Joins the side tables that some data files have into one file of the release."""
    states = [state for file in order.totals.data_files if (state := build.cached_files(file.key).get(cached_name))]
    if states:
        with closing(parquet.RowWriter(build.staging / name, schema)) as joined:
            for state in states:
                joined.write(parquet.RowFile(build.cache.path(state), cached_name).read())
