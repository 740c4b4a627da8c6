"""Encodes a record's clips on all its threads, proves each, and encodes none twice."""

from typing import NamedTuple

from episeal.kinds.contract import Job
from episeal.kinds.lerobot.payload import Clip, Kept, Payload, clip_name
from episeal.model.codes import Code
from episeal.model.episode import PictureStream
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout
from episeal.model.record import digest_of
from episeal.recipe.encoding import Encoding
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.video.encode import encoder_name
from episeal.video.proved import encode_proved


class ClipRequest(NamedTuple):
    episode: Kept
    camera: str
    pictures: PictureStream
    encoding: Encoding


class ClipEncoder:
    """Knows the clips of the record's earlier conversion, so that a new task or mapping encodes nothing."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._source_digest = digest_of({name: file.sha256 for name, file in job.record.source_files.items()})
        self._made: dict[str, tuple[Clip, str]] = {}
        earlier = job.earlier
        if earlier and earlier.payload and earlier.libraries == job.record.libraries:
            for episode in Payload.model_validate(earlier.payload).episodes:
                for clip in episode.clips.values():
                    if clip.made_from:
                        self._made[clip.made_from] = clip, earlier.files[clip.file].sha256

    def fulfil(self, requests: list[ClipRequest], layout: Layout) -> None:
        job = self._job
        outcomes = in_order(lambda request: self._clip(request, layout), requests, job.threads)
        for request, outcome in zip(
            requests, with_progress(outcomes, len(requests), f"{job.record.id}: clips encoded"), strict=True
        ):
            episode, file = request.episode, request.pictures.file or request.episode.source_file
            if isinstance(outcome, BadInputError):
                message = f"`{request.camera}`: {outcome.message}"
                job.findings.add(outcome.code, message, episode=episode.number, file=file, remedy=outcome.remedy)
                continue
            episode.clips[request.camera], on_gpu = outcome
            depth = layout.features[request.camera].is_depth
            job.record.credit("encoding", name := encoder_name(request.encoding, depth=depth, on_gpu=on_gpu))
            if on_gpu:
                job.findings.add(Code.VIDEO_GPU, f"`{request.camera}` was encoded by {name}")
            if episode.clips[request.camera].retried:
                job.findings.add(
                    Code.VIDEO_RETRIED, f"`{request.camera}` was encoded twice", episode=episode.number, file=file
                )

    def _clip(self, request: ClipRequest, layout: Layout) -> tuple[Clip, bool] | BadInputError:
        """The clip, and whether a GPU encoded it."""
        job, pictures, name = self._job, request.pictures, clip_name(request.camera, request.episode.number)
        source = job.record.source_files[pictures.file].sha256 if pictures.file else self._source_digest
        recipe = [source, pictures.selection, request.encoding.model_dump(), layout.fps]
        digests = {False: digest_of(recipe), True: digest_of([*recipe, "nvenc"])}
        common = {"file": name, "source_file": pictures.file}
        for on_gpu in (False,) if job.dataset.hardware.encoder == "cpu" else (False, True):
            if (made := self._made.get(digests[on_gpu])) and job.files.reuse(name, made[1]):
                return made[0].model_copy(update=common), on_gpu
        feature = layout.features[request.camera]
        on_gpu = not feature.is_depth and job.gpu.encodes(
            request.encoding, feature.shape[0], feature.shape[1], job.scratch
        )
        try:
            with job.files.creating(name) as path:
                encoded = encode_proved(
                    pictures.read,
                    request.episode.frames,
                    path,
                    layout.fps,
                    request.encoding,
                    depth=feature.is_depth,
                    on_gpu=on_gpu,
                )
        except BadInputError as bad:
            return bad
        clip = Clip.model_validate(
            {"start": 0, "made": "encoded", "made_from": digests[on_gpu]} | encoded._asdict() | common
        )
        self._made[digests[on_gpu]] = clip, job.files.states[name].sha256
        return clip, on_gpu
