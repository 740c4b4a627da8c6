"""A merge is an ordered table of episodes. The gate makes it, and every later step streams from it.

The table has one file for each data file of the release, so a step holds the episodes of one data file at a time.
"""

import bisect
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel

from episeal.assemble.episode_columns import EpisodeColumns
from episeal.assemble.robots import Robot
from episeal.convert.payload import Kept, Numbers
from episeal.formats.lerobot.writer import Start, Texts, video_name
from episeal.model.layout import Layout
from episeal.model.lazy import LazyList
from episeal.model.manifest import LABEL, FeatureProof, Shipped, episode_id
from episeal.model.measures import NEAR_DUPLICATE, Measures
from episeal.model.record import FileState
from episeal.model.stream import Stream
from episeal.work.build import Build


class Member(BaseModel):
    """An episode of the release.

    `rows`, `samples` and each camera's `clips` are the checksums of its record's files, and `position` is its place in
    the first two. `videos` has each camera's file in the release, and the first frame there. `tasks` are the tasks that
    the episode table lists for it.
    """

    record: str
    kept: Kept
    position: int
    rows: str
    samples: str | None
    clips: dict[str, str]
    videos: dict[str, tuple[int, int]]
    tasks: list[str]
    split: str | None
    has_named_split: bool = False
    robot: str | None = None

    @property
    def id(self) -> str:
        return episode_id(self.record, self.kept.number)

    def shipped(self, index: int, original: str | None = None) -> Shipped:
        """Returns the episode's manifest entry. `original` is the id of the episode that it nearly duplicates."""
        kept = self.kept
        details = {"look": kept.look, "drift_s": None if kept.drift is None else round(kept.drift, 6)}
        details |= dict(zip(("keep_from", "keep_to"), kept.source_rows or (), strict=False))
        details |= {key: value for key, value in (("split", self.split), ("robot", self.robot)) if value}
        if kept.measures or original:
            details |= (kept.measures or Measures())._asdict() | {NEAR_DUPLICATE: original}
        details |= {key: value for key, value in kept.metadata.items() if key.startswith(LABEL)}
        rows: dict[str, Any] = {}
        if kept.source_rows and kept.source_steps:  # records of earlier versions lack them
            rows = {"source_frames": kept.source_rows.frames, "source_steps": kept.source_steps}
        streams = {"streams": [one.model_dump(exclude={"ages"}) for one in kept.streams]} if kept.streams else {}
        return Shipped(
            index=index,
            record=self.record,
            number=kept.number,
            frames=kept.frames,
            tasks=kept.tasks,
            fingerprint=kept.expected,
            details=details,
            origin={"file": kept.source_file, **rows, **streams, "videos": kept.described_clips, "notes": kept.notes},
        )


class Contents(BaseModel):
    """One data file's episodes, and the numbers of the texts that they use."""

    members: list[Member] = []
    texts: Texts = {}

    @property
    def lengths(self) -> list[int]:
        return [member.kept.frames for member in self.members]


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

    `end` is where the next data file would begin. `lengths` and `tasks` count episodes, and `splits` lists them.
    `duplicates` has reasons by episode id. `layouts` has each distinct layout under the first record that has it.
    `cached` has the cache keys of what the gate made.
    """

    layout: Layout | None = None
    layouts: dict[str, Layout] = {}
    documents: dict[str, Any] = {}
    data_files: list[DataFile] = []
    end: Start = Start()
    texts: Texts = {}
    splits: dict[str, list[int]] = {}
    duplicates: dict[str, str] = {}
    lengths: dict[int, int] = {}
    tasks: dict[str, int] = {}
    largest_drift: float | None = None
    worst_psnr: float | None = None
    largest_shift: float = 0
    trimmed_frames: int = 0
    robots: dict[str, Robot] = {}
    episodes_of_robots: dict[str, list[int]] = {}
    cached: list[str] = []
    has_dropped_ticks: bool = False
    has_timed_streams: bool = False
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
        return Contents.model_validate_json((self._build.plan.folder / f"order/{file.start.file}.json").read_bytes())

    def members(self) -> Iterator[Member]:
        return (member for file in self.totals.data_files for member in self.contents(file).members)

    def member(self, index: int) -> Member:
        files = self.totals.data_files
        file = files[bisect.bisect_right(files, index, key=lambda file: file.start.episode) - 1]
        return self._recent_contents(file).members[index - file.start.episode]

    def shipped(self, originals: dict[int, str]) -> LazyList[Shipped]:
        return LazyList(self.totals.end.episode, lambda index: self.member(index).shipped(index, originals.get(index)))
