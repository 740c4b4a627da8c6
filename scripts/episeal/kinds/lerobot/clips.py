"""Carries a source's video into its record: whole if possible, else by packet copy, else encoded again."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from episeal.checks.survey import Survey
from episeal.checks.windows import VideoFile
from episeal.kinds.contract import Job
from episeal.kinds.lerobot.cutting import LONGEST_WHOLE_SECONDS, plan_cuts
from episeal.kinds.lerobot.payload import Clip, Kept
from episeal.model.codes import Code
from episeal.model.encoding import Encoding
from episeal.model.episode import Recording, Window
from episeal.model.findings import BadInputError, counted
from episeal.model.layout import Layout
from episeal.video.compare import compare
from episeal.video.cut import copy_spans
from episeal.video.decode import decode, pixels
from episeal.video.encode import ENCODERS, encode
from episeal.video.packets import Packets

SECOND_GENERATION_QUALITY = 16


def carry_videos(
    job: Job, recording: Recording, survey: Survey, kept: list[Kept], videos: dict[int, dict[str, Window]]
) -> None:
    """Fills in the `clips` of the kept episodes."""
    users: dict[tuple[str, Path], list[tuple[Kept, range]]] = defaultdict(list)
    for episode in kept:
        for camera, window in videos[episode.number].items():
            users[camera, window.path].append((episode, range(window.start, window.start + episode.frames)))
    for (camera, path), windows in users.items():
        file = survey.videos.seen[path]
        # A damaged episode's pictures must not ship inside a neighbour's file.
        holds_lost = not survey.complete and sum(len(frames) for _, frames in windows) < file.frames
        is_long = file.frames / recording.layout.fps > LONGEST_WHOLE_SECONDS and len(windows) > 1
        if holds_lost or is_long or file.truncated:
            _cut(job, recording.layout, camera, Packets.scan(path, file.name), windows, only_kept=holds_lost)
        else:
            _pass(job, camera, path, file, windows)


def _carried(episode: Kept, camera: str, source: str, frames: range, **where: Any) -> Clip:
    packets = episode.fingerprint.pictures[camera]
    return Clip.model_validate({"packets": packets, "source_file": source, "source_start": frames.start} | where)


def _name(camera: str, episode: int) -> str:
    return f"videos/{camera}/{episode:06d}.mp4"


def _pass(job: Job, camera: str, path: Path, file: VideoFile, windows: list[tuple[Kept, range]]) -> None:
    name = _name(camera, windows[0][0].number)
    job.files.copy(name, path, job.record.source_files[file.name].sha256)
    for episode, frames in windows:
        episode.clips[camera] = _carried(
            episode, camera, file.name, frames, file=name, start=frames.start, made="passed"
        )


def _cut(
    job: Job, layout: Layout, camera: str, packets: Packets, windows: list[tuple[Kept, range]], *, only_kept: bool
) -> None:
    by_number = {episode.number: (episode, frames) for episode, frames in windows}
    frames_of = {number: frames for number, (_, frames) in by_number.items()}
    pieces, to_encode = plan_cuts(frames_of, packets.copyable_span, layout.fps, only_kept=only_kept)
    for piece in pieces:
        name = _name(camera, next(iter(piece.starts)))
        with job.files.creating(name) as path:
            copy_spans(packets, piece.spans, path)
        for number, start in piece.starts.items():
            episode, frames = by_number[number]
            episode.clips[camera] = _carried(episode, camera, packets.name, frames, file=name, start=start, made="cut")
    if pieces:
        why = "without the episodes that were left out" if only_kept else "as it is truncated or too long"
        job.findings.add(Code.VIDEO_CUT, f"copied into {counted(len(pieces), 'file')}, {why}", file=packets.name)
    for number in to_encode:
        with job.findings.catching(episode=number, file=packets.name):
            _encode_again(job, layout, camera, packets, *by_number[number])


def _encode_again(job: Job, layout: Layout, camera: str, packets: Packets, episode: Kept, frames: range) -> None:
    def pictures() -> Iterator[NDArray[Any]]:
        return (pixels(picture, depth=layout.features[camera].is_depth) for picture in decode(packets, frames))

    codec = packets.stream.codec if packets.stream.codec in ENCODERS else "av1"
    encoding = Encoding.model_validate({"codec": codec, "quality": SECOND_GENERATION_QUALITY})
    clip = encode_clip(job, layout, camera, episode, pictures, encoding)
    episode.clips[camera] = clip.model_copy(update={"source_file": packets.name, "source_start": frames.start})
    message = f"`{camera}` was encoded again, at {clip.psnr} dB or better"
    job.findings.add(Code.VIDEO_REENCODED, message, episode=episode.number, file=packets.name)


def encode_clip(
    job: Job,
    layout: Layout,
    camera: str,
    episode: Kept,
    pictures: Callable[[], Iterator[NDArray[Any]]],
    encoding: Encoding,
) -> Clip:
    """Encodes the pictures, decodes the file, and compares each picture with a second reading of its source."""
    name, frames, depth = _name(camera, episode.number), range(episode.frames), layout.features[camera].is_depth
    with job.files.creating(name) as path:
        encode(pictures(), path, layout.fps, encoding, depth=depth)
        written = Packets.scan(path, name)
        if written.frames != episode.frames:
            raise BadInputError(
                Code.VIDEO_LENGTH, f"`{camera}` has {written.frames} pictures for {episode.frames} rows"
            )
        psnr = compare(pictures(), (pixels(picture, depth=depth) for picture in decode(written, frames)), exact=depth)
        return Clip(file=name, start=0, packets=written.digest(frames), made="encoded", psnr=round(psnr, 2))
