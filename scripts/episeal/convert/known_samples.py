"""What reading a camera's clips back has shown before. It holds for as long as their bytes and frames stay the same."""

from typing import NamedTuple

from pydantic import BaseModel

from episeal.checks.pictures import PictureSample
from episeal.convert.payload import SAMPLES, StoredVideo
from episeal.convert.samples import stored_samples
from episeal.model.episode_row import EpisodeRow
from episeal.model.layout import Layout
from episeal.model.record import TRACES
from episeal.storage.results import Results
from episeal.storage.store import StoredFiles
from episeal.storage.traces import read_traces
from episeal.work.job import Job


class Verdict(NamedTuple):
    """What the file of samples does not say of a clip."""

    shape: list[int]
    is_black: bool
    is_frozen: bool
    decoder: str


class CameraVerdicts(BaseModel):
    """The note of a camera's entry, whose files are the clips and their part's samples and traces.

    `camera` is its name in those two, and `episodes` are its clips' numbers there. `videos` describes the clips' files
    by their checksums.
    """

    camera: str
    episodes: list[int] = []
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
        encoded = [episode.clips[camera].made == "encoded" for episode in self._episodes]
        is_traced = any(encoded) or self._job.dataset.check.video == "full"
        traced_by = self._job.keys.trace(encoded) if is_traced else None
        judged_by = [feature.shape, feature.is_depth, depth, self._layout.fps, self._job.dataset.check.video]
        return self._job.keys.video_check(["read back", judged_by, traced_by, clips])

    def load(self, camera: str) -> KnownCamera | None:
        cache, key = self._job.cache, self._keys[camera]
        if self._job.is_recheck or (states := cache.get(key)) is None:
            return None
        verdicts = CameraVerdicts.model_validate_json(cache.note(key))
        stored = stored_samples(cache.path(states[SAMPLES]), verdicts.camera)
        traces = read_traces(Results(self._job.dataset.name), states[TRACES].sha256) if TRACES in states else {}
        samples = [
            PictureSample(
                shape=verdict.shape,
                histogram=histogram,
                first=first,
                last=last,
                is_black=verdict.is_black,
                is_frozen=verdict.is_frozen,
                trace=traces.get(number, {}).get(verdicts.camera),
            )
            for number, verdict, (histogram, first, last) in zip(verdicts.episodes, verdicts.clips, stored, strict=True)
        ]
        return KnownCamera(verdicts, samples)

    def save(self, verdicts: CameraVerdicts, folder: str) -> None:
        if len(verdicts.clips) < len(self._episodes):
            return
        states = self._stored.states
        clips = (states[episode.clips[verdicts.camera].file] for episode in self._episodes)
        tables = {name: states[folder + name] for name in (SAMPLES, TRACES) if folder + name in states}
        files = {state.sha256: state for state in clips} | tables
        self._job.cache.put(self._keys[verdicts.camera], files, verdicts.model_dump_json())
