"""A release's video files: which of the records' files go into each, and making those that must be copied."""

from collections import Counter
from pathlib import Path

import pydantic_core

from episeal.assemble.merge_order import Piece, VideoFile
from episeal.checks.windows import check_window
from episeal.convert.payload import Part
from episeal.model.codes import Code
from episeal.model.episode import Window
from episeal.model.episode_row import Clip
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.record import Record
from episeal.storage.store import StoredFiles
from episeal.video.decode import decode
from episeal.video.extras import has_extras
from episeal.video.joining import copy_with_audio, join_files
from episeal.video.packets import Packets
from episeal.work.build import Build

COPIED_VIDEO = "video.mp4"


class VideoPacker:
    """Assigns clips to numbered files in episode order. Files fill greedily, so new episodes change only the last."""

    def __init__(self, build: Build) -> None:
        self._build, self._limits = build, build.plan.dataset.join_videos
        self._files: list[VideoFile] = []
        self._counts: Counter[str] = Counter()
        # Pieces are keyed by record and name: two records with equal bytes must still get a file each.
        self._pieces: dict[tuple[str, str], tuple[int, Piece]] = {}
        self._open: dict[tuple[str, str], tuple[VideoFile, int, int]] = {}  # with its frames and bytes so far

    def place(
        self, record: Record, part: Part, camera: str, clip: Clip, frames: int, *, with_audio: bool
    ) -> tuple[int, int]:
        """Returns the number of the release's file that has the clip, and the clip's first frame there."""
        if (record.id, clip.file) not in self._pieces:
            self._pieces[record.id, clip.file] = self._add(record, part, camera, clip, with_audio)
        number, piece = self._pieces[record.id, clip.file]
        if self._limits or piece.has_extras:
            piece.windows.append((clip.start, frames, clip.packets))
        return number, piece.start + clip.start

    def _add(self, record: Record, part: Part, camera: str, clip: Clip, with_audio: bool) -> tuple[int, Piece]:
        state, source = part.files[clip.file], record.source_files.get(clip.source_file or "")
        is_copy = source is not None and source.sha256 == state.sha256
        stored = part.videos[clip.file]
        piece = Piece(
            record=record.id,
            state=state,
            stream=stored.stream,
            made=clip.made,
            is_source_copy=is_copy,
            pictures=stored.pictures,
            has_extras=stored.has_extras,
            keeps_audio=with_audio and stored.stream.has_audio,
        )
        limits = self._limits
        if not (limits and stored.signature) or piece.keeps_audio:
            file = self._new_file(camera)
        else:
            last, frames, size = self._open.get((camera, stored.signature), (None, 0, 0))
            frames, size = frames + stored.frames, size + state.bytes
            if last is None or frames / part.layout.fps > limits.seconds or size > limits.size_mb * 1e6:
                last, frames, size = self._new_file(camera), stored.frames, state.bytes
            self._open[camera, stored.signature] = (file := last), frames, size
            piece.start = frames - stored.frames
        file.pieces.append(piece)
        return file.number, piece

    def _new_file(self, camera: str) -> VideoFile:
        self._files.append(VideoFile(camera=camera, number=self._counts[camera]))
        self._counts[camera] += 1
        return self._files[-1]

    def finish(self, fps: float) -> list[VideoFile]:
        for file in self._files:
            if len(file.pieces) > 1 or file.pieces[0].has_extras:
                content = [(piece.state.sha256, piece.start, piece.windows, piece.keeps_audio) for piece in file.pieces]
                file.key = self._build.key_of(pydantic_core.to_json([COPIED_VIDEO, fps, content]).decode())
        return self._files


def make_copied_file(build: Build, layout: Layout, file: VideoFile, stored: StoredFiles, findings: Findings) -> None:
    with stored.creating(COPIED_VIDEO) as path:
        if file.pieces[0].keeps_audio:
            copy_with_audio(build.cache.path(file.pieces[0].state), path)
        else:
            join_files([(build.cache.path(piece.state), piece.start) for piece in file.pieces], layout.fps, path)
    with findings.catching(file=file.name):
        _prove(stored.path(COPIED_VIDEO), layout, file)


def _prove(path: Path, layout: Layout, file: VideoFile) -> None:
    """Checks that each episode has the packets that were verified in its record, and decodes from its new start."""
    packets = Packets.scan(path, file.name)
    keeps_audio = file.pieces[0].keeps_audio
    if packets.pictures != file.pictures:
        raise BadInputError(Code.PROOF_PICTURES, "the file does not have as many pictures as its pieces")
    if packets.stream.has_audio != keeps_audio or (has_extras(packets) and not keeps_audio):
        raise BadInputError(Code.PROOF_PICTURES, "the file's sound or tags are not what the recipe asks for")
    for piece in file.pieces:
        for start, length, digest in piece.windows:
            frames = check_window(
                packets, Window(path, piece.start + start), length, layout.features[file.camera], layout.fps
            )
            if packets.digest(frames) != digest:
                raise BadInputError(Code.PROOF_PICTURES, f"the packets of {piece.record} changed when they were joined")
        next(decode(packets, frames[:1]))
