"""Reads a record's frames back from the same files that releases will share."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from episeal.checks.cameras import without_excused
from episeal.checks.pictures import Pictures, PictureSample, report_sample
from episeal.checks.statistics import check_camera_statistics
from episeal.checks.windows import check_window
from episeal.convert.agreement import ENCODER_KEYS, merged_layout
from episeal.convert.clips import without_faulty
from episeal.convert.encoder import ClipEncoder
from episeal.convert.known_samples import CameraVerdicts, KnownCamera, KnownSamples, Verdict, expected_packets
from episeal.convert.known_traces import recall_trace, remember_trace
from episeal.convert.known_videos import StoredVideos
from episeal.convert.parts import checked_parts
from episeal.convert.payload import SAMPLES, Checked, Claims, ConvertedPart, Payload, StoredVideo
from episeal.convert.samples import SampleWriter
from episeal.model.codes import Code
from episeal.model.episode import Episode, Window
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.manifest import weakest
from episeal.model.record import LICENCES, ROWS, TRACES, FileState, credited
from episeal.model.trace import Trace
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.arms import Arms
from episeal.statistics.exact import as_arrays
from episeal.statistics.motion import Signals, signal_values
from episeal.statistics.pictures import Histogram, accumulate
from episeal.storage import parquet
from episeal.storage.store import StoredFiles
from episeal.storage.traces import Traces, write_traces
from episeal.video.packets import Packets
from episeal.work.job import Job
from episeal.work.outcome import Outcome


def verify(job: Job, draft: Outcome, findings: Findings) -> Outcome:
    """Checks each part, and puts the record together from the results."""
    payload = Payload.model_validate(draft.payload)
    stored = {name: state for name, state in draft.files.items() if name.startswith(LICENCES)}
    done_by = draft.done_by
    cameras: dict[str, Histogram] = {}
    layouts, proofs = {}, []
    for part in checked_parts(job, draft, _checked):
        assert part.checked
        findings.extend(part.checked.findings)
        stored |= part.files
        done_by = credited(done_by, part.done_by)
        for camera, lists in part.checked.cameras.items():
            accumulate(cameras, camera, Histogram.from_lists(*lists))
        if sum(episode.frames for episode in part.episodes) < part.frames:
            payload = payload.model_copy(update=dict(Claims()))
        if part.episodes:
            layouts[part.folder] = part.layout
            proofs.append(part.proof)
            payload.decoded_shapes = part.checked.decoded_shapes
            payload.trusts_trim |= part.trusts_trim
            payload.has_subtasks |= any(episode.subtasks for episode in part.episodes)
    if not layouts:
        return replace(draft, payload=None)
    payload.layout = merged_layout(layouts, Findings())
    payload.proof = {name: weakest(proof[name] for proof in proofs) for name in proofs[0]}
    for file, claimed in payload.claimed_cameras.items():
        for camera in sorted(claimed.keys() & cameras.keys()):
            check_camera_statistics(camera, as_arrays(claimed[camera]), cameras[camera].describe(), file, findings)
    return replace(draft, payload=payload.model_dump(mode="json"), files=stored, done_by=done_by)


def _checked(job: Job, part: ConvertedPart) -> ConvertedPart:
    """Returns the part without the episodes that fail."""
    findings = job.new_findings(part.checked.findings if part.checked else part.findings)
    stored = job.stored_files(part.files)
    encoder = ClipEncoder(job, stored, part.layout, findings)
    episodes = part.episodes
    while True:
        reading = _ReadBack(job, stored, part, findings)
        if episodes and part.layout.cameras:
            reading.run(episodes)
        if findings.faulty_episodes.isdisjoint(episode.number for episode in episodes):
            break
        _require_intact(stored, [episode for episode in episodes if episode.number in findings.faulty_episodes])
        episodes = without_faulty(encoder, episodes)  # that makes new files, which must be read back too
    changes = {
        "layout": _with_video_info(part.layout, episodes, reading.videos) if episodes else part.layout,
        "videos": reading.videos,
        "episodes": episodes,
        "files": stored.states,
        "done_by": credited(part.done_by, encoder.done_by, {"decoding": list(reading.decoders)}),
        "checked": Checked(
            findings=job.recorded(findings),
            decoded_shapes=reading.shapes,
            cameras={camera: histogram.as_lists() for camera, histogram in reading.histograms.items()},
        ),
    }
    return part.model_copy(update=changes)


def _require_intact(stored: StoredFiles, faulty: list[EpisodeRow]) -> None:
    """The cache gives files unread, and damage to our own copy must not count as a fault of the recording."""
    for name in sorted({clip.file for episode in faulty for clip in episode.clips.values()}):
        stored.read_back(name)


class _Sampled(NamedTuple):
    episode: int
    camera: str
    file: str | None
    outcome: PictureSample | BadInputError
    decoder: str


class _Unread(NamedTuple):
    """`encoded` is the file of a colour clip that we encoded, which is traced whatever the recipe's `check`."""

    pictures: Pictures
    encoded: FileState | None = None


class _ReadBack:
    """One pass over a part's frames, which writes its samples and traces. It skips cameras that the cache knows."""

    def __init__(self, job: Job, stored: StoredFiles, part: ConvertedPart, findings: Findings) -> None:
        self._job = job
        self._stored = stored
        self._folder = part.folder
        self._layout = part.layout
        self._findings = findings
        self._scanned = StoredVideos(job, part.folder)
        self._known: dict[str, KnownCamera] = {}
        self._verdicts = {camera: CameraVerdicts(camera=camera) for camera in part.layout.videos}
        self._traces: Traces = {}
        self.videos: dict[str, StoredVideo] = {}
        self.shapes: dict[str, list[int]] = {}
        self.histograms: dict[str, Histogram] = {}
        self.decoders: set[str] = set()

    def run(self, episodes: list[EpisodeRow]) -> None:
        job = self._job
        sound = [episode for episode in episodes if episode.number not in self._findings.faulty_episodes]
        cached = KnownSamples(job, self._stored, self._layout, sound)
        self._known = {camera: known for camera in self._layout.videos if (known := cached.load(camera))}
        self._prove_copies(sound)
        all_sampled = in_order(partial(_sampled, job), self._pictures(episodes, sound), job.threads)
        by_number = {episode.number: episode for episode in episodes}
        total = len(episodes) * len(self._layout.cameras)
        with self._stored.creating(self._folder + SAMPLES) as path, closing(SampleWriter(path)) as writer:
            for sampled in with_progress(all_sampled, total, f"{job.title}: clips decoded"):
                self._add(sampled, by_number[sampled.episode], writer)
        self._stored.states.pop(self._folder + TRACES, None)  # of an earlier pass
        if self._traces:
            with self._stored.creating(self._folder + TRACES) as path:
                write_traces(path, self._traces)
        for verdicts in self._verdicts.values():
            cached.save(verdicts, self._folder)

    def _prove_copies(self, episodes: list[EpisodeRow]) -> None:
        clips = (clip for episode in episodes for camera, clip in episode.clips.items() if camera not in self._known)
        passed = sorted({clip.file for clip in clips if clip.made == "passed"})
        list(in_order(self._stored.read_back, passed, self._job.threads))
        self._scanned.add_proved_copies({self._stored.path(name): self._stored.states[name].sha256 for name in passed})

    def _resting_cameras(self, episode: EpisodeRow) -> list[str]:
        arms, signals = Arms(self._layout), Signals.of(self._layout)
        if not arms.have_cameras:
            return []
        names = signals.names
        rows = parquet.RowFile(self._stored.path(self._folder + ROWS), ROWS, names).slice(episode.rows)
        return arms.resting_cameras(signal_values(Episode(episode.number, rows), signals))

    def _add(self, sampled: _Sampled, episode: EpisodeRow, writer: SampleWriter) -> None:
        camera, outcome = sampled.camera, sampled.outcome
        self.decoders.add(sampled.decoder)
        is_still = isinstance(outcome, PictureSample) and outcome.is_frozen
        rests = is_still and camera in self._resting_cameras(episode)
        judged = without_excused(outcome, episode.measures, on_resting_arm=rests)
        report_sample(judged, self._findings, episode=sampled.episode, camera=camera, file=sampled.file)
        if isinstance(outcome, PictureSample):
            writer.add(sampled.episode, camera, outcome)
            self.shapes[camera] = outcome.shape
            accumulate(self.histograms, camera, outcome.histogram)
            if outcome.trace is not None:
                self._traces.setdefault(sampled.episode, {})[camera] = outcome.trace
            if camera in self._verdicts:
                verdict = Verdict(outcome.shape, outcome.is_black, outcome.is_frozen, sampled.decoder)
                self._verdicts[camera].episodes.append(sampled.episode)
                self._verdicts[camera].clips.append(verdict)

    def _pictures(self, episodes: list[EpisodeRow], sound: list[EpisodeRow]) -> Iterator[_Unread | _Sampled]:
        rows = parquet.RowFile(self._stored.path(self._folder + ROWS), ROWS)
        positions = {episode.number: position for position, episode in enumerate(sound)}
        for episode in episodes:
            for camera, feature in self._layout.cameras.items():
                if feature.dtype == "image":
                    column = rows.slice(episode.rows)[camera]
                    frames = range(episode.frames)
                    yield _Unread(Pictures(episode.number, camera, feature, frames, column, episode.source_file))
                elif episode.number in self._findings.faulty_episodes:
                    continue
                elif camera in self._known:
                    yield self._of_known_clip(episode, camera, positions[episode.number])
                else:
                    with self._findings.catching(episode=episode.number):
                        yield self._of_clip(episode, camera)

    def _of_known_clip(self, episode: EpisodeRow, camera: str, position: int) -> _Sampled:
        verdicts, samples = self._known[camera]
        file = episode.clips[camera].file
        self._describe(camera, file, verdicts.videos[self._stored.states[file].sha256])
        decoder = verdicts.clips[position].decoder
        return _Sampled(episode.number, camera, _shown_name(episode, camera), samples[position], decoder)

    def _of_clip(self, episode: EpisodeRow, camera: str) -> _Unread:
        clip, feature = episode.clips[camera], self._layout.features[camera]
        path, name = self._stored.path(clip.file), _shown_name(episode, camera)
        packets = self._scanned.packets(camera, path, name)
        frames = check_window(packets, Window(path, clip.start), episode.frames, feature, self._layout.fps)
        if packets.digest(frames) != expected_packets(episode, camera):
            message = f"the packets of `{camera}` changed when they were copied"
            raise BadInputError(Code.PROOF_PICTURES, message, name, Code.VIDEO_DECODE.remedy)
        if clip.file not in self.videos:
            self._describe(camera, clip.file, StoredVideo.of(packets, self._layout.fps))
        pictures = Pictures(episode.number, camera, feature, frames, packets, name)
        is_encoded_colour = clip.made == "encoded" and not feature.is_depth
        return _Unread(pictures, self._stored.states[clip.file] if is_encoded_colour else None)

    def _describe(self, camera: str, file: str, video: StoredVideo) -> None:
        self.videos[file] = video
        self._verdicts[camera].videos[self._stored.states[file].sha256] = video


def _shown_name(episode: EpisodeRow, camera: str) -> str:
    """Findings name the source's file, which is the one that a user can do something about."""
    clip = episode.clips[camera]
    return clip.source_file or episode.source_file or clip.file


def _sampled(job: Job, clip: _Unread | _Sampled) -> _Sampled:
    if isinstance(clip, _Sampled):
        return clip
    pictures = clip.pictures
    outcome, decoder = _decode(job, pictures, clip.encoded)
    return _Sampled(pictures.episode, pictures.camera, pictures.file, outcome, decoder)


def _decode(job: Job, pictures: Pictures, encoded: FileState | None) -> tuple[PictureSample | BadInputError, str]:
    """Returns the sample and the decoder's name. The CPU always makes the sample, so a GPU changes no released byte."""
    full = job.dataset.check.video == "full"
    packets = pictures.source
    if not isinstance(packets, Packets):
        return pictures.sample(full=full), "pillow"
    if full and not pictures.feature.is_depth and (trace := job.gpu.trace(packets, pictures.frames)):
        return _with_trace(pictures.sample(full=False), trace), f"{packets.stream.codec}_nvdec"
    if encoded and (trace := recall_trace(job, encoded)):  # so every frame of these very bytes has decoded
        return _with_trace(pictures.sample(full=False), trace), packets.decoder
    outcome = pictures.sample(full=full or encoded is not None)
    if encoded and isinstance(outcome, PictureSample) and outcome.trace:
        remember_trace(job, encoded, outcome.trace)
    return outcome, packets.decoder


def _with_trace(outcome: PictureSample | BadInputError, trace: Trace) -> PictureSample | BadInputError:
    return replace(outcome, trace=trace) if isinstance(outcome, PictureSample) else outcome


def _with_video_info(layout: Layout, episodes: list[EpisodeRow], videos: dict[str, StoredVideo]) -> Layout:
    """Takes the cameras' `info` from the files, as encoded clips cannot be described earlier."""
    features = dict(layout.features)
    for camera, feature in layout.videos.items():
        stream = videos[episodes[0].clips[camera].file].stream
        # The source's encoder settings do not apply to a clip that was encoded here.
        is_encoded = any(episode.clips[camera].made == "encoded" for episode in episodes)
        info = {key: value for key, value in feature.info.items() if not (is_encoded and key in ENCODER_KEYS)}
        features[camera] = feature.changed(info=info | stream.as_info(layout.fps, depth=feature.is_depth))
    return layout.model_copy(update={"features": features})
