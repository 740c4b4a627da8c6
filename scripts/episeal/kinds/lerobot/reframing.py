"""The recipe's changes to pictures and rate. Only the cameras that must change are encoded."""

import fnmatch
import hashlib
import itertools
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from episeal.checks.windows import VideoFiles, check_window
from episeal.kinds.contract import Job
from episeal.kinds.lerobot.agreement import ENCODER_KEYS
from episeal.kinds.lerobot.shaping import each_episode
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.recipe.encoding import Encoding
from episeal.video.decode import pictures_at
from episeal.video.images import read_picture
from episeal.video.packets import Packets


def reframe(recording: Recording, job: Job) -> Recording:
    if not job.dataset.reframes or len(recording.filtered) == len(recording.lengths):
        return recording
    reframer, layout = _Reframer(recording, job), recording.layout
    features = {name: reframer.feature(name, feature) for name, feature in layout.features.items()}
    stride = reframer.stride
    return replace(
        recording,
        layout=layout.model_copy(update={"fps": reframer.fps, "features": features}),
        lengths={number: frames and -(-frames // stride) for number, frames in recording.lengths.items()},
        episodes=each_episode(recording, job, lambda episode: reframer.episode(episode, features)),
        statistics=recording.statistics if stride == 1 else None,
    )


class _Reframer:
    def __init__(self, recording: Recording, job: Job) -> None:
        self._recording, self._job, self._videos = recording, job, VideoFiles()
        before, self.fps = recording.layout.fps, job.dataset.fps or recording.layout.fps
        self.stride = round(before / self.fps)
        if self.stride * self.fps != before:
            raise BadInputError(
                Code.SOURCE_SETTING,
                f"its rate of {before} is no whole multiple of the dataset's `fps`, {self.fps}",
                remedy="Choose an `fps` that divides it.",
            )

    def feature(self, name: str, feature: Feature) -> Feature:
        dataset = self._job.dataset
        if "fps" in (feature.model_extra or {}):
            feature = feature.changed(fps=self.fps)
        if not feature.is_camera:
            return feature
        size = next(
            (list(size) for pattern, size in dataset.resize.items() if fnmatch.fnmatchcase(name, pattern)),
            feature.shape[:2],
        )
        becomes_video = feature.dtype == "video" or (dataset.images_to_video and not feature.is_depth)
        if not becomes_video:
            if size != feature.shape[:2]:
                remedy = "Set `images_to_video: true`. Depth images cannot be resized."
                raise BadInputError(Code.SOURCE_SETTING, f"`resize` needs `{name}` to be video", remedy=remedy)
            return feature
        info = {key: value for key, value in feature.info.items() if key not in ENCODER_KEYS}
        return feature.changed(dtype="video", shape=[*size, 1 if feature.is_depth else 3], info=info)

    def episode(self, episode: Episode, features: dict[str, Feature]) -> Episode:
        kept = np.arange(0, episode.frames, self.stride)
        rows, videos = episode.rows.take(kept) if self.stride > 1 else episode.rows, {}
        self._report_lost_events(episode, kept)
        for name, before in self._recording.layout.cameras.items():
            after = features[name]
            if before.dtype == "video":
                videos[name] = self._video(episode, name, before, after)
            elif after.dtype == "video":
                videos[name] = _resized(self._spooled(rows[name], before), before, after)
                rows = rows.drop_columns(name)
        counters = (
            episode.counters
            if self.stride == 1
            else {name: values[kept] for name, values in episode.counters.items() if name == "timestamp"}
        )
        return replace(episode, rows=rows, videos=videos, counters=counters)

    def _report_lost_events(self, episode: Episode, kept: NDArray[Any]) -> None:
        """A flag or reward that is set in one row can fall between the rows that stay."""
        for name, feature in self._recording.layout.measurements.items() if self.stride > 1 else ():
            if feature.size == 1 or feature.dtype == "bool":
                values = to_numpy(episode.rows[name])
                if (values.any(axis=0) & ~values[kept].any(axis=0)).any():
                    self._job.findings.add(
                        Code.TIME_THINNED, f"`{name}` is set only in rows that are left out", episode=episode.number
                    )

    def _video(self, episode: Episode, camera: str, before: Feature, after: Feature) -> Window | PictureStream:
        video, dataset, stride = episode.videos[camera], self._job.dataset, self.stride
        if isinstance(video, PictureStream):
            read = video.read
            thinned = PictureStream(
                lambda: itertools.islice(read(), 0, None, stride), [video.selection, stride], video.file
            )
            return _resized(thinned, before, after) if stride > 1 or before.shape != after.shape else video
        path, name = video.path, self._recording.name_of(video.path)
        packets = self._videos.packets(camera, path, name)
        has_other_codec = (
            dataset.reencode and not before.is_depth and packets.stream.codec != (dataset.encoding or Encoding()).codec
        )
        if stride == 1 and before.shape == after.shape and not has_other_codec:
            return video
        frames = check_window(packets, video, episode.frames, before, self._recording.layout.fps)[::stride]
        stream = PictureStream(
            lambda: pictures_at(Packets.scan(path, name), frames, depth=before.is_depth),
            [frames.start, frames.stop, stride],
            name,
        )
        return _resized(stream, before, after)

    def _spooled(self, column: pa.ChunkedArray, feature: Feature) -> PictureStream:
        """Pictures wait for the encoder on the disk, as all of a record's would not fit in memory."""
        path, sizes, digest = self._job.scratch / uuid.uuid4().hex, [], hashlib.sha256()
        with path.open("wb") as file:
            for cell in pc.struct_field(column, "bytes"):
                sizes.append(file.write(content := cell.as_py()))
                digest.update(content)

        def read() -> Iterator[NDArray[Any]]:
            with path.open("rb") as file:
                for row, size in enumerate(sizes):
                    picture = read_picture(file.read(size))
                    if list(picture.shape[:2]) != feature.shape[:2]:
                        raise BadInputError(Code.VIDEO_SIZE, f"picture {row} is {picture.shape[1]}x{picture.shape[0]}")
                    yield picture

        return PictureStream(read, digest.hexdigest())


def _resized(stream: PictureStream, before: Feature, after: Feature) -> PictureStream:
    if before.shape[:2] == after.shape[:2]:
        return stream
    # Between two depths there is no surface, so depth is not blended.
    size, how = (
        (after.shape[1], after.shape[0]),
        Image.Resampling.NEAREST if before.is_depth else Image.Resampling.LANCZOS,
    )
    return PictureStream(
        lambda: (np.asarray(Image.fromarray(picture).resize(size, how)) for picture in stream.read()),
        [stream.selection, size],
        stream.file,
    )
