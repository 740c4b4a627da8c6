"""The samples of one stream: numbers, a video's frames, a series of image files, or an array of images."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.arrays import pictures
from episeal.formats.arrays.tree import Array
from episeal.formats.footage import camera_feature, footage, require_colour_video, require_true_order, scan_footage
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, image_column
from episeal.model.episode import PictureStream, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature
from episeal.storage import files
from episeal.video.decode import pictures_at
from episeal.video.images import is_deep, is_deep_png, read_shown_picture
from episeal.video.packets import Packets, probe

LARGEST_LFS_POINTER = 1024  # bytes

Taken: TypeAlias = pa.Array | Window | PictureStream


class Samples(Protocol):
    """`file` is the name or the pattern by which messages call them."""

    file: str
    feature: Feature

    def __len__(self) -> int: ...

    def take(self, positions: list[int]) -> Taken:
        """Return a column, or a camera's video, with those samples as its rows."""

    def again(self, positions: Sequence[int]) -> Iterator[NDArray[Any]]:
        """Yield those samples for the proof, without `take`. An image of 16 bits comes as the bytes of its file."""


class Numbers:
    def __init__(self, file: str, values: NDArray[Any], names: list[str] | None) -> None:
        self.file, self.values = file, values
        self.feature = feature_of(values, names)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: list[int]) -> Taken:
        return from_numpy(self.values[positions])

    def again(self, positions: Sequence[int]) -> Iterator[NDArray[Any]]:
        return (self.values[position] for position in positions)


class Video:
    def __init__(self, root: Path, file: str, fps: float, *, may_pass: bool) -> None:
        self.file = file
        self._path = root / file
        self._fps = fps
        self._may_pass = may_pass
        files.require_content(self._path, file)
        self.feature = camera_feature(*probe(self._path, file)[0].shown_size)
        self._packets = scan_footage(self._path, file, self.feature)
        require_colour_video(self._packets)
        require_true_order(self._packets)

    def __len__(self) -> int:
        return self._packets.frames

    def take(self, positions: list[int]) -> Taken:
        return footage(self._packets, positions, self._fps, may_pass=self._may_pass, may_retime=True)

    def again(self, positions: Sequence[int]) -> Iterator[NDArray[Any]]:
        return pictures_at(Packets.scan(self._path, self.file), positions)


class ImageFiles:
    """Images of 16 bits, such as depth, are embedded as the files that they are. Others become a video."""

    def __init__(self, root: Path, pattern: str, names: list[str]) -> None:
        self.file, self.names, self._root = pattern, names, root
        first = self._content(names[0])
        camera = camera_feature(*np.atleast_3d(self._decoded(names[0], first)).shape)
        self.feature = camera.changed(dtype="image") if is_deep(first) else camera

    def __len__(self) -> int:
        return len(self.names)

    def _content(self, name: str) -> bytes:
        path = self._root / name
        size = path.stat().st_size if path.is_file() else 0
        if size <= LARGEST_LFS_POINTER:  # any other file is opened only once
            files.require_content(path, name)
        files.require_small(size, name)
        return path.read_bytes()

    @staticmethod
    def _decoded(name: str, content: bytes) -> NDArray[Any]:
        try:
            return read_shown_picture(content)
        except BadInputError as bad:
            raise BadInputError(bad.code, f"{name}: {bad.message}", name, bad.remedy) from bad

    def _checked(self, name: str, content: bytes) -> NDArray[Any]:
        picture = self._decoded(name, content)
        height, width = self.feature.shape[:2]
        if picture.shape[:2] != (height, width):
            message = f"{name} is {picture.shape[1]}x{picture.shape[0]}, and {self.names[0]} is {width}x{height}"
            raise BadInputError(Code.VIDEO_SIZE, message, name)
        if (picture.ndim == 2 or is_deep_png(content)) != (self.feature.dtype == "image"):
            raise BadInputError(Code.ROWS_VALUE, f"{name} and {self.names[0]} differ in their bits a channel", name)
        return picture

    def _pictures(self, names: list[str]) -> Iterator[NDArray[Any]]:
        return (self._checked(name, self._content(name)) for name in names)

    def take(self, positions: list[int]) -> Taken:
        names = [self.names[position] for position in positions]
        if self.feature.dtype == "video":
            return PictureStream.of(self._pictures, names, names)._replace(files=tuple(dict.fromkeys(names)))
        if sum((self._root / name).stat().st_size for name in names) > limits.EPISODE_BYTES.value:
            raise BadInputError(Code.FILE_LIMIT, f"its files have over {limits.EPISODE_BYTES.value:,} bytes", self.file)
        contents = list(map(self._content, names))
        for name, content in zip(names, contents, strict=True):
            self._checked(name, content)
        return image_column(contents)

    def again(self, positions: Sequence[int]) -> Iterator[NDArray[Any]]:
        for position in positions:
            content = (self._root / self.names[position]).read_bytes()
            yield read_shown_picture(content) if self.feature.dtype == "video" else np.frombuffer(content, np.uint8)


class ImageArray:
    def __init__(self, file: str, array: Array, feature: Feature, flat_size: pictures.Size | None) -> None:
        self.file = file
        self.array = array
        self.feature = feature
        self._flat_size = flat_size

    def __len__(self) -> int:
        return self.array.shape[0]

    def _pictures(self, positions: list[int]) -> Iterator[NDArray[Any]]:
        for rows in _runs(positions):
            yield from pictures.read_pictures(self.array, rows, self._flat_size, self.feature.shape[:2])

    def take(self, positions: list[int]) -> Taken:
        if self.feature.dtype == "image":
            return pa.concat_arrays(
                [pictures.read_files(self.array, rows, self._flat_size) for rows in _runs(positions)]
            )
        selection = [self.file, self.array.name, self._flat_size, positions]
        return PictureStream.of(self._pictures, positions, selection)

    def again(self, positions: Sequence[int]) -> Iterator[NDArray[Any]]:
        for position in positions:
            alone = Array(self.array.name, self.array.handle[position : position + 1], None, whole_chunks=True)
            if self.feature.dtype == "image":
                yield np.frombuffer(pictures.read_files(alone, range(1), self._flat_size)[0]["bytes"].as_py(), np.uint8)
            else:
                yield next(pictures.read_pictures(alone, range(1), self._flat_size))


def _runs(positions: list[int]) -> Iterator[range]:
    """Group consecutive positions, so that a chunk of the array is decompressed once for them."""
    for _, run in itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        members = [position for _, position in run]
        yield range(members[0], members[-1] + 1)
