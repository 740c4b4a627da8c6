"""Verifies the rest of a staged release, besides its data files: the episode and task tables, and the statistics."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from episeal.assemble.data_files import ALL, DATA, EPISODE_STATISTICS
from episeal.assemble.data_proof import are_close, moments_of_the_whole
from episeal.assemble.merge_order import DataFile, MergeOrder
from episeal.assemble.statistics import gather
from episeal.assemble.video_files import COPIED_VIDEO
from episeal.checks.picture_count import EpisodeClips
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.info import Info, check_totals, read_info
from episeal.formats.lerobot.labels import read_label_table
from episeal.formats.lerobot.stored_statistics import parse_statistics
from episeal.formats.lerobot.writer import EPISODE_TABLE
from episeal.model.codes import Code
from episeal.model.episode import Statistics
from episeal.model.findings import BadInputError, Findings, counted
from episeal.model.layout import TIME_TOLERANCE
from episeal.model.manifest import Fingerprint, episode_id
from episeal.statistics import sorted_runs
from episeal.statistics.exact import LEVELS, MOMENTS, QUANTILES, Summary
from episeal.storage import files, parquet
from episeal.storage.episode_table import read_table
from episeal.storage.python_values import rows_of, values_of
from episeal.work.build import Build


class Member(NamedTuple):
    """The columns of `EpisodeRow` that the proof needs, as plain values. Whole rows are much slower to load."""

    record: str
    number: int
    frames: int
    tasks: list[str]
    listed_tasks: list[str]
    metadata: dict[str, Any]
    fingerprint: dict[str, Any]
    clips: dict[str, dict[str, Any]]
    clips_sha256: dict[str, str]
    source_rows: dict[str, int] | None
    group: str | None
    split: str | None
    has_named_split: bool

    @property
    def id(self) -> str:
        return episode_id(self.record, self.number)

    @property
    def split_group(self) -> str:
        return self.group or str(self.fingerprint["rows"])

    @property
    def expected(self) -> Fingerprint:
        pictures = self.fingerprint["pictures"] | {camera: clip["packets"] for camera, clip in self.clips.items()}
        return Fingerprint(**self.fingerprint | {"pictures": dict(sorted(pictures.items()))})

    @property
    def filmed(self) -> EpisodeClips:
        kept = self.source_rows or {"first": 0, "frames": self.frames}
        return EpisodeClips(self.record, self.frames, kept["first"], kept["frames"], self.clips)


class TableProof:
    """Follows each entry of the episode table as a reader would. It must lead to verified files and frames."""

    def __init__(self, build: Build, order: MergeOrder, findings: Findings) -> None:
        self._build, self._order, self._findings = build, order, findings
        self._info: Info = read_info(build.staging, findings)
        self._texts = {
            table: read_label_table(build.staging, table, False, findings).texts
            for table in order.layout.labels.values()
        }
        self._recent_files = lru_cache(self._find_file)
        self._cameras = list(order.layout.videos)
        self._joined = {
            (build.cached_files(file.key)[COPIED_VIDEO].sha256, piece.start + start, frames): packets
            for file in order.videos
            if file.key
            for piece in file.pieces
            for start, frames, packets in piece.windows
        }

    def members(self) -> Iterator[tuple[int, Member, dict[str, int]]]:
        """Yields each episode once its entry is checked, with its first frame in each of its video files."""
        table, end = parquet.RowFile(self._build.staging / EPISODE_TABLE, EPISODE_TABLE), self._order.totals.end
        if table.rows != end.episode:
            message = f"the table has {counted(table.rows, 'episode')}, but the sources gave {end.episode:,}"
            raise BadInputError(Code.PROOF_ROWS, message, EPISODE_TABLE)
        totals = {"total_episodes": end.episode, "total_frames": end.row, "total_tasks": len(self._texts["tasks"])}
        check_totals(self._info, totals, self._findings)
        for file in self._order.totals.data_files:
            members = list(map(Member, *self._order.cells(file, *Member._fields).values()))
            states = self._build.cached_files(file.key)
            entries = table.slice(range(file.start.episode, file.start.episode + len(members)))
            proved = read_table(self._build.cache.path(states[EPISODE_STATISTICS]))
            names = [name for name in entries.column_names if name.startswith("stats/")]
            if not entries.select(names).equals(proved):
                self._findings.add(Code.STATS_WRONG, "the statistics do not match the rows", file=EPISODE_TABLE)
            for name, cells in self._order.totals.episode_columns.of([one.metadata for one in members]).items():
                if name not in entries.column_names or entries[name].to_pylist() != cells.to_pylist():
                    self._findings.add(Code.PROOF_ROWS, f"`{name}` does not match the records", file=EPISODE_TABLE)
            cells = {name: values_of(entries[name]) for name in entries.column_names if name not in names}
            yield from self._check_entries(file, members, states[DATA].sha256, rows_of(cells))

    def _check_entries(
        self, file: DataFile, members: list[Member], data: str, entries: list[dict[str, Any]]
    ) -> Iterator[tuple[int, Member, dict[str, int]]]:
        changed = {
            text
            for table, texts in self._order.texts(file).items()
            for text, number in texts.items()
            if self._texts[table].get(number) != text
        }
        row = file.start.row
        for index, (episode, entry) in enumerate(zip(members, entries, strict=True), file.start.episode):
            of_source = f"source episode {episode.id}"
            place = [entry[key] for key in ("episode_index", "length", "dataset_from_index", "dataset_to_index")]
            if place != [index, episode.frames, row, row + episode.frames] or self._file(entry, "data")[1] != data:
                self._findings.add(
                    Code.PROOF_ROWS, f"the rows do not match {of_source}", episode=index, file=EPISODE_TABLE
                )
            if changed or entry["tasks"] != episode.listed_tasks or not set(episode.tasks) <= set(entry["tasks"]):
                self._findings.add(
                    Code.PROOF_ROWS, f"the tasks do not match {of_source}", episode=index, file=EPISODE_TABLE
                )
            row += episode.frames
            yield (
                index,
                episode,
                dict(self._window(index, episode, entry, camera) for camera in self._cameras),
            )

    def _file(self, entry: dict[str, Any], prefix: str, camera: str = "") -> tuple[str, str | None]:
        """Returns the name and checksum of the file that an entry points to."""
        return self._recent_files(camera, entry[f"{prefix}/chunk_index"], entry[f"{prefix}/file_index"])

    def _find_file(self, camera: str, chunk_index: int, file_index: int) -> tuple[str, str | None]:
        pointer = {"chunk_index": chunk_index, "file_index": file_index}
        name = paths.fill(self._info.video_path if camera else self._info.data_path, pointer, camera) or ""
        link = self._build.links.get(name)
        return name, link.state.sha256 if link else None

    def _window(self, index: int, episode: Member, entry: dict[str, Any], camera: str) -> tuple[str, int]:
        clip, frames, fps = episode.clips[camera], episode.frames, self._info.fps
        name, sha256 = self._file(entry, f"videos/{camera}", camera)
        since, until = entry[f"videos/{camera}/from_timestamp"], entry[f"videos/{camera}/to_timestamp"]
        start = round(since * fps)
        is_on_time = max(abs(since - start / fps), abs(until - (start + frames) / fps)) <= TIME_TOLERANCE
        is_the_records = (sha256, start) == (episode.clips_sha256[camera], clip["start"])
        if not (is_on_time and (is_the_records or self._joined.get((sha256 or "", start, frames)) == clip["packets"])):
            message = f"the frames of `{camera}` do not match source episode {episode.id}"
            self._findings.add(Code.PROOF_PICTURES, message, episode=index, file=name)
        return name, start


def prove_statistics(build: Build, order: MergeOrder, findings: Findings) -> tuple[Statistics, Statistics]:
    """Returns the written statistics of all episodes, and the moments that they were compared with."""
    written: dict[str, Statistics] = {}
    actual: dict[str, Statistics] = {}
    for file, group in gather(build, order).items():
        written[file], actual[file] = parse_statistics(files.read_json(build.staging, file)), {}
        for name in (*group.runs, *group.cameras):
            stated = written[file].get(name, {})
            if not stated.keys() >= {*MOMENTS, "count", *QUANTILES}:
                raise BadInputError(Code.STATS_MISSING, f"`{name}` lacks statistics", file)
            if name in group.cameras:
                continue
            parts, weights = zip(*group.moments[name], strict=True)
            stacked = {key: np.stack([part[key] for part in parts]) for key in MOMENTS}
            actual[file][name] = moments = moments_of_the_whole(stacked, np.array(weights))
            is_counted = stated["count"].tolist() == [group.frames]
            if not (is_counted and are_close(stated, moments) and _have_their_ranks(stated, group.runs[name])):
                findings.add(Code.STATS_WRONG, f"the statistics of `{name}` do not match the rows", file=file)
    return written[ALL], actual[ALL]


def _have_their_ranks(stated: Summary, runs: sorted_runs.Runs) -> bool:
    """Checks quantiles by counting the values on either side, independently of the selection that found them."""
    ranks = LEVELS * (sum(run.count for _, run in runs) - 1)
    below, not_above = sorted_runs.ranks_of(runs, np.column_stack([stated[name] for name in QUANTILES]))
    return bool((below <= np.ceil(ranks)).all() and (not_above > np.floor(ranks)).all())
