"""The payload of a record of episodes. It has no global index, so a merge is only a list."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from episeal.checks.picture_count import EpisodeClips
from episeal.model.findings import Finding, UserError
from episeal.model.layout import Layout
from episeal.model.manifest import FeatureProof, Fingerprint
from episeal.model.measures import Measures
from episeal.model.record import PART, FileState, Record, digest_of, part_folder
from episeal.model.stream import Stream
from episeal.model.timing import StreamUse
from episeal.storage import files

RETURNED = "transform_results"  # in a record's origin: the features that the function of each level returned
ROWS = "rows.parquet"
SAMPLES = "samples.parquet"
LONGEST_PATTERN = 100
MEASURED_TIME = "timestamp"
SAMPLE_TIMES = "/sample_times"  # each row's tick, and the timestamp of its sample from each stream

Numbers = dict[str, dict[str, list[float]]]
Levels = tuple[list[float], list[list[float]]]
"""A camera's histogram: its levels, and each channel's weights."""


def clip_name(camera: str, first_episode: int) -> str:
    return f"videos/{camera}/{first_episode:06d}.mp4"


def copy_digest(fingerprint: Fingerprint, look: str | None, first_pictures: dict[str, str]) -> str:
    """Returns a checksum that an episode shares with its copies.

    A dropped episode is never encoded, so the first frames are used in place of the clips.
    """
    return digest_of([fingerprint.model_dump(), look, first_pictures])


class Clip(BaseModel):
    """One camera's frames of one episode, starting at frame `start` of one of the record's files.

    For a file that was cut or encoded, `made_from` is a checksum of everything that its bytes depend on.
    `first_picture` is a checksum of the first frame that went into the encoder. `margins` are the numbers of frames
    before and after it that the file keeps, because the clip needs them to decode. `trimmed_frames` are those of
    them that no episode keeps, by their numbers in the `source_file`.
    """

    file: str
    start: int
    packets: str
    made: Literal["passed", "cut", "encoded", "black"]
    source_file: str | None = None
    source_start: int | None = None
    psnr: float | None = None
    made_from: str | None = None
    first_picture: str | None = None
    retried: bool = False
    margins: tuple[int, int] = (0, 0)
    trimmed_frames: list[int] = []


class SourceRows(NamedTuple):
    """The first and last of the source's rows that an episode keeps, and how many the source has."""

    first: int
    last: int
    frames: int


def step_pattern(rows: NDArray[np.intp]) -> list[int]:
    steps = rows[1:] - rows[:-1]
    periods = range(1, min(len(steps), LONGEST_PATTERN))
    period = next((one for one in periods if (steps[one:] == steps[:-one]).all()), len(steps))
    return steps[:period].tolist() or [1]


class Kept(BaseModel):
    """An episode in the record's rows. Its fingerprint is taken from the episode that was compared with the reader's.

    `other_bytes` is the size of its non-numeric values, such as embedded images. `group` decides its split if
    transforms have changed its values. `metadata` goes into the episode table. `source_steps` are the steps from each
    kept source row to the next, repeated as often as needed.
    """

    number: int
    first_row: int
    frames: int
    tasks: list[str]
    fingerprint: Fingerprint
    drift: float | None
    source_file: str | None
    notes: dict[str, Any]
    metadata: dict[str, Any] = {}
    look: str | None = None
    source_rows: SourceRows | None = None
    source_steps: list[int] | None = None
    measures: Measures | None = None
    streams: list[StreamUse] = []
    group: str | None = None
    other_bytes: int | None = None
    clips: dict[str, Clip] = {}

    @property
    def split_group(self) -> str:
        return self.group or self.fingerprint.rows

    @property
    def rows(self) -> range:
        return range(self.first_row, self.first_row + self.frames)

    @property
    def copy_digest(self) -> str:
        encoded = {camera: clip for camera, clip in self.clips.items() if camera not in self.fingerprint.pictures}
        return copy_digest(
            self.fingerprint, self.look, {name: clip.first_picture or "" for name, clip in encoded.items()}
        )

    @property
    def described_clips(self) -> dict[str, dict[str, Any]]:
        """The clips as the manifest describes them."""
        keys = {"made", "source_file", "source_start", "psnr", "margins", "trimmed_frames"}
        return {camera: clip.model_dump(include=keys, exclude_defaults=True) for camera, clip in self.clips.items()}

    def filmed(self, record: str) -> EpisodeClips:
        first, _, total = self.source_rows or (0, 0, self.frames)
        return EpisodeClips(record, self.frames, first, total, self.described_clips)

    @property
    def expected(self) -> Fingerprint:
        """The fingerprint that the episode must have in a release."""
        pictures = self.fingerprint.pictures | {camera: clip.packets for camera, clip in self.clips.items()}
        return self.fingerprint.model_copy(update={"pictures": dict(sorted(pictures.items()))})


class StoredVideo(BaseModel):
    """How many pictures a video file holds, and whether it holds anything else, such as sound or tags."""

    pictures: int
    has_extras: bool


class Joinable(BaseModel):
    """A video file that can be joined, by packet copy, with any other that has its `signature`."""

    frames: int
    signature: str


class Payload(BaseModel):
    """The converted content of a record, or of one of its parts.

    `claimed` has the moments that the source stored, by feature, or the true ones where it stored none.
    `claimed_errors` says how far off each stored statistic was. `proof` says what was done to each feature, and
    `formulas` how the computed ones were made. A record of format version 1 was not compared, and has no `proof`.
    `padding` marks the channels that `pad` added. `trusts_trim` means that the comparison could not check which rows
    were idle.

    The episodes of a large record are in its parts' payloads, each with the `folder` of its files.
    """

    layout: Layout
    documents: dict[str, Any]
    episodes: list[Kept]
    claimed: Numbers
    claimed_cameras: dict[str, Numbers]
    claimed_errors: dict[str, dict[str, float]]
    streams: dict[str, Stream] = {}
    videos: dict[str, StoredVideo] = {}
    decoded_shapes: dict[str, list[int]] = {}
    proof: dict[str, FeatureProof] | None = None
    formulas: dict[str, str] = {}
    padding: dict[str, list[bool]] = {}
    trusts_trim: bool = False
    joinable: dict[str, Joinable] = {}
    folder: str = ""

    @property
    def clips(self) -> list[Clip]:
        return [clip for episode in self.episodes for clip in episode.clips.values()]

    def forget_claims(self) -> None:
        """Discards the source's overall statistics, which cannot be checked once an episode is lost."""
        self.claimed, self.claimed_cameras, self.claimed_errors = {}, {}, {}


class Part(BaseModel):
    """The result of converting one range of a large record's episodes.

    `moments` describe its `frames` converted rows. `is_complete` means that these are all the source's rows in the
    range.
    """

    payload: Payload | None
    is_checked: bool = False
    findings: list[Finding]
    lengths: dict[int, int | None]
    filtered: dict[int, str]
    fingerprints: dict[int, str] = {}
    dropped: dict[int, str]
    used: list[str]
    source_hashes: dict[str, str]
    cast_errors: dict[str, float]
    done_by: dict[str, list[str]]
    moments: Numbers
    frames: int
    is_complete: bool
    cameras: dict[str, Levels] = {}


def payloads_of(record: Record, path_of: Callable[[FileState], Path], within: range | None = None) -> Iterator[Payload]:
    """Yields the record's own payload, or those of its parts.

    `within` chooses parts by the numbers of their episodes.
    """
    if record.payload is not None and not record.parts:
        yield Payload.model_validate(record.payload)
    for entry in record.parts if record.payload else ():
        if within is None or (entry.first < within.stop and entry.last >= within.start):
            state = record.files[part_folder(entry.first) + PART]
            if not files.has_hash(path_of(state), state.sha256):
                cause = f"the part from episode {entry.first} of {record.id} is damaged"
                raise UserError(f"{cause}. Run `audit`, which says how to repair it.")
            if payload := Part.model_validate_json(path_of(state).read_bytes()).payload:
                yield payload
