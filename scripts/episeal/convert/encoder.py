"""Encodes and verifies a record's clips on all the job's threads. No clip is encoded twice."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from episeal.checks.expected_pictures import ExpectedPictures
from episeal.convert.known_traces import remember_trace
from episeal.convert.payload import clip_name
from episeal.model.codes import Code
from episeal.model.episode_row import Clip, EpisodeRow
from episeal.model.findings import BadInputError, Findings, UserError
from episeal.model.layout import Layout
from episeal.model.record import FileState, credited, digest_of
from episeal.recipe.encoding import Encoding
from episeal.runtime.parallel import in_order
from episeal.storage.store import StoredFiles
from episeal.video.encode import X264_REPEATABLE, NvencRefusedError, encoder_name
from episeal.video.proved import Encoded, encode_proved
from episeal.work.job import Job

CLIP = "clip.mp4"


class ClipRequest(NamedTuple):
    episode: EpisodeRow
    camera: str
    pictures: Callable[[], Iterator[NDArray[Any]]]
    expected: ExpectedPictures
    encoding: Encoding


class _Result(NamedTuple):
    """It holds none of the request's pictures."""

    episode: EpisodeRow
    camera: str
    file: str | None
    encoding: Encoding
    outcome: tuple[Clip, bool] | BadInputError


class ClipEncoder:
    """Adds clips to a part's files. It takes them from the cache, so that a new task or mapping encodes nothing."""

    def __init__(self, job: Job, stored: StoredFiles, layout: Layout, findings: Findings) -> None:
        self.job = job
        self.stored = stored
        self.layout = layout
        self.findings = findings
        self.done_by: dict[str, list[str]] = {}
        self._new: dict[str, tuple[Clip, FileState]] = {}
        self._unfinished: set[tuple[int, str]] = set()

    def fulfil(self, requests: Iterable[ClipRequest]) -> None:
        """Encodes the requested clips. It reads only a few requests ahead, so that not all frames are in memory."""

        def noted(request: ClipRequest) -> ClipRequest:
            self._unfinished.add((request.episode.number, request.camera))
            return request

        def result_of(request: ClipRequest) -> _Result:
            file = request.expected.file or request.episode.source_file
            outcome = self._clip(request)
            self._unfinished.discard((request.episode.number, request.camera))
            return _Result(request.episode, request.camera, file, request.encoding, outcome)

        try:
            # All are awaited first, or the order of the findings would depend on the number of threads.
            results = list(in_order(result_of, map(noted, requests), self.job.threads))
        except (BadInputError, UserError):
            # A mistake in the recipe may show only at a late episode. The clips before it are proved all the same.
            self.job.source_files.require_unchanged(self.job.source_files.states if self._new else ())
            self.cache_new_clips()
            raise
        for episode, camera, file, encoding, outcome in results:
            if isinstance(outcome, BadInputError):
                message = f"`{camera}`: {outcome.message}"
                self.findings.add(outcome.code, message, episode=episode.number, file=file, remedy=outcome.remedy)
                episode.clips.pop(camera, None)  # it named a copy that was never made
                continue
            episode.clips[camera], on_gpu = outcome
            name = encoder_name(encoding, depth=self.layout.features[camera].is_depth, on_gpu=on_gpu)
            self.done_by = credited(self.done_by, {"encoding": [name]})
            if on_gpu:
                self.findings.add(Code.VIDEO_GPU, f"`{camera}` was encoded by {name}")
            if episode.clips[camera].retried:
                message = f"`{camera}` was encoded twice"
                self.findings.add(Code.VIDEO_RETRIED, message, episode=episode.number, file=file)

    def cache_new_clips(self) -> None:
        """Call this once the source is known not to have changed while it was read."""
        for key, (clip, state) in self._new.items():
            self.job.cache.put(key, {CLIP: state}, clip.model_dump_json())

    @cached_property
    def _names_of_source(self) -> list[str]:
        """What may stand for the whole source in a clip's key. All are looked up, and new clips get the first.

        The digest of its content is best, as it holds under any path. But it needs every file's checksum, which a job
        lacks if it shares the source or has new video.
        """
        source = self.job.source_files
        hashes = {name: state.sha256 for name, state in source.states.items()}
        return [digest_of(hashes), source.id] if all(hashes.values()) else [source.id]

    def _keys(self, request: ClipRequest, *, on_gpu: bool) -> list[str]:
        pictures = request.expected
        own_files = [pictures.file] if pictures.file else pictures.files
        checksums = [self.job.source_files.sha256(name) for name in own_files]
        sources = [digest_of(checksums)] if checksums else self._names_of_source
        recipe = [pictures.identity, request.encoding.model_dump(), self.layout.fps, on_gpu]
        recipe += [X264_REPEATABLE] if request.encoding.codec == "h264" else []
        return [self.job.keys.clip([source, *recipe]) for source in sources]

    def _cached(self, name: str, key: str) -> Clip | None:
        states = self.job.cache.get(key)
        if states:
            self.stored.states[name] = states[CLIP]
            return Clip.model_validate_json(self.job.cache.note(key))
        return None

    def _clip(self, request: ClipRequest) -> tuple[Clip, bool] | BadInputError:
        """Returns the clip, and whether a GPU encoded it."""
        job, pictures = self.job, request.expected
        name = clip_name(request.camera, request.episode.number)
        copied = request.episode.clips.get(request.camera)  # a clip that could not be cut keeps its place in the source
        place = {"file": name, "source_file": pictures.file, "source_start": copied and copied.source_start}
        place["delay_frames"] = copied.delay_frames if copied else 0
        for on_gpu in (False,) if job.dataset.hardware.encoder == "cpu" else (False, True):
            for key in self._keys(request, on_gpu=on_gpu):
                if cached := self._cached(name, key):
                    return cached.model_copy(update=place), on_gpu
        feature = self.layout.features[request.camera]
        height, width = feature.shape[:2]
        on_gpu = not feature.is_depth and job.gpu.encodes(request.encoding, height, width, job.scratch)
        try:
            try:
                encoded = self._encode(request, name, on_gpu=on_gpu)
            except NvencRefusedError as refused:
                job.gpu.fall_back(refused)
                on_gpu = False
                encoded = self._encode(request, name, on_gpu=False)
            first_picture = pictures.first_digest()
        except BadInputError as bad:
            return BadInputError(bad.code, bad.message, remedy=bad.remedy)  # without the traceback's images
        if encoded.trace is not None:
            remember_trace(job, self.stored.states[name], encoded.trace)
        origin = {"start": 0, "made": "encoded", "first_picture": first_picture}
        clip = Clip.model_validate(origin | encoded.of_clip | place)
        self._new[self._keys(request, on_gpu=on_gpu)[0]] = clip, self.stored.states[name]
        return clip, on_gpu

    def _encode(self, request: ClipRequest, name: str, *, on_gpu: bool) -> Encoded:
        with self.stored.creating(name) as path:
            return encode_proved(
                request.pictures,
                request.episode.frames,
                path,
                self.layout.fps,
                request.encoding,
                depth=self.layout.features[request.camera].is_depth,
                on_gpu=on_gpu,
                expected=request.expected.read,
                has_spare_thread=lambda: len(self._unfinished) < self.job.threads,
            )
