"""Compares what is stored with what the reader found, given the recipe.

It shares no code with the transforms, and `make lint` keeps it so. It works out what each setting asks for in its own
way, so a transform that is wrong cannot also be believed.
"""

import fnmatch
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.checks.expected_pictures import ExpectedPictures, Framing, expected_pictures
from episeal.checks.windows import VideoFiles
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import ProofError
from episeal.model.layout import TASK_COLUMN, Feature
from episeal.model.manifest import FeatureProof
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Mapping, Source

COMPARED_BYTES = 2**22
UNMAPPED = Mapping.of("itself")


def _same_bits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    step = max(1, COMPARED_BYTES // one[0].nbytes)
    return all(one[row : row + step].tobytes() == other[row : row + step].tobytes() for row in range(0, len(one), step))


class Comparison:
    """`read` describes the reader's episodes, and `stored` those that the transforms make of them.

    `proof` says what was done to each feature so far.
    """

    def __init__(self, record: str, read: Recording, stored: Recording, source: Source, dataset: Dataset) -> None:
        self._record, self._read, self._stored, self._source, self._dataset = record, read, stored, source, dataset
        self._videos = VideoFiles()
        # For a source of bare arrays, the recipe's own mappings count before those that the reader passed on.
        self._mappings = {name: source.features.get(name, one) for name, one in (read.mappings or {}).items()}
        originals = read.layout.features if read.mappings is None else self._mappings
        self._old_names = {source.rename.get(name, name): name for name in originals}
        self.proof: dict[str, FeatureProof] = {}
        self._check_layout()

    def _require(self, holds: bool, what: str, episode: Episode | None = None) -> None:
        if not holds:
            where = self._record if episode is None else f"{self._record}#{episode.number}"
            raise ProofError(f"{where} differs from its source in {what} (proof.rows)")

    def _parts(self, name: str) -> list[tuple[str, slice]]:
        """The reader's features that make up a stored one, each with the channels that it gives."""
        if mapping := self._mappings.get(self._old_names[name]):
            return [(part.column, slice(*part.slice) if part.slice else slice(None)) for part in mapping.parts]
        return [(self._old_names[name], slice(None))]

    def _mapping(self, name: str) -> Mapping:
        return self._mappings.get(self._old_names[name], UNMAPPED)

    def _source_names(self, name: str) -> list[str]:
        """The names of a stored feature's channels, in the source's order."""
        if self._read.mappings is None:
            return self._read.layout.features[self._old_names[name]].listed_names
        return self._mapping(name).names or []

    def _channels(self, name: str, width: int) -> list[int] | slice:
        """For each stored channel, its position in the source."""
        if name not in self._source.reorder:
            return slice(None)
        names = self._source_names(name)
        wanted = self._source.reorder[name]
        positions = {channel: position for position, channel in enumerate(names)} if len(names) == width else {}
        return [positions[channel] if channel in positions else int(channel) for channel in wanted]

    def _check_layout(self) -> None:
        read, stored, source = self._read.layout, self._stored.layout, self._source
        self._require(stored.fps == (self._dataset.fps or source.rate or read.fps), "its rate")
        self._require(stored.robot_type == read.robot_type, "its robot type")
        self._require(stored.features.keys() == self._old_names.keys(), "the names of its features")
        labels = {source.rename.get(name, name): table for name, table in read.labels.items()}
        self._require(stored.labels == labels, "its columns of tasks")
        for name, feature in stored.features.items():
            origin = self._stored.origins[name]
            self._require(origin.name == self._old_names[name], f"the origin of `{name}`")
            self.proof[name] = "computed" if origin.formula else "copied"
            if origin.formula:
                continue
            original = read.features[self._parts(name)[0][0]]
            self._require(feature.is_depth == original.is_depth, f"whether `{name}` is depth")
            if original.is_camera:
                self._require(feature.shape[:2] == self._size(name, original), f"the size of `{name}`")
                is_encoded = original.dtype == "video" or (self._dataset.images_to_video and not original.is_depth)
                self._require(feature.dtype == ("video" if is_encoded else "image"), f"the storage of `{name}`")
                continue
            names = self._source_names(name)
            if len(names) == feature.shape[-1]:
                names = np.array(names, object)[self._channels(name, len(names))].tolist()
            elif name in source.reorder and not feature.listed_names:
                continue  # names that are not one for each channel cannot follow
            self._require(feature.listed_names == names, f"the channel names of `{name}`")

    def _size(self, name: str, original: Feature) -> list[int]:
        sizes = self._dataset.resize
        matching = [sizes[pattern] for pattern in sizes if fnmatch.fnmatchcase(name, pattern)]
        return list(sizes.get(name) or (matching[0] if matching else original.shape[:2]))

    def check(self, read: Episode, stored: Episode) -> dict[str, ExpectedPictures]:
        """Returns what each camera that is still to be encoded must show, for comparing with the encoder's output."""
        self._require((stored.number, stored.look) == (read.number, read.look), "its number", read)
        rows = self._expected_rows(read, stored)
        self._require(
            np.array_equal(stored.source_rows, rows) and stored.frames == len(rows), "its choice of rows", read
        )
        if "timestamp" in read.counters:
            times = stored.counters.get("timestamp", np.empty(0))
            self._require(times.tobytes() == read.counters["timestamp"][rows].tobytes(), "its times", read)
        table = read.rows if len(rows) == read.frames else read.rows.take(rows)
        for name, feature in self._stored.layout.values.items():
            if self.proof[name] != "computed":
                self._require(
                    self._has_values(name, feature, table, stored.rows[name]), f"the values of `{name}`", read
                )
        for name, kind in self._stored.layout.labels.items():
            texts = table[self._old_names.get(name, name)]
            expected = self._expected_tasks(read, texts) if kind == "tasks" else texts
            self._require(stored.rows[name].equals(expected), f"the texts of `{name}`", read)
        self._require(stored.videos.keys() == self._stored.layout.videos.keys(), "its cameras", read)
        pictures = {name: self._pictures(name, read, stored, rows) for name in stored.videos}
        return {name: expected for name, expected in pictures.items() if expected}

    def _expected_rows(self, read: Episode, stored: Episode) -> NDArray[np.intp]:
        """Those whose times lie on the grid of each rate. Which ticks are idle is computed, and only listed."""
        rate = self._source.rate or self._read.layout.fps
        rows = np.flatnonzero(np.arange(read.frames) % round(self._read.layout.fps / rate) == 0)
        if self._source.idle_filter:
            rows = np.delete(rows, stored.notes["dropped_ticks"])
        return rows[:: round(rate / self._stored.layout.fps)]

    def _has_values(self, name: str, feature: Feature, read: pa.Table, stored: pa.ChunkedArray) -> bool:
        parts = self._parts(name)
        if not feature.is_numeric:
            return bool(stored.equals(read[parts[0][0]]))
        pieces = [to_numpy(read[column])[..., channels] for column, channels in parts]
        dtype = np.dtype(self._mapping(name).dtype or np.result_type(*pieces))
        if any(piece.dtype != dtype for piece in pieces):
            self.proof[name] = "cast"
        with np.errstate(invalid="ignore", over="ignore"):
            pieces = [piece.astype(dtype, copy=False) for piece in pieces]
        expected = np.concatenate(pieces, axis=-1) if pieces[1:] else pieces[0]
        expected, found = expected[..., self._channels(name, expected.shape[-1])], to_numpy(stored)
        is_as_declared = (dtype.name, list(expected.shape[1:])) == (feature.dtype, feature.shape)
        return is_as_declared and (found.dtype, found.shape) == (dtype, expected.shape) and _same_bits(found, expected)

    def _expected_tasks(self, read: Episode, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        source, own_tasks = self._source, set(read.rows[TASK_COLUMN].unique().to_pylist())
        if not (source.task or source.tasks or source.relabel):
            return texts

        def expected(text: str) -> str:
            if text in own_tasks and source.relabel.get(read.number):
                return source.relabel[read.number]
            text = source.task if text in own_tasks and source.task else text
            return source.tasks.get(text, text)

        return pa.chunked_array([list(map(expected, texts.to_pylist()))], pa.string())

    def _pictures(self, name: str, read: Episode, stored: Episode, rows: NDArray[Any]) -> ExpectedPictures | None:
        (column, channels), mapping = self._parts(name)[0], self._mapping(name)
        original = self._read.layout.features[column]
        framing = Framing(
            channels=list(range(original.shape[2])[channels]) if self._read.mappings else [0, 1, 2],
            scale=mapping.scale or 1,
            flip=mapping.flip or self._source.flip or self._read.flip,
            is_bgr=(mapping.channel_order or self._source.channel_order) == "bgr",
            size=self._size(name, original),
        )
        if name not in stored.windows:
            return expected_pictures(self._read, read, column, rows.tolist(), framing, self._videos)
        is_unchanged = (framing.flip, framing.is_bgr, framing.size) == ("none", False, original.shape[:2])
        is_whole = len(rows) == read.frames and self._stored.layout.fps == self._read.layout.fps
        self._require(
            stored.videos[name] == read.videos.get(column) and is_unchanged and is_whole,
            f"the pictures of `{name}`",
            read,
        )
        return None

    def check_selection(self, filtered: dict[int, str], lengths: dict[int, int | None]) -> None:
        """An episode is left out exactly where the reader or a setting says so."""
        source, least = self._source, self._dataset.min_frames
        chosen, excluded = set(lengths if source.episodes is None else source.episodes), set(source.exclude_episodes)
        for number in self._read.lengths:
            is_short = least > 1 and (frames := lengths[number]) is not None and frames < least
            is_wanted = number in chosen and number not in excluded and number not in self._read.filtered
            self._require((number in filtered) == (is_short or not is_wanted), f"whether episode {number} is left out")
