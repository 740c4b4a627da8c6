"""Checks that a video file has one frame, at the right time, for each row of an episode."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import TIME_TOLERANCE, Feature
from episeal.model.stream import Stream
from episeal.storage.signatures import refuse_other_format
from episeal.video.containers import MP4, demuxer_of
from episeal.video.packets import Packets


def check_window(packets: Packets, window: Window, rows: int, feature: Feature, fps: float) -> range:
    """Check a window of a video file against an episode's rows, and return its frames."""
    frames, name, stream = range(window.start, window.start + rows), packets.name, packets.stream
    if demuxer_of(packets.path) != MP4 and not window.needs_retiming:
        refuse_other_format(packets.path, name, "an MP4 file")
    if [stream.height, stream.width] != feature.shape[:2]:
        message = (
            f"the video is {stream.width}x{stream.height}, but the camera is {feature.shape[1]}x{feature.shape[0]}"
        )
        raise BadInputError(Code.VIDEO_SIZE, message, name)
    on_grid = frames.stop <= packets.frames and bool(
        window.needs_retiming
        or (np.abs(packets.times(frames) - np.arange(frames.start, frames.stop) / fps) <= TIME_TOLERANCE).all()
    )
    if packets.truncated and (window.fills_file or not on_grid):
        needed = f"{frames.start} to {frames.stop - 1}"
        message = f"the file is truncated after {packets.frames} frames; the episode needs {needed}"
        raise BadInputError(Code.VIDEO_TRUNCATED, message, name)
    if window.fills_file and packets.frames != frames.stop:
        raise BadInputError(Code.VIDEO_LENGTH, f"the video has {packets.frames} frames for {rows} rows", name)
    if frames.stop > packets.frames:
        message = f"the file has {packets.frames} frames, and the episode needs {frames.start} to {frames.stop - 1}"
        raise BadInputError(Code.VIDEO_LENGTH, message, name)
    if not on_grid:
        times = packets.times(frames)
        row = int(np.argmax(np.abs(times - np.arange(frames.start, frames.stop) / fps) > TIME_TOLERANCE))
        message = f"frame {frames[row]} is at {times[row]:.4f} s, not at {frames[row] / fps:.4f} s as {fps} fps needs"
        raise BadInputError(Code.VIDEO_TIMES, message, name)
    return frames


@dataclass
class VideoFile:
    """A scanned video file. `spans` are the frames that episodes use, plus those that a cut would have to keep."""

    name: str
    stream: Stream
    frames: int
    pictures: int
    truncated: bool
    spans: list[range] = field(default_factory=list)

    @property
    def unused_frames(self) -> int:
        used = np.zeros(self.frames, bool)
        for span in self.spans:
            used[span.start : span.stop] = True
        return int((~used).sum())


class VideoFiles:
    """Scans each video file once as its episodes are read, and records which frames they use."""

    def __init__(self) -> None:
        self.seen: dict[Path, VideoFile] = {}
        self._latest: dict[str, tuple[Path, Packets | BadInputError]] = {}

    def packets(self, camera: str, path: Path, name: str) -> Packets:
        if camera not in self._latest or self._latest[camera][0] != path:
            try:
                self._latest[camera] = path, self._scan(path, name)
            except BadInputError as bad:
                self._latest[camera] = path, bad
        scanned = self._latest[camera][1]
        if isinstance(scanned, BadInputError):
            raise scanned
        return scanned

    def _scan(self, path: Path, name: str) -> Packets:
        return Packets.scan(path, name)

    def use(self, packets: Packets, frames: range) -> None:
        file = self.seen.setdefault(
            packets.path, VideoFile(packets.name, packets.stream, packets.frames, packets.pictures, packets.truncated)
        )
        file.spans.append(packets.copyable_span(frames) or frames)

    def report_unused(self, findings: Findings) -> None:
        for file in self.seen.values():
            if file.truncated:
                findings.add(
                    Code.VIDEO_UNUSED, "the file is truncated after the last frame that is used", file=file.name
                )
            elif unused := file.unused_frames:
                findings.add(Code.VIDEO_UNUSED, f"{unused:,} of its {file.frames:,} frames are unused", file=file.name)
