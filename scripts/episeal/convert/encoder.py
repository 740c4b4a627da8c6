"""Encodes and verifies a record's clips on all the job's threads. No clip is encoded twice."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from numpy.typing import NDArray

from episeal.checks.expected_pictures import ExpectedPictures
from episeal.convert.payload import Clip, Kept, clip_name, payloads_of
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, UserError
from episeal.model.layout import Layout
from episeal.recipe.encoding import Encoding
from episeal.runtime.parallel import in_order
from episeal.video.encode import X264_REPEATABLE, NvencRefusedError, encoder_name
from episeal.video.proved import Encoded, encode_proved
from episeal.work.job import Job


class ClipRequest(NamedTuple):
    episode: Kept
    camera: str
    pictures: Callable[[], Iterator[NDArray[Any]]]
    expected: ExpectedPictures
    encoding: Encoding


class ClipEncoder:
    """Encodes clips, and reuses those of the earlier conversion, so that a new task or mapping encodes nothing."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._made: dict[str, tuple[Clip, str]] = {}
        if job.earlier and job.lengths:
            within = range(min(job.lengths), max(job.lengths) + 1)
            with suppress(UserError):  # a damaged part gives no clips
                for payload in payloads_of(job.earlier, job.cache.path, within):
                    for clip in payload.clips:
                        if clip.made_from:
                            self._made[clip.made_from] = clip, job.earlier.files[clip.file].sha256

    def reuse(self, name: str, key: str) -> Clip | None:
        """Adds the file that was made under that key to the record, if there is one."""
        made = self._made.get(key)
        return made[0] if made and self.job.files.reuse(name, made[1]) else None

    def fulfil(self, requests: Iterable[ClipRequest], layout: Layout) -> None:
        """Encodes the requested clips. It reads only a few requests ahead, so that not all frames are in memory."""
        job = self.job

        def outcome_of(
            request: ClipRequest,
        ) -> tuple[Kept, str, str | None, Encoding, tuple[Clip, bool] | BadInputError]:
            file = request.expected.file or request.episode.source_file
            return request.episode, request.camera, file, request.encoding, self._clip(request, layout)

        # All are awaited first, or the order of the findings would depend on the number of threads.
        for episode, camera, file, encoding, outcome in list(in_order(outcome_of, requests, job.threads)):
            if isinstance(outcome, BadInputError):
                message = f"`{camera}`: {outcome.message}"
                job.findings.add(outcome.code, message, episode=episode.number, file=file, remedy=outcome.remedy)
                continue
            episode.clips[camera], on_gpu = outcome
            depth = layout.features[camera].is_depth
            job.record.credit("encoding", name := encoder_name(encoding, depth=depth, on_gpu=on_gpu))
            if on_gpu:
                job.findings.add(Code.VIDEO_GPU, f"`{camera}` was encoded by {name}")
            if episode.clips[camera].retried:
                job.findings.add(Code.VIDEO_RETRIED, f"`{camera}` was encoded twice", episode=episode.number, file=file)

    def _clip(self, request: ClipRequest, layout: Layout) -> tuple[Clip, bool] | BadInputError:
        """Returns the clip, and whether a GPU encoded it."""
        job, pictures, name = self.job, request.expected, clip_name(request.camera, request.episode.number)
        source = job.source_hash(pictures.file) if pictures.file else job.record.source_id
        recipe = [source, pictures.identity, request.encoding.model_dump(), layout.fps]
        recipe += [X264_REPEATABLE] if request.encoding.codec == "h264" else []
        digests = {False: job.keys.clip(recipe), True: job.keys.clip([*recipe, "nvenc"])}
        copied = request.episode.clips.get(request.camera)  # a clip that could not be cut keeps its place in the source
        common = {"file": name, "source_file": pictures.file, "source_start": copied and copied.source_start}
        for on_gpu in (False,) if job.dataset.hardware.encoder == "cpu" else (False, True):
            if made := self.reuse(name, digests[on_gpu]):
                return made.model_copy(update=common), on_gpu
        feature = layout.features[request.camera]
        on_gpu = not feature.is_depth and job.gpu.encodes(
            request.encoding, feature.shape[0], feature.shape[1], job.scratch
        )
        try:
            try:
                encoded = self._encode(request, name, layout, on_gpu=on_gpu)
            except NvencRefusedError as refused:
                job.gpu.fall_back(refused)
                encoded = self._encode(request, name, layout, on_gpu=(on_gpu := False))
            first_picture = pictures.first_digest()
        except BadInputError as bad:
            return BadInputError(bad.code, bad.message, remedy=bad.remedy)  # without the traceback's images
        origin = {"start": 0, "made": "encoded", "made_from": digests[on_gpu], "first_picture": first_picture}
        clip = Clip.model_validate(origin | encoded._asdict() | common)
        self._made[digests[on_gpu]] = clip, job.files.states[name].sha256
        return clip, on_gpu

    def _encode(self, request: ClipRequest, name: str, layout: Layout, *, on_gpu: bool) -> Encoded:
        with self.job.files.creating(name) as path:
            return encode_proved(
                request.pictures,
                request.episode.frames,
                path,
                layout.fps,
                request.encoding,
                depth=layout.features[request.camera].is_depth,
                on_gpu=on_gpu,
                expected=request.expected.read,
            )
