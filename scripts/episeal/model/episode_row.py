"""One row of the table that describes episodes, from a part of a record to the release."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from episeal.model.manifest import KEPT_RANGES, LABEL, Fingerprint, Shipped, episode_id
from episeal.model.measures import CAMERA_MEASURES, NEAR_DUPLICATE, Measures
from episeal.model.record import digest_of
from episeal.model.subtasks import Subtasks
from episeal.model.timing import StreamUse


def copy_digest(fingerprint: Fingerprint, look: str | None, first_pictures: dict[str, str]) -> str:
    """Returns a checksum that an episode shares with its copies.

    A dropped episode is never encoded, so the first frames are used in place of the clips.
    """
    return digest_of([fingerprint.model_dump(), look, first_pictures])


class Clip(BaseModel):
    """One camera's frames of one episode, starting at frame `start` of one of the record's files.

    `first_picture` is a checksum of the first frame that went into the encoder. `margins` are the numbers of frames
    before and after it that the file keeps, because the clip needs them to decode. `trimmed_frames` are those of
    them that no episode keeps, by their numbers in the `source_file`. `delay` has moved a copied clip by `delay_frames`
    against its rows.
    """

    file: str
    start: int
    packets: str
    made: Literal["passed", "cut", "encoded", "black"]
    source_file: str | None = None
    source_start: int | None = None
    delay_frames: int = 0
    psnr: float | None = None
    first_picture: str | None = None
    retried: bool = False
    margins: tuple[int, int] = (0, 0)
    trimmed_frames: list[int] = Field(default_factory=list)


class SourceRows(NamedTuple):
    """The first and last of the source's rows that an episode keeps, and how many the source has."""

    first: int
    last: int
    frames: int


class EpisodeRow(BaseModel):
    """An episode in its part's rows. Its fingerprint is taken from the episode that was compared with the reader's.

    `other_bytes` is the size of its non-numeric values, such as embedded images. `group` decides its split if
    transforms have changed its values. `metadata` goes into the release's episode table. `source_steps` are the steps
    from each kept source row to the next, repeated as often as needed. `scores` has a checksum of its rows in each
    score file.

    The gate adds the columns from `record` on. `position` is the episode's place in the part's files of rows and
    samples. `videos` has each camera's file in the release, and the first frame there. `listed_tasks` also has the
    tasks of its further columns.
    """

    number: int
    first_row: int
    frames: int
    tasks: list[str]
    fingerprint: Fingerprint
    drift: float | None
    source_file: str | None
    notes: dict[str, Any]
    metadata: dict[str, Any] = Field(default_factory=dict)
    look: str | None = None
    source_rows: SourceRows | None = None
    source_steps: list[int] | None = None
    subtasks: Subtasks = ()  # the source's, also those whose frames are cut
    measures: Measures | None = None
    streams: list[StreamUse] = Field(default_factory=list)
    group: str | None = None
    other_bytes: int = 0
    clips: dict[str, Clip] = Field(default_factory=dict)
    scores: dict[str, str] = Field(default_factory=dict)

    record: str = ""
    position: int = 0
    rows_sha256: str = ""
    samples_sha256: str | None = None
    traces_sha256: str | None = None
    clips_sha256: dict[str, str] = Field(default_factory=dict)
    videos: dict[str, tuple[int, int]] = Field(default_factory=dict)
    listed_tasks: list[str] = Field(default_factory=list)
    split: str | None = None
    has_named_split: bool = False
    robot: str | None = None

    @property
    def id(self) -> str:
        return episode_id(self.record, self.number)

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
        keys = {"made", "source_file", "source_start", "delay_frames", "psnr", "margins", "trimmed_frames"}
        return {camera: clip.model_dump(include=keys, exclude_defaults=True) for camera, clip in self.clips.items()}

    @property
    def expected(self) -> Fingerprint:
        """The fingerprint that the episode must have in a release."""
        pictures = self.fingerprint.pictures | {camera: clip.packets for camera, clip in self.clips.items()}
        return self.fingerprint.model_copy(update={"pictures": dict(sorted(pictures.items()))})

    def shipped(self, index: int, original: str | None = None) -> Shipped:
        """Returns the episode's manifest entry. `original` is the id of the episode that it nearly duplicates."""
        details = {"look": self.look, "drift_s": None if self.drift is None else round(self.drift, 6)}
        details |= dict(zip(("keep_from", "keep_to"), self.source_rows or (), strict=False))
        if ranges := self.notes.get(KEPT_RANGES):
            details[KEPT_RANGES] = " ".join(f"{first}..{last}" for first, last in ranges)
        details |= {key: value for key, value in (("split", self.split), ("robot", self.robot)) if value}
        if self.measures or original:
            measures = (self.measures or Measures())._asdict()
            details |= {name: value for name, value in measures.items() if name not in CAMERA_MEASURES}
            details[NEAR_DUPLICATE] = original
            details |= {name: measures[name] for name in CAMERA_MEASURES if measures[name] is not None}
        details |= {key: value for key, value in self.metadata.items() if key.startswith(LABEL)}
        origin: dict[str, Any] = {"file": self.source_file}
        if self.source_rows and self.source_steps:
            origin |= {"source_frames": self.source_rows.frames, "source_steps": self.source_steps}
        if self.streams:
            origin["streams"] = [stream.model_dump(exclude={"ages"}) for stream in self.streams]
        return Shipped(
            index=index,
            record=self.record,
            number=self.number,
            frames=self.frames,
            tasks=self.tasks,
            fingerprint=self.expected,
            details=details,
            origin=origin | {"videos": self.described_clips, "notes": self.notes},
        )
