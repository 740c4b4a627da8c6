"""Reads a record's pictures back, from the very files that releases will share."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from episeal.checks.pictures import Pictures, PictureSample
from episeal.checks.statistics import check_camera_statistics
from episeal.checks.windows import VideoFiles, check_window
from episeal.kinds.job import Job
from episeal.kinds.lerobot import samples
from episeal.kinds.lerobot.agreement import ENCODER_KEYS
from episeal.kinds.lerobot.clips import remove_faulty_episodes
from episeal.kinds.lerobot.payload import ROWS, SAMPLES, Kept, Payload
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.findings import BadInputError
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.pictures import Histogram, accumulate
from episeal.storage import parquet
from episeal.video.packets import Packets


def verify(job: Job) -> None:
    payload = Payload.model_validate(job.record.payload)
    if not payload.layout.cameras:
        return
    # A file that has lost an episode's pictures is a new one, and is read back in turn.
    while payload.episodes:
        _decode_all(job, payload)
        if job.findings.faulty_episodes.isdisjoint(episode.number for episode in payload.episodes):
            break
        remove_faulty_episodes(job, payload)
    used = {clip.file for episode in payload.episodes for clip in episode.clips.values()}
    payload.streams = {name: stream for name, stream in payload.streams.items() if name in used}
    job.files.states = {
        name: state for name, state in job.files.states.items() if name in used or not name.startswith("videos/")
    }
    if payload.episodes:
        _describe_videos(payload)
    job.record.payload = payload.model_dump(mode="json") if payload.episodes else None


def _decode_all(job: Job, payload: Payload) -> None:
    passed = {clip.file for episode in payload.episodes for clip in episode.clips.values() if clip.made == "passed"}
    list(in_order(job.files.read_back, sorted(passed), job.threads))
    outcomes = in_order(lambda pictures: (pictures, *_decode(job, pictures)), _pictures(job, payload), job.threads)
    total = len(payload.episodes) * len(payload.layout.cameras)
    overall: dict[str, Histogram] = {}
    with job.files.creating(SAMPLES) as path, closing(parquet.RowWriter(path, samples.SCHEMA)) as writer:
        for pictures, outcome, decoder in with_progress(outcomes, total, f"{job.record.id}: clips decoded"):
            job.record.credit("decoding", decoder)
            pictures.report(outcome, job.findings)
            if isinstance(outcome, PictureSample):
                camera = pictures.camera
                writer.write(samples.as_row(pictures.episode, camera, outcome.histogram, outcome.first, outcome.last))
                payload.decoded_shapes[camera] = outcome.shape
                accumulate(overall, camera, outcome.histogram)
    for file, claimed in payload.claimed_cameras.items():
        for camera in sorted(claimed.keys() & overall.keys()):
            stored = {key: np.array(values) for key, values in claimed[camera].items()}
            check_camera_statistics(camera, stored, overall[camera].describe(), file, job.findings)


def _decode(job: Job, pictures: Pictures) -> tuple[PictureSample | BadInputError, str]:
    """The sample, and what decoded. The sample is always the CPU's, so that a card changes no byte of a release."""
    full, packets = job.dataset.check.video == "full", pictures.source
    if not isinstance(packets, Packets):
        return pictures.sample(full=full), "pillow"
    if full and not pictures.feature.is_depth and job.gpu.decodes_all(packets, pictures.frames):
        return pictures.sample(full=False), f"{packets.stream.codec}_nvdec"
    return pictures.sample(full=full), packets.decoder


def _describe_videos(payload: Payload) -> None:
    """What was encoded can only be described now, from the files."""
    layout = payload.layout
    for camera, feature in layout.videos.items():
        stream = payload.streams[payload.episodes[0].clips[camera].file]
        # What the source says of its own encoder is not true of a clip that was encoded here.
        is_encoded = any(episode.clips[camera].made == "encoded" for episode in payload.episodes)
        info = {key: value for key, value in feature.info.items() if not (is_encoded and key in ENCODER_KEYS)}
        layout.features[camera] = feature.changed(info=info | stream.as_info(layout.fps, depth=feature.is_depth))


def _pictures(job: Job, payload: Payload) -> Iterator[Pictures]:
    videos, rows = VideoFiles(), parquet.RowFile(job.files.path(ROWS), ROWS)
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
            Code.PROOF_PICTURES, f"the packets of `{camera}` did not arrive unchanged", name, Code.VIDEO_DECODE.remedy
        )
    payload.streams[clip.file] = packets.stream
    return Pictures(episode.number, camera, feature, frames, packets, name)
