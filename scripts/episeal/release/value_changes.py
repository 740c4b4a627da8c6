"""Which features differ between two LeRobot releases, and by how much. Only changed episodes are read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal.formats.lerobot import paths
from episeal.formats.lerobot.info import read_info
from episeal.formats.lerobot.writer import EPISODE_TABLE
from episeal.model.columns import to_numpy
from episeal.model.episode import frames_by_steps
from episeal.model.findings import Findings
from episeal.model.layout import INDEX_TYPES, Feature
from episeal.model.manifest import Manifest, Shipped
from episeal.storage import parquet
from episeal.storage.upgrade import upgraded_episode
from episeal.video.packets import Packets

Rows = NDArray[np.intp]


@dataclass
class Largest:
    """The largest change of a feature. `episode` and `row` are those of the newer release."""

    by: float
    channel: str
    episode: str
    row: int


@dataclass
class FeatureChange:
    """`old` and `new` describe the feature, and are None where a release lacks it.

    `episodes` counts those in which it differs, in a row that both releases have. `names` has the old and the new
    names of its channels, if they differ and its shape does not.
    """

    old: str | None
    new: str | None
    is_camera: bool
    episodes: int = 0
    largest: Largest | None = None
    names: tuple[list[str], list[str]] | None = None


@dataclass
class ValueChanges:
    """The `unpaired` episodes could not be compared, as no row is known to be in both releases.

    `fps` has the old and the new rate, if they differ. The same rows then have other times.
    """

    features: dict[str, FeatureChange] = field(default_factory=dict)
    with_other_rows: list[str] = field(default_factory=list)
    unpaired: list[str] = field(default_factory=list)
    fps: tuple[float, float] | None = None


class _Release:
    """Reads one episode at a time. It keeps a few files open, with their last row groups."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        info = read_info(root, Findings())
        unread = {*INDEX_TYPES, *manifest.payload.get("labels", ())}  # tasks are compared by their texts
        self.features = {name: feature for name, feature in info.features.items() if name not in unread}
        self.fps = info.rate
        self._root = root
        cameras = sum(feature.is_camera for feature in self.features.values())
        self._files = lru_cache(cameras + 1)(lambda name, columns: parquet.RowFile(root / name, name, list(columns)))
        self._packets = lru_cache(cameras)(lambda name: Packets.scan(root / name, name))

    @cached_property
    def _table(self) -> pa.Table:
        file = parquet.RowFile(self._root / EPISODE_TABLE, EPISODE_TABLE)
        return file.read([name for name in file.schema.names if name.startswith(("data", "videos/"))])

    @cached_property
    def _file_numbers(self) -> Rows:
        chunks, files = (self._table[f"data/{key}_index"].to_numpy() for key in ("chunk", "file"))
        return np.asarray(chunks * paths.CHUNK_SIZE + files)

    def _entry(self, index: int) -> dict[str, Any]:
        entry: dict[str, Any] = self._table.slice(index, 1).to_pylist()[0]
        return entry

    def rows(self, episode: Shipped, columns: list[str]) -> pa.Table:
        entry = self._entry(episode.index)
        first_in_file = int(np.searchsorted(self._file_numbers, self._file_numbers[episode.index]))
        start = entry["dataset_from_index"] - self._entry(first_in_file)["dataset_from_index"]
        return self._files(paths.data_file_of(entry), tuple(columns)).slice(range(start, start + episode.frames))

    def packets(self, episode: Shipped, camera: str, rows: Rows) -> Iterable[bytes]:
        name, start = paths.window_of(self._entry(episode.index), camera, self.fps)
        packets = self._packets(name)
        return packets.read(packets.position[start + rows])


def _source_frames(episode: Shipped) -> Rows:
    return frames_by_steps(episode.details["keep_from"], episode.origin["source_steps"], episode.frames)


def _paired_rows(was: Shipped, now: Shipped, has_same_rate: bool) -> tuple[Rows, Rows] | None:
    """Returns the rows of each that come from the same source frames, or None if none is known to."""
    was, now = upgraded_episode(was), upgraded_episode(now)
    steps, lengths = ([episode.origin.get(key) for episode in (was, now)] for key in ("source_steps", "source_frames"))
    # A source of another length was cut, or sampled at another rate, so its frames have other numbers.
    counts_alike = lengths[0] == lengths[1] if all(lengths) else has_same_rate and steps[0] == steps[1]
    if not (all(steps) and counts_alike):
        return None
    old, new = _source_frames(was), _source_frames(now)
    if np.array_equal(old, new):
        return np.arange(len(old)), np.arange(len(new))
    _, old_rows, new_rows = np.intersect1d(old, new, return_indices=True)
    return (old_rows, new_rows) if len(old_rows) else None


def _described(feature: Feature | None) -> str | None:
    return f"{feature.dtype} {feature.shape}" if feature else None


def _common_channels(old: Feature, new: Feature) -> tuple[Rows, Rows]:
    """Channels pair by position, as a policy takes them. Only between different shapes do they pair by name."""
    if old.shape == new.shape:
        return np.arange(old.size), np.arange(new.size)
    if len(old.shape) > 1 or len(new.shape) > 1:
        return np.arange(0), np.arange(0)
    # A channel without a name has its position as one.
    _, old_channels, new_channels = np.intersect1d(old.channel_names, new.channel_names, return_indices=True)
    return old_channels, new_channels


def _channel_name(feature: Feature, channel: int) -> str:
    if len(feature.shape) == 1:
        return feature.channel_names[channel]
    return str([int(place) for place in np.unravel_index(channel, feature.shape)])


class _Comparer:
    def __init__(self, old: _Release, new: _Release) -> None:
        self._old = old
        self._new = new
        self.changes = ValueChanges(fps=None if old.fps == new.fps else (old.fps, new.fps))
        for name, feature in (old.features | new.features).items():
            forms = _described(old.features.get(name)), _described(new.features.get(name))
            self.changes.features[name] = FeatureChange(*forms, is_camera=feature.is_camera)
        both = [(name, old.features[name], own) for name, own in new.features.items() if name in old.features]
        for name, before, after in both:
            if not after.is_camera and before.shape == after.shape and before.listed_names != after.listed_names:
                self.changes.features[name].names = before.listed_names, after.listed_names
        self._cameras = [name for name, before, after in both if before.is_camera and after.is_camera]
        self._columns = [name for name, before, after in both if not (before.is_camera or after.is_camera)]
        self._channels = {
            name: _common_channels(before, after)
            for name, before, after in both
            if before.is_numeric and after.is_numeric
        }

    def add(self, was: Shipped, now: Shipped) -> None:
        if was.fingerprint.rows == now.fingerprint.rows:
            old_rows = new_rows = np.arange(now.frames)
        elif paired := _paired_rows(was, now, self._old.fps == self._new.fps):
            old_rows, new_rows = paired
            self._compare_values(was, now, old_rows, new_rows)
        else:
            self.changes.unpaired.append(now.id)
            return
        has_same_rows = len(old_rows) == was.frames == now.frames
        if not has_same_rows:
            self.changes.with_other_rows.append(now.id)
        for name in self._cameras:
            if has_same_rows:
                is_same = was.fingerprint.pictures.get(name) == now.fingerprint.pictures.get(name)
            else:
                is_same = self._has_same_pictures(name, was, now, old_rows, new_rows)
            self.changes.features[name].episodes += not is_same

    def _has_same_pictures(self, name: str, was: Shipped, now: Shipped, old_rows: Rows, new_rows: Rows) -> bool:
        """Compares the stored bytes, and decodes nothing."""
        old, new = self._old.features[name], self._new.features[name]
        if _described(old) != _described(new):
            return False
        if new.dtype == "image":
            before = self._old.rows(was, [name])[name].take(old_rows).combine_chunks()
            after = self._new.rows(now, [name])[name].take(new_rows).combine_chunks()
            return bool(before.field("bytes").equals(after.field("bytes")))
        pairs = zip(self._old.packets(was, name, old_rows), self._new.packets(now, name, new_rows), strict=True)
        return all(one == other for one, other in pairs)

    def _compare_values(self, was: Shipped, now: Shipped, old_rows: Rows, new_rows: Rows) -> None:
        if not self._columns:
            return
        before, after = self._old.rows(was, self._columns), self._new.rows(now, self._columns)
        for name in self._columns:
            change = self.changes.features[name]
            if name not in self._channels:
                change.episodes += before[name].take(old_rows).to_pylist() != after[name].take(new_rows).to_pylist()
                continue
            old_channels, new_channels = self._channels[name]
            old = to_numpy(before[name]).reshape(was.frames, -1)[np.ix_(old_rows, old_channels)]
            new = to_numpy(after[name]).reshape(now.frames, -1)[np.ix_(new_rows, new_channels)]
            rows, channels = np.nonzero(old != new)
            if not len(rows):
                continue
            change.episodes += 1
            # A float64 would lose a small change of a large integer, such as a time in nanoseconds.
            sizes = np.abs(new[rows, channels].astype(np.longdouble) - old[rows, channels])
            worst = int(sizes.argmax())
            if change.largest is None or sizes[worst] > change.largest.by:
                channel = _channel_name(self._new.features[name], new_channels[channels[worst]])
                change.largest = Largest(float(sizes[worst]), channel, now.id, int(new_rows[rows[worst]]))


def value_changes(
    old: Path, before: Manifest, new: Path, after: Manifest, changed: Iterable[tuple[int, int]]
) -> ValueChanges:
    """`changed` has the `episode_index` in both releases of each episode with other values or images."""
    comparer = _Comparer(_Release(old, before), _Release(new, after))
    for old_index, new_index in changed:
        comparer.add(before.episodes[old_index], after.episodes[new_index])
    changes = comparer.changes
    changes.features = {
        name: own for name, own in changes.features.items() if own.episodes or own.names or own.old != own.new
    }
    return changes
