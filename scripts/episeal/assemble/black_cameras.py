"""`missing_cameras: black`: gives each record the cameras that only others have, and a flag for each such camera.

A record is converted without knowing the others, so this happens at the gate. What it makes is cached.
"""

import functools
from contextlib import closing

import numpy as np
import pyarrow as pa

from episeal.assemble.filling import Filling
from episeal.checks.pictures import Pictures, PictureSample
from episeal.checks.windows import check_window
from episeal.convert.cutting import LONGEST_CUT_SECONDS
from episeal.convert.payload import SAMPLES, Part, StoredVideo, clip_name
from episeal.convert.samples import Samples, SampleWriter
from episeal.model.columns import IMAGE_TYPE
from episeal.model.episode import Window
from episeal.model.episode_row import Clip, EpisodeRow
from episeal.model.findings import BadInputError, ProofError
from episeal.model.layout import Feature, Layout
from episeal.recipe.encoding import Encoding
from episeal.storage.store import StoredFiles
from episeal.video.cut import copy_spans
from episeal.video.encode import ENCODERS
from episeal.video.images import lossless
from episeal.video.packets import Packets
from episeal.video.proved import encode_proved
from episeal.work.build import Build

FLAG = "has_camera.{}"
FLAG_FORMULA = "true where the camera's images are real, and false where they are black"
REPEATED_FRAMES = 64  # this many frames are encoded, and then repeated by packet copy


class BlackCameras(Filling):
    """Adds black cameras and their flags to records."""

    def __init__(self, build: Build, layouts: list[Layout]) -> None:
        super().__init__(build)
        cameras = {
            name: camera
            for layout in reversed(layouts)
            for name, camera in layout.cameras.items()
            if any(name not in other.features or FLAG.format(name) in other.features for other in layouts)
        }
        self._cameras = dict(sorted(cameras.items()))

    def missing_from(self, layout: Layout) -> dict[str, Feature]:
        return {name: camera for name, camera in self._cameras.items() if name not in layout.features}

    def flags_for(self, layout: Layout) -> dict[str, bool]:
        """Returns the flags to add. An earlier release that is used as a source already has its flags."""
        flags = {FLAG.format(name): name in layout.features for name in self._cameras}
        return {name: is_real for name, is_real in flags.items() if name not in layout.features}

    def filled_layout(self, layout: Layout) -> Layout:
        flags = dict.fromkeys(self.flags_for(layout), Feature(dtype="bool", shape=[1]))
        return layout.changed(features=layout.features | self.missing_from(layout) | flags)

    def filled(self, record_id: str, part: Part) -> Part:
        """Returns the part with the missing cameras and the flags added."""
        if not self.flags_for(part.layout):
            return part
        return self._cached(part, self.filled_layout(part.layout), functools.partial(self._fill, record_id, part))

    def _fill(self, record_id: str, part: Part, stored: StoredFiles) -> Part:
        layout, missing = self.filled_layout(part.layout), self.missing_from(part.layout)
        cells = {name: pa.scalar(flag) for name, flag in self.flags_for(part.layout).items()}
        cells |= {name: _black_cell(camera) for name, camera in missing.items() if camera.dtype == "image"}

        def with_cells(kept: EpisodeRow, rows: pa.Table) -> pa.Table:
            for name, cell in cells.items():
                rows = rows.append_column(name, pa.repeat(cell, kept.frames))
            return rows

        episodes = list(self._write_rows(record_id, part, layout, stored, with_cells))
        filled = Part(folder=part.folder, layout=layout, videos=dict(part.videos), episodes=episodes)
        sources: dict[str, Packets] = {}
        for name, camera in missing.items():
            if camera.dtype == "video":
                sources[name] = _write_videos(name, camera, part.layout.fps, filled, stored)
        self._write_samples(part, sources, stored)
        return filled

    def _write_samples(self, part: Part, videos: dict[str, Packets], stored: StoredFiles) -> None:
        missing, cameras = self.missing_from(part.layout), len(part.layout.cameras)
        if not missing:
            return
        real = Samples(self._build.cache.path(part.files[part.folder + SAMPLES]), cameras) if cameras else None
        black = {name: _sample_of(name, camera, videos.get(name)) for name, camera in missing.items()}
        with stored.creating(part.folder + SAMPLES) as path, closing(SampleWriter(path)) as writer:
            for position, kept in enumerate(part.episodes):
                for camera, sample in real.samples(position).items() if real else ():
                    writer.add(kept.number, camera, sample)
                for camera, sample in black.items():
                    writer.add(kept.number, camera, sample.standing_for(kept.frames))


def _black(camera: Feature) -> np.ndarray:
    return np.zeros(camera.shape[:2], np.uint16) if camera.is_depth else np.zeros((*camera.shape[:2], 3), np.uint8)


def _black_cell(camera: Feature) -> pa.Scalar:
    return pa.scalar({"bytes": lossless(_black(camera), depth=camera.is_depth), "path": None}, IMAGE_TYPE)


def _sample_of(name: str, camera: Feature, video: Packets | None) -> PictureSample:
    source = video or pa.chunked_array([pa.repeat(_black_cell(camera), 1)])
    if isinstance(sample := Pictures(0, name, camera, range(1), source, None).sample(full=False), BadInputError):
        raise ProofError(f"The black frames of `{name}` cannot be read: {sample.message}")
    return sample


def _write_videos(name: str, camera: Feature, fps: float, filled: Part, stored: StoredFiles) -> Packets:
    """Writes the episodes' black clips. Each has its own frames, as tools that edit datasets expect."""
    codec = camera.info.get("video.codec")
    encoding = Encoding.model_validate({"codec": codec if codec in ENCODERS else "av1", "keyframe_interval": 1})
    pictures = functools.partial(iter, [_black(camera)] * REPEATED_FRAMES)
    with stored.creating(f"black/{name}") as path:
        encode_proved(pictures, REPEATED_FRAMES, path, fps, encoding, depth=camera.is_depth)
    black = Packets.scan(stored.path(f"black/{name}"), name)

    groups: list[list[EpisodeRow]] = [[]]
    frames = 0
    for kept in filled.episodes:
        if groups[-1] and frames + kept.frames > LONGEST_CUT_SECONDS * fps:
            groups.append([])
            frames = 0
        groups[-1].append(kept)
        frames += kept.frames
    for episodes in groups:
        total, file, start = sum(kept.frames for kept in episodes), clip_name(name, episodes[0].number), 0
        with stored.creating(file) as path:
            copy_spans(
                black, [range(min(REPEATED_FRAMES, total - done)) for done in range(0, total, REPEATED_FRAMES)], path
            )
        written = Packets.scan(stored.path(file), file)
        filled.videos[file] = StoredVideo.of(written, fps).model_copy(update={"signature": None})  # it is long already
        for kept in episodes:
            window = check_window(written, Window(written.path, start), kept.frames, camera, fps)
            kept.clips[name] = Clip(file=file, start=start, packets=written.digest(window), made="black")
            start = window.stop
    return written
