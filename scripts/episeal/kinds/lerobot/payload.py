"""What a record of episodes holds. Nothing here is a global index, so a merge is only a list."""

from typing import Any, Literal

from pydantic import BaseModel

from episeal.model.layout import Layout
from episeal.model.manifest import FeatureProof, Fingerprint
from episeal.model.record import digest_of
from episeal.model.stream import Stream

ROWS = "rows.parquet"
SAMPLES = "samples.parquet"
SPLIT, TRAIN_STATISTICS = "meta/splits/{}.json", "meta/splits/train.stats.json"
MEASURED_TIME = "timestamp"

Numbers = dict[str, dict[str, list[float]]]


def clip_name(camera: str, first_episode: int) -> str:
    return f"videos/{camera}/{first_episode:06d}.mp4"


def copy_digest(fingerprint: Fingerprint, look: str | None, first_pictures: dict[str, str]) -> str:
    """Equal for an episode and its copies. A dropped episode is never encoded, so first pictures stand for clips."""
    return digest_of([fingerprint.model_dump(), look, first_pictures])


class Clip(BaseModel):
    """One camera's pictures of one episode: from frame `start` of one of the record's files.
    For an encoded clip, `made_from` is a digest of all that its bytes depend on, and `first_picture` one of the
    first picture that went in."""

    file: str
    start: int
    packets: str
    made: Literal["passed", "cut", "encoded"]
    source_file: str | None = None
    source_start: int | None = None
    psnr: float | None = None
    made_from: str | None = None
    first_picture: str | None = None
    retried: bool = False


class Kept(BaseModel):
    """An episode in the record's rows. Its fingerprint is that of the episode that was compared with the reader's."""

    number: int
    first_row: int
    frames: int
    tasks: list[str]
    fingerprint: Fingerprint
    drift: float | None
    source_file: str | None
    notes: dict[str, Any]
    look: str | None = None
    clips: dict[str, Clip] = {}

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
    def expected(self) -> Fingerprint:
        """The fingerprint that the episode must have in a release."""
        pictures = self.fingerprint.pictures | {camera: clip.packets for camera, clip in self.clips.items()}
        return self.fingerprint.model_copy(update={"pictures": dict(sorted(pictures.items()))})


class Payload(BaseModel):
    """`claimed` has the moments that the source stored, by feature, or the true ones where it stored none.
    `claimed_errors` says how far off each stored statistic was. `proof` says what was done to each feature, and
    `formulas` how the computed ones were made. A record of format version 1 was not compared, and has no `proof`."""

    layout: Layout
    documents: dict[str, Any]
    episodes: list[Kept]
    claimed: Numbers
    claimed_cameras: dict[str, Numbers]
    claimed_errors: dict[str, dict[str, float]]
    streams: dict[str, Stream] = {}
    decoded_shapes: dict[str, list[int]] = {}
    proof: dict[str, FeatureProof] | None = None
    formulas: dict[str, str] = {}
