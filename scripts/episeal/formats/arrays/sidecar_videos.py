"""Videos that lie beside a replay buffer, as `videos/<episode>/<camera>.mp4`."""

import re
from fractions import Fraction
from pathlib import Path

from natsort import natsorted

from episeal.formats.footage import camera_feature, footage, scan_footage
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.episode import PictureStream, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.model.misnamed import Lookalikes
from episeal.recipe.reading import ArraySettings
from episeal.storage import files
from episeal.video.packets import probe

VIDEO = re.compile(r"videos/\d+/([\w.-]+)\.mp4")
RATE_TOLERANCE = 1e-4
SPARE_FRAMES = 2  # recorders stop the camera just after the robot


class SidecarVideos:
    def __init__(self, reading: Reading[ArraySettings]) -> None:
        self._reading = reading
        self._files: dict[str, Path] = files.list_files(reading.path).files if reading.path.is_dir() else {}
        self._lookalikes = Lookalikes(self._files)
        self._first: dict[str, str] = {}
        self.stems: dict[str, str] = {}
        for name in natsorted(self._files):
            if match := VIDEO.fullmatch(name):
                camera = f"observation.images.{'camera_' if match[1].isdecimal() else ''}{match[1]}"
                self._first.setdefault(camera, name)
                self.stems[camera] = match[1]
        self.used: set[str] = set()

    @property
    def cameras(self) -> list[str]:
        return list(self.stems)

    def feature(self, camera: str) -> Feature:
        stream, _ = probe(self._files[self._first[camera]], self._first[camera])
        return camera_feature(*stream.shown_size)

    def video(self, camera: str, feature: Feature, episode: int, rows: int, fps: float) -> Window | PictureStream:
        name = f"videos/{episode}/{self.stems[camera]}.mp4"
        if name not in self._files:
            raise self._lookalikes.absent(name, "the episode's video is absent")
        self.used.add(name)
        packets = scan_footage(self._files[name], name, feature)
        rate = float(Fraction(packets.stream.rate))
        stride = round(rate / fps)
        if stride < 1 or abs(rate / fps - stride) > RATE_TOLERANCE * stride:
            raise BadInputError(
                Code.VIDEO_TIMES,
                f"the video's {rate:g} fps is not a whole multiple of the rows' {fps:g}",
                name,
                "Correct the source's `fps`.",
            )
        stated, spare = self._reading.settings.spare_frames, packets.frames - rows * stride
        message = f"the video has {packets.frames} frames, but {rows} rows need {rows * stride}"
        if spare <= -stride:
            raise BadInputError(Code.VIDEO_LENGTH, message, name)
        if spare > (SPARE_FRAMES if stated is None else stated):
            remedy = (
                f"If the camera only stopped late, set the source's `spare_frames: {spare}`. If not, check its `fps`."
            )
            raise BadInputError(Code.VIDEO_LENGTH, message, name, remedy)
        if spare > 0:
            self._reading.findings.add(Code.SPARE_FRAMES, message, episode=episode, file=name)
        return footage(packets, list(range(0, rows * stride, stride)), fps, may_pass=self._reading.may_pass_video)
