"""What a record of episodes holds: its payload, and its parts. They have no global index."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from episeal.model.episode_row import Clip, EpisodeRow
from episeal.model.findings import Finding
from episeal.model.layout import Layout
from episeal.model.manifest import FeatureProof
from episeal.model.record import EpisodeOutcome, FileState, Record
from episeal.model.stream import Stream
from episeal.storage.parts import stored_parts
from episeal.storage.results import Results
from episeal.video.extras import has_extras
from episeal.video.joining import join_signature
from episeal.video.packets import Packets

SAMPLES = "samples.parquet"
MEASURED_TIME = "timestamp"
SAMPLE_TIMES = "/sample_times"  # each row's tick, and the timestamp of its sample from each stream

Numbers = dict[str, dict[str, list[float]]]
Levels = tuple[list[float], list[list[float]]]
"""A camera's histogram: its levels, and each channel's weights."""


def clip_name(camera: str, first_episode: int) -> str:
    return f"videos/{camera}/{first_episode:06d}.mp4"


class StoredVideo(BaseModel):
    """A video file of a part. `has_extras` means that it holds more than pictures, such as sound or tags.

    It can be joined, by packet copy, with any other that has its `signature`.
    """

    stream: Stream
    frames: int
    pictures: int
    has_extras: bool
    signature: str | None

    @classmethod
    def of(cls, packets: Packets, fps: float) -> "StoredVideo":
        return cls(
            stream=packets.stream,
            frames=packets.frames,
            pictures=packets.pictures,
            has_extras=has_extras(packets),
            signature=join_signature(packets, fps),
        )


class Claims(BaseModel):
    """The source's overall statistics. They can be checked only if none of its episodes is left out.

    `claimed` has the moments that it stored, by feature, or the true ones where it stored none. `claimed_errors` says
    how far off each stored statistic was.
    """

    claimed: Numbers = {}
    claimed_cameras: dict[str, Numbers] = {}
    claimed_errors: dict[str, dict[str, float]] = {}


class Payload(Claims):
    """What holds for all the episodes of a record.

    `proof` says what was done to each feature, or is None if the record was not compared with its source. `formulas`
    says how the computed ones were made. `padding` marks the channels that `pad` added. `trusts_trim` means that the
    comparison could not check which rows were idle. `held_out` has the source's own splits.
    `notes` repeats the episodes' attributes where a person can read them, unless the record is large.
    """

    layout: Layout
    documents: dict[str, Any]
    decoded_shapes: dict[str, list[int]] = {}
    proof: dict[str, FeatureProof] | None = None
    formulas: dict[str, str] = {}
    padding: dict[str, list[bool]] = {}
    trusts_trim: bool = False
    has_subtasks: bool = False
    held_out: dict[str, list[int]] = {}
    notes: dict[int, dict[str, Any]] = {}


class Part(BaseModel):
    """A range of a record's episodes. The names of its own files start with `folder`.

    `moments` describe its converted rows, and `spreads` how far each channel moves within an episode.
    """

    format_version: Literal[3] = 3
    folder: str
    layout: Layout
    videos: dict[str, StoredVideo] = {}
    moments: Numbers = {}
    spreads: dict[str, list[float]] = {}
    episodes: list[EpisodeRow] = Field([], exclude=True)
    files: dict[str, FileState] = Field({}, exclude=True)

    @property
    def clips(self) -> list[Clip]:
        return [clip for episode in self.episodes for clip in episode.clips.values()]


class Checked(BaseModel):
    """What reading a part's frames back has shown. `cameras` has their histograms."""

    findings: list[Finding]
    decoded_shapes: dict[str, list[int]]
    cameras: dict[str, Levels]


class ConvertedPart(Part):
    """A part, with what it adds to its record.

    It has `frames` converted rows. `is_complete` means that these are all the source's rows in the
    range. Only a part that is the whole record has `claims`. `video_keys` are those of the cache's entries on the
    source's video.
    """

    outcomes: list[EpisodeOutcome]
    findings: list[Finding]
    dropped: dict[int, str]
    used: list[str]
    source_hashes: dict[str, str]
    cast_errors: dict[str, float]
    done_by: dict[str, list[str]]
    proof: dict[str, FeatureProof]
    trusts_trim: bool
    claims: Claims | None
    frames: int
    is_complete: bool
    checked: Checked | None = None
    video_keys: list[str] = Field([], exclude=True)


def parts_of(results: Results, record: Record) -> Iterator[Part]:
    """Yields the record's parts that have episodes."""
    for content in stored_parts(results, record):
        part = Part.model_validate(content)
        part.files = record.files
        yield part
