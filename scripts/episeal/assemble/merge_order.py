"""A merge is an ordered table of episodes. The gate makes it, and every later step streams from it.

The table has one file for each data file of the release, so a step holds the episodes of one data file at a time.
"""

import bisect
import itertools
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import BaseModel, Field

from episeal.assemble.amounts import Amounts
from episeal.assemble.episode_columns import EpisodeColumns
from episeal.assemble.robots import Robot
from episeal.convert.payload import Numbers
from episeal.formats.lerobot.writer import Start, Texts, video_name
from episeal.model.episode_row import EpisodeRow
from episeal.model.layout import Layout
from episeal.model.manifest import FeatureProof, InStretches, Shipped, Stretch
from episeal.model.record import FileState, digest_of
from episeal.model.stream import Stream
from episeal.storage import files
from episeal.storage.episode_table import read_columns, read_episodes, read_table
from episeal.work.build import Build


class Contents(NamedTuple):
    """One data file's episodes, and the numbers of the texts that they use."""

    episodes: list[EpisodeRow]
    texts: Texts

    @property
    def lengths(self) -> list[int]:
        return [episode.frames for episode in self.episodes]


class DataFile(NamedTuple):
    start: Start
    key: str


class Piece(BaseModel):
    """One of a record's video files, from frame `start` of one of the release's.

    For a piece that may be copied into another file, `windows` has the first frame, length and packet checksum
    of each of its episodes.
    """

    record: str
    state: FileState
    stream: Stream
    made: str
    is_source_copy: bool
    pictures: int
    has_extras: bool
    keeps_audio: bool
    start: int = 0
    windows: list[tuple[int, int, str]] = []


class VideoFile(BaseModel):
    """A video file of the release. It has a cache `key` if it is joined from pieces, or copied without extras."""

    camera: str
    number: int
    pieces: list[Piece] = []
    key: str | None = None

    @property
    def name(self) -> str:
        return video_name(self.camera, self.number)

    @property
    def pictures(self) -> int:
        return sum(piece.pictures for piece in self.pieces)


class Head(BaseModel):
    """A record's payload without its episodes. `frames` counts the rows that `claimed` describes."""

    frames: int = 0
    bake: dict[str, Any] | None
    claimed: Numbers
    claimed_errors: dict[str, dict[str, float]]
    proof: dict[str, FeatureProof] | None
    formulas: dict[str, str]
    trusts_trim: bool
    decoded_shapes: dict[str, list[int]]
    is_gpu_encoded: bool


class Totals(BaseModel):
    """The totals of a merge.

    `end` is where the next data file would begin. `splits` lists episodes.
    `duplicates` has reasons by episode id. `layouts` has each distinct layout under the first record that has it.
    `cached` has the cache keys of what the gate made. `scores` has each score file's columns and `info`.
    """

    layout: Layout | None = None
    layouts: dict[str, Layout] = {}
    documents: dict[str, Any] = {}
    data_files: list[DataFile] = []
    end: Start = Start()
    texts: Texts = {}
    splits: dict[str, list[int]] = {}
    duplicates: dict[str, str] = {}
    amounts: Amounts = Field(default_factory=Amounts)
    largest_drift: float | None = None
    worst_psnr: float | None = None
    largest_shift: float = 0
    trimmed_frames: int = 0
    paused_seconds: float = 0
    robots: dict[str, Robot] = {}
    episodes_of_robots: dict[str, list[int]] = {}
    scores: dict[str, Any] = {}
    cached: list[str] = []
    has_dropped_ticks: bool = False
    has_timed_streams: bool = False
    has_subtasks: bool = False
    episode_columns: EpisodeColumns = EpisodeColumns()


class MergeOrder:
    def __init__(self, build: Build) -> None:
        self._build = build
        self.totals = build.load("order/totals", Totals)
        self._recent_contents = lru_cache(1)(self.contents)

    @property
    def layout(self) -> Layout:
        assert self.totals.layout, "only records that fit together have one"
        return self.totals.layout

    @cached_property
    def heads(self) -> dict[str, Head]:
        """The heads of the records that have episodes in the release."""
        return self._build.load("order/heads", dict[str, Head])

    @cached_property
    def videos(self) -> list[VideoFile]:
        return self._build.load("order/videos", list[VideoFile])

    def contents(self, file: DataFile) -> Contents:
        return Contents(read_episodes(table_path(self._build, file.start)), self.texts(file))

    def texts(self, file: DataFile) -> Texts:
        return self._build.load(f"order/{file.start.file}", Texts)

    def columns(self, *names: str) -> pa.Table:
        """Returns a few columns of the whole table."""
        tables = (read_table(table_path(self._build, file.start)).select(names) for file in self.totals.data_files)
        return pa.concat_tables(tables)

    def cells(self, file: DataFile, *names: str) -> dict[str, list[Any]]:
        """Returns a few columns of one data file's episodes, as Python values."""
        return read_columns(table_path(self._build, file.start), names)

    def episodes(self) -> Iterator[EpisodeRow]:
        return (episode for file in self.totals.data_files for episode in self.contents(file).episodes)

    def file_of(self, index: int) -> DataFile:
        data_files = self.totals.data_files
        return data_files[bisect.bisect_right(data_files, index, key=lambda file: file.start.episode) - 1]

    def episode(self, index: int) -> EpisodeRow:
        file = self.file_of(index)
        return self._recent_contents(file).episodes[index - file.start.episode]

    def shipped(self, originals: dict[int, str]) -> InStretches:
        """Returns the manifest's entries, with a stretch for each data file."""

        def entry(index: int) -> Shipped:
            return self.episode(index).shipped(index, originals.get(index))

        def stretch(start: Start, end: Start) -> Stretch:
            indices = range(start.episode, end.episode)
            content = [
                start.episode,
                files.sha256_of(table_path(self._build, start)),
                list(map(originals.get, indices)),
            ]
            return Stretch(identity=digest_of(content), load=lambda: list(map(entry, indices)))

        starts = [*(file.start for file in self.totals.data_files), self.totals.end]
        stretches = list(itertools.starmap(stretch, itertools.pairwise(starts)))
        return InStretches(self.totals.end.episode, entry, stretches)


def table_path(build: Build, start: Start) -> Path:
    return build.plan.folder / f"order/{start.file}.arrow"
