"""Encodes a record's clips on all its threads, proves each, and encodes none twice."""

from typing import NamedTuple

from episeal.kinds.contract import Job
from episeal.kinds.lerobot.payload import Clip, Kept, Payload, clip_name
from episeal.model.codes import Code
from episeal.model.encoding import Encoding
from episeal.model.episode import PictureStream
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout
from episeal.model.record import digest_of
from episeal.parallel import in_order
from episeal.progress import with_progress
from episeal.video.proved import encode_proved


class Order(NamedTuple):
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

    def fulfil(self, orders: list[Order], layout: Layout) -> None:
        job = self._job
        outcomes = in_order(lambda order: self._clip(order, layout), orders, job.threads)
        for order, outcome in zip(
            orders, with_progress(outcomes, len(orders), f"{job.record.id}: clips encoded"), strict=True
        ):
            episode, file = order.episode, order.pictures.file or order.episode.source_file
            if isinstance(outcome, BadInputError):
                message = f"`{order.camera}`: {outcome.message}"
                job.findings.add(outcome.code, message, episode=episode.number, file=file, remedy=outcome.remedy)
                continue
            episode.clips[order.camera] = outcome
            if outcome.retried:
                job.findings.add(
                    Code.VIDEO_RETRIED, f"`{order.camera}` was encoded twice", episode=episode.number, file=file
                )

    def _clip(self, order: Order, layout: Layout) -> Clip | BadInputError:
        job, pictures, name = self._job, order.pictures, clip_name(order.camera, order.episode.number)
        source = job.record.source_files[pictures.file].sha256 if pictures.file else self._source_digest
        made_from = digest_of([source, pictures.selection, order.encoding.model_dump(), layout.fps])
        common = {"file": name, "source_file": pictures.file, "made_from": made_from}
        if made_from in self._made and job.files.reuse(name, self._made[made_from][1]):
            return self._made[made_from][0].model_copy(update=common)
        depth = layout.features[order.camera].is_depth
        try:
            with job.files.creating(name) as path:
                encoded = encode_proved(
                    pictures.read, order.episode.frames, path, layout.fps, order.encoding, depth=depth
                )
        except BadInputError as bad:
            return bad
        clip = Clip.model_validate({"start": 0, "made": "encoded"} | encoded._asdict() | common)
        self._made[made_from] = clip, job.files.states[name].sha256
        return clip
