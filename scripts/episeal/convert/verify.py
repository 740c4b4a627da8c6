"""Reads a record's frames back from the same files that releases will share."""

from collections.abc import Iterator
from contextlib import closing

from episeal.checks.pictures import Pictures, PictureSample
from episeal.checks.statistics import check_camera_statistics
from episeal.checks.windows import VideoFiles, check_window
from episeal.convert.agreement import ENCODER_KEYS, merged_layout
from episeal.convert.clips import remove_faulty_episodes
from episeal.convert.parts import checked_parts
from episeal.convert.payload import ROWS, SAMPLES, Joinable, Kept, Part, Payload, StoredVideo
from episeal.convert.samples import SampleWriter
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.findings import BadInputError, Findings
from episeal.model.manifest import weakest
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import as_arrays
from episeal.statistics.pictures import Histogram, accumulate
from episeal.storage import parquet
from episeal.video.extras import has_extras
from episeal.video.joining import join_signature
from episeal.video.packets import Packets
from episeal.work.job import Job


def verify(job: Job) -> None:
    payload = Payload.model_validate(job.record.payload)
    cameras, ships = (
        _verify_parts(job, payload) if job.record.parts else (_verify(job, payload), bool(payload.episodes))
    )
    for file, claimed in payload.claimed_cameras.items():
        for camera in sorted(claimed.keys() & cameras.keys()):
            check_camera_statistics(camera, as_arrays(claimed[camera]), cameras[camera].describe(), file, job.findings)
    job.record.payload = payload.model_dump(mode="json") if ships else None


def _verify_parts(job: Job, whole: Payload) -> tuple[dict[str, Histogram], bool]:
    """Verifies each part, and merges the results. Returns the cameras' histograms, and whether anything is released."""

    def check(part_job: Job, part: Part) -> None:
        if payload := part.payload:
            part.cameras = {name: one.as_lists() for name, one in _verify(part_job, payload).items()}
            part.payload = payload if payload.episodes else None

    cameras: dict[str, Histogram] = {}
    layouts, proofs = {}, []
    for part in checked_parts(job, check):
        job.findings.extend(part.findings)
        for work, name in ((work, name) for work, names in part.done_by.items() for name in names):
            job.record.credit(work, name)
        for camera, lists in part.cameras.items():
            accumulate(cameras, camera, Histogram.from_lists(*lists))
        if part.frames and not (
            part.payload and part.payload.claimed.keys() == part.payload.layout.measurements.keys()
        ):
            whole.forget_claims()
        if part.payload:
            layouts[part.payload.folder], whole.decoded_shapes = part.payload.layout, part.payload.decoded_shapes
            proofs.append(part.payload.proof or {})
            whole.trusts_trim |= part.payload.trusts_trim
    if layouts:
        whole.layout = merged_layout(layouts, Findings())
        whole.proof = {name: weakest(proof[name] for proof in proofs) for name in proofs[0]}
    return cameras, bool(layouts)


def _verify(job: Job, payload: Payload) -> dict[str, Histogram]:
    """Removes the episodes that fail, and returns each camera's histogram."""
    cameras: dict[str, Histogram] = {}
    # Cutting an episode out of a file makes a new file, which must be read back too.
    while payload.episodes and payload.layout.cameras:
        cameras = _decode_all(job, payload)
        if job.findings.faulty_episodes.isdisjoint(episode.number for episode in payload.episodes):
            break
        remove_faulty_episodes(job, payload)
    used = {clip.file for clip in payload.clips}
    job.files.states = {
        name: state for name, state in job.files.states.items() if name in used or not name.startswith("videos/")
    }
    if payload.episodes:
        _describe_videos(payload)
    return cameras


def _decode_all(job: Job, payload: Payload) -> dict[str, Histogram]:
    sound = [episode for episode in payload.episodes if episode.number not in job.findings.faulty_episodes]
    passed = {clip.file for episode in sound for clip in episode.clips.values() if clip.made == "passed"}
    list(in_order(job.files.read_back, sorted(passed), job.threads))
    outcomes = in_order(lambda pictures: (pictures, *_decode(job, pictures)), _pictures(job, payload), job.threads)
    total = len(payload.episodes) * len(payload.layout.cameras)
    overall: dict[str, Histogram] = {}
    payload.streams, payload.videos, payload.joinable = {}, {}, {}
    with job.files.creating(payload.folder + SAMPLES) as path, closing(SampleWriter(path)) as writer:
        for pictures, outcome, decoder in with_progress(outcomes, total, f"{job.title}: clips decoded"):
            job.record.credit("decoding", decoder)
            pictures.report(outcome, job.findings)
            if isinstance(outcome, PictureSample):
                writer.add(pictures.episode, pictures.camera, outcome)
                payload.decoded_shapes[pictures.camera] = outcome.shape
                accumulate(overall, pictures.camera, outcome.histogram)
    return overall


def _decode(job: Job, pictures: Pictures) -> tuple[PictureSample | BadInputError, str]:
    """Returns the sample and the decoder's name. The CPU always makes the sample, so a GPU changes no released byte."""
    full, packets = job.dataset.check.video == "full", pictures.source
    if not isinstance(packets, Packets):
        return pictures.sample(full=full), "pillow"
    if full and not pictures.feature.is_depth and job.gpu.decodes_all(packets, pictures.frames):
        return pictures.sample(full=False), f"{packets.stream.codec}_nvdec"
    return pictures.sample(full=full), packets.decoder


def _describe_videos(payload: Payload) -> None:
    """Updates the cameras' `info` from the files, as encoded clips cannot be described earlier."""
    layout = payload.layout
    for camera, feature in layout.videos.items():
        stream = payload.streams[payload.episodes[0].clips[camera].file]
        # The source's encoder settings do not apply to a clip that was encoded here.
        is_encoded = any(episode.clips[camera].made == "encoded" for episode in payload.episodes)
        info = {key: value for key, value in feature.info.items() if not (is_encoded and key in ENCODER_KEYS)}
        layout.features[camera] = feature.changed(info=info | stream.as_info(layout.fps, depth=feature.is_depth))


def _pictures(job: Job, payload: Payload) -> Iterator[Pictures]:
    videos, rows = VideoFiles(), parquet.RowFile(job.files.path(payload.folder + ROWS), ROWS)
    for episode in payload.episodes:
        for camera, feature in payload.layout.cameras.items():
            if feature.dtype == "image":
                column = rows.slice(episode.rows)[camera]
                yield Pictures(episode.number, camera, feature, range(episode.frames), column, episode.source_file)
            elif episode.number not in job.findings.faulty_episodes:
                with job.findings.catching(episode=episode.number):
                    yield _of_clip(job, payload, episode, camera, videos)


def _of_clip(job: Job, payload: Payload, episode: Kept, camera: str, videos: VideoFiles) -> Pictures:
    clip, feature = episode.clips[camera], payload.layout.features[camera]
    # Findings name the source's file, which is the one that a user can do something about.
    path, name = job.files.path(clip.file), clip.source_file or episode.source_file or clip.file
    packets = videos.packets(camera, path, name)
    frames = check_window(packets, Window(path, clip.start), episode.frames, feature, payload.layout.fps)
    if packets.digest(frames) != (clip.packets if clip.made == "encoded" else episode.fingerprint.pictures[camera]):
        raise BadInputError(
            Code.PROOF_PICTURES,
            f"the packets of `{camera}` changed when they were copied",
            name,
            Code.VIDEO_DECODE.remedy,
        )
    if clip.file not in payload.streams:
        payload.streams[clip.file] = packets.stream
        payload.videos[clip.file] = StoredVideo(pictures=packets.pictures, has_extras=has_extras(packets))
        if signature := join_signature(packets, payload.layout.fps):
            payload.joinable[clip.file] = Joinable(frames=packets.frames, signature=signature)
    return Pictures(episode.number, camera, feature, frames, packets, name)
