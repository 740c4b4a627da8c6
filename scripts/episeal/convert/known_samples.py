"""What reading a camera's clips back has shown before. It holds for as long as their bytes and frames stay the same."""

from typing import NamedTuple

from pydantic import BaseModel

from episeal.checks.pictures import PictureSample
from episeal.convert.payload import SAMPLES, StoredVideo
from episeal.convert.samples import stored_samples
from episeal.model.episode_row import EpisodeRow
from episeal.model.layout import Layout
from episeal.storage.store import StoredFiles
from episeal.work.job import Job


class Verdict(NamedTuple):
    """What the file of samples does not say of a clip."""

    shape: list[int]
    is_black: bool
    is_frozen: bool
    decoder: str


class CameraVerdicts(BaseModel):
    """The note of a camera's entry, whose files are the clips and their part's samples.

    `camera` is its name in those samples, and `videos` describes the files by their checksums.
    """

    camera: str
    clips: list[Verdict] = []
    videos: dict[str, StoredVideo] = {}


class KnownCamera(NamedTuple):
    verdicts: CameraVerdicts
    samples: list[PictureSample]


def expected_packets(episode: EpisodeRow, camera: str) -> str:
    clip = episode.clips[camera]
    return clip.packets if clip.made == "encoded" else episode.fingerprint.pictures[camera]


class KnownSamples:
    """The cache entries of a part's cameras. Only a camera whose clips have all passed gets one."""

    def __init__(self, job: Job, stored: StoredFiles, layout: Layout, episodes: list[EpisodeRow]) -> None:
        self._job = job
        self._stored = stored
        self._layout = layout
        self._episodes = episodes
        self._keys = {camera: self._key(camera) for camera in layout.videos}

    def _key(self, camera: str) -> str:
        feature = self._layout.features[camera]
        clips = []
        for episode in self._episodes:
            clip = episode.clips[camera]
            sha256 = self._stored.states[clip.file].sha256
            clips.append((sha256, clip.start, episode.frames, expected_packets(episode, camera)))
        depth = feature.info if feature.is_depth else None
        judged_by = [feature.shape, feature.is_depth, depth, self._layout.fps, self._job.dataset.check.video]
        return self._job.keys.video_check(["read back", judged_by, clips])

    def load(self, camera: str) -> KnownCamera | None:
        cache, key = self._job.cache, self._keys[camera]
        if self._job.is_recheck or (states := cache.get(key)) is None:
            return None
        verdicts = CameraVerdicts.model_validate_json(cache.note(key))
        stored = stored_samples(cache.path(states[SAMPLES]), verdicts.camera)
        samples = [
            PictureSample(verdict.shape, histogram, first, last, verdict.is_black, verdict.is_frozen)
            for verdict, (histogram, first, last) in zip(verdicts.clips, stored, strict=True)
        ]
        return KnownCamera(verdicts, samples)

    def save(self, verdicts: CameraVerdicts, samples_file: str) -> None:
        if len(verdicts.clips) < len(self._episodes):
            return
        states = self._stored.states
        clips = (states[episode.clips[verdicts.camera].file] for episode in self._episodes)
        files = {state.sha256: state for state in clips} | {SAMPLES: states[samples_file]}
        self._job.cache.put(self._keys[verdicts.camera], files, verdicts.model_dump_json())
