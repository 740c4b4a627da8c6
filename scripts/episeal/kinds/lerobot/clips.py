"""Carries a source's video into its record: whole if possible, else by packet copy, else by encoding."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from episeal.checks.survey import Survey
from episeal.checks.windows import VideoFile
from episeal.kinds.contract import Job
from episeal.kinds.lerobot.cutting import LONGEST_WHOLE_SECONDS, plan_cuts
from episeal.kinds.lerobot.encoder import ClipEncoder, ClipRequest
from episeal.kinds.lerobot.payload import Clip, Kept, clip_name
from episeal.model.codes import Code
from episeal.model.episode import PictureStream, Recording, Window
from episeal.model.findings import counted
from episeal.model.layout import Layout
from episeal.recipe.encoding import Encoding
from episeal.video.cut import copy_spans
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets
from episeal.video.proved import second_generation


def carry_videos(
    job: Job,
    recording: Recording,
    survey: Survey,
    kept: list[Kept],
    videos: dict[int, dict[str, Window | PictureStream]],
    encoder: ClipEncoder,
) -> None:
    """Fills in the `clips` of the kept episodes."""
    users: dict[tuple[str, Path], list[tuple[Kept, range]]] = defaultdict(list)
    requests = []
    for episode in kept:
        for camera, video in videos[episode.number].items():
            if isinstance(video, Window):
                users[camera, video.path].append((episode, range(video.start, video.start + episode.frames)))
            else:
                requests.append(ClipRequest(episode, camera, video, job.dataset.encoding or Encoding()))
    for (camera, path), windows in users.items():
        file = survey.videos.seen[path]
        # Pictures of episodes that are left out should not ship inside a neighbour's file, and damaged ones must not.
        holds_lost = not survey.complete and sum(len(frames) for _, frames in windows) < file.frames
        is_long = file.frames / recording.layout.fps > LONGEST_WHOLE_SECONDS and len(windows) > 1
        if holds_lost or is_long or file.truncated:
            uncut = _cut(
                job,
                recording.layout,
                camera,
                Packets.scan(path, file.name),
                windows,
                only_kept=holds_lost and bool(job.findings.faulty_episodes),
            )
            for request in uncut:
                job.findings.add(
                    Code.VIDEO_REENCODED,
                    f"`{camera}` was encoded again",
                    episode=request.episode.number,
                    file=file.name,
                )
            requests += uncut
        else:
            _pass(job, camera, path, file, windows)
    encoder.fulfil(requests, recording.layout)


def _carried(episode: Kept, camera: str, source: str, frames: range, **where: Any) -> Clip:
    packets = episode.fingerprint.pictures[camera]
    return Clip.model_validate({"packets": packets, "source_file": source, "source_start": frames.start} | where)


def _pass(job: Job, camera: str, path: Path, file: VideoFile, windows: list[tuple[Kept, range]]) -> None:
    name = clip_name(camera, windows[0][0].number)
    job.files.copy(name, path, job.record.source_files[file.name].sha256)
    for episode, frames in windows:
        episode.clips[camera] = _carried(
            episode, camera, file.name, frames, file=name, start=frames.start, made="passed"
        )


def _cut(
    job: Job, layout: Layout, camera: str, packets: Packets, windows: list[tuple[Kept, range]], *, only_kept: bool
) -> list[ClipRequest]:
    """Returns what cannot be copied."""
    by_number = {episode.number: (episode, frames) for episode, frames in windows}
    frames_of = {number: frames for number, (_, frames) in by_number.items()}
    pieces, to_encode = plan_cuts(frames_of, packets.copyable_span, layout.fps, only_kept=only_kept)
    for piece in pieces:
        name = clip_name(camera, next(iter(piece.starts)))
        with job.files.creating(name) as path:
            copy_spans(packets, piece.spans, path)
        for number, start in piece.starts.items():
            episode, frames = by_number[number]
            episode.clips[camera] = _carried(episode, camera, packets.name, frames, file=name, start=start, made="cut")
    if pieces:
        why = "without any episodes that were left out"
        job.findings.add(Code.VIDEO_CUT, f"copied into {counted(len(pieces), 'file')}, {why}", file=packets.name)
    return [_second_generation(layout, camera, packets, *by_number[number]) for number in to_encode]


def _second_generation(layout: Layout, camera: str, packets: Packets, episode: Kept, frames: range) -> ClipRequest:
    read = partial(pictures_at, packets, frames, depth=layout.features[camera].is_depth)
    encoding = second_generation(packets)
    return ClipRequest(episode, camera, PictureStream(read, [frames.start, frames.stop], packets.name), encoding)
