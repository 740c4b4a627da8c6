"""Converts one episode of a release into the value lists of an RLDS record."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.checks.fingerprints import fingerprint
from episeal.checks.windows import VideoFiles
from episeal.exports.contract import Export
from episeal.exports.rlds_keys import FIRST, INDEX, LAST, ORIGIN, TERMINAL, Keys
from episeal.formats.rlds import records
from episeal.formats.rlds.example import Values
from episeal.formats.rlds.features import Leaf
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError
from episeal.model.manifest import Shipped
from episeal.transforms.casting import narrowed
from episeal.video.decode import pictures_at
from episeal.video.images import as_jpeg, lossless, read_picture
from episeal.video.packets import Packets

JPEG_QUALITY = 95  # TensorFlow's default
# Upper bounds on protobuf's size: the overhead of each string and each key, and the bytes of one integer.
STRING_BYTES, KEY_BYTES, INTEGER_BYTES = 6, 32, 10


class Released(NamedTuple):
    """An episode of the release, with the packets of its videos."""

    episode: Episode
    shipped: Shipped
    packets: dict[str, Packets]

    def images(self, camera: str, leaf: Leaf) -> Iterator[NDArray[Any]]:
        if camera not in self.packets:
            cells = self.episode.rows[camera]
            return (read_picture(cell["bytes"].as_py(), rgb=leaf.shape[2] == 3) for cell in cells)
        start = self.episode.windows[camera].start
        return pictures_at(self.packets[camera], range(start, start + self.episode.frames))


def released_episodes(export: Export) -> Iterator[Released]:
    """Yield the release's episodes. Raise if one no longer has the fingerprint that was sealed."""
    recording, videos, count = export.recording, VideoFiles(), 0
    for episode in recording.episodes():
        shipped, packets, digests = export.manifest.episodes[episode.number], {}, {}
        for camera, window in episode.windows.items():
            packets[camera] = videos.packets(camera, window.path, recording.name_of(window.path))
            digests[camera] = packets[camera].digest(range(window.start, window.start + episode.frames))
        if fingerprint(episode, recording.layout, digests) != shipped.fingerprint:
            raise BadInputError(Code.PROOF_ROWS, f"episode {episode.number} of the release is damaged", episode.file)
        count += 1
        yield Released(episode, shipped, packets)
    if count != len(export.manifest.episodes):
        raise BadInputError(Code.PROOF_ROWS, "some of the release's episodes cannot be read")


def encoded(image: NDArray[Any], leaf: Leaf) -> bytes:
    if leaf.encoding == "jpeg":
        return as_jpeg(Image.fromarray(image), JPEG_QUALITY, subsampling="4:4:4")
    if image.dtype.name != leaf.dtype:
        raise BadInputError(Code.EXPORT_FEATURE, f"`{leaf.path}` has images of both {leaf.dtype} and {image.dtype}")
    if leaf.dtype == "float32":  # TFDS keeps the bytes of each float as the four channels of a PNG
        image = np.ascontiguousarray(image, "<f4").view(np.uint8).reshape(*image.shape, 4)
    return lossless(image, depth=False)


def _most_bytes(values: Values) -> int:
    if isinstance(values, list):
        return sum(len(one) + STRING_BYTES for one in values)
    if values.dtype.kind == "f":
        return values.nbytes
    return values.size * (values.itemsize + 1 if values.dtype.kind in "bu" and values.itemsize < 8 else INTEGER_BYTES)


def _require_fit(size: int, shipped: Shipped) -> None:
    if size > records.MOST_BYTES:
        message = f"episode {shipped.index} ({shipped.id}) would take over 2 GiB, which is the most in one RLDS record"
        remedy = "Make it smaller with `resize`, `fps`, `trim` or `drop_features`, or leave it out with `where`."
        raise BadInputError(Code.EXPORT_FEATURE, message, remedy=remedy)


def lists_of(released: Released, keys: Keys) -> tuple[dict[str, Values], dict[str, float]]:
    """Return the record's value lists by key, and the largest error of each feature that was cast."""
    episode, shipped, steps = released.episode, released.shipped, np.arange(released.episode.frames)
    errors: dict[str, float] = {}
    lists: dict[str, Values] = {
        FIRST.key: steps == 0,
        LAST.key: steps == steps[-1],
        TERMINAL.key: np.zeros(len(steps), bool),  # unless the release has that feature
        INDEX.key: np.array([shipped.index], np.int64),
        ORIGIN.key: [shipped.id.encode()],
    }
    for name, leaf in keys.of_features.items():
        if leaf.kind == "text":
            lists[leaf.key] = [text.encode() for text in episode.rows[name].to_pylist()]
        elif leaf.kind == "tensor":
            values = to_numpy(episode.rows[name])
            lists[leaf.key], error = narrowed(name, values, np.dtype(leaf.dtype))
            errors |= {name: error} if values.dtype != leaf.dtype else {}
    size = sum(map(_most_bytes, lists.values())) + sum(len(leaf.key) + KEY_BYTES for leaf in keys.leaves)
    _require_fit(size, shipped)
    for camera, leaf in keys.images.items():
        lists[leaf.key] = files = list[bytes]()
        for image in released.images(camera, leaf):
            files.append(encoded(image, leaf))
            _require_fit(size := size + _most_bytes(files[-1:]), shipped)
    return lists, errors
