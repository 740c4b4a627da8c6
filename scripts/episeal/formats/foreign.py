"""Takes over what a plug-in's reader returns: it checks the reader's word, and does what all readers must do."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import pyarrow as pa
import pydantic_core

from episeal.formats.fingerprints import source_fingerprint
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.columns import arrow_type, to_numpy
from episeal.model.episode import Episode, PictureStream, Recording, Window
from episeal.model.findings import BadInputError
from episeal.model.layout import RESERVED_NAMES, Layout, is_safe_feature_name, stored_rate
from episeal.recipe.descriptors import Format


def adopted(recording: Recording, reading: Reading, known: Format) -> Recording:
    assert known.package
    with known.running():
        layout = recording.layout
        if unfit := [name for name in layout.features if name in RESERVED_NAMES or not is_safe_feature_name(name)]:
            raise known.failure(f"a feature cannot have the name `{unfit[0]}`")
        for name in sorted(recording.used_files):
            if not Path(os.path.normpath(recording.root / name)).is_relative_to(os.path.normpath(reading.path)):
                raise known.failure(f"it uses {name}, which is outside its source, where a change would go unseen")
        changes = {
            "fps": stored_rate(layout.fps),
            "robot_type": reading.settings.robot_type or layout.robot_type,
            "features": {name: feature for name, feature in layout.features.items() if name not in reading.dropped},
        }
        origin = {"format": known.name, "plugin": known.package.name, "features": list(layout.features)}
        adopter = _Adopter(recording, reading, known)
        return replace(
            recording,
            layout=layout.model_copy(update=changes),
            lengths={int(number): None if rows is None else int(rows) for number, rows in recording.lengths.items()},
            origin=_as_json(recording.origin) | origin,
            labels={int(number): _as_json(own) for number, own in recording.labels.items()},
            episodes=adopter.episodes,
            some_episodes=adopter.episodes if recording.some_episodes else None,
        )


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """Readers often give NumPy's numbers and arrays."""
    plain: dict[str, Any] = pydantic_core.to_jsonable_python(values, fallback=lambda value: value.tolist())
    return plain


def _misfit(episode: Episode, layout: Layout) -> str | None:
    columns = {field.name: field.type for field in episode.rows.schema}
    if columns.keys() != (wanted := layout.values.keys() | layout.labels.keys()):
        return f"the columns {sorted(columns)}, not {sorted(wanted)}"
    for name, feature in layout.values.items():
        if columns[name] != arrow_type(name, feature):
            return f"`{name}` as {columns[name]}, not as {arrow_type(name, feature)}"
    for name in layout.labels:
        if columns[name] != pa.string() or episode.rows[name].null_count:
            return f"`{name}` with other values than text"
    if episode.videos.keys() != layout.videos.keys():
        return f"the videos {sorted(episode.videos)}, not {sorted(layout.videos)}"
    return None


class _Adopter:
    def __init__(self, recording: Recording, reading: Reading, known: Format) -> None:
        self._recording = recording
        self._reading = reading
        self._known = known

    def episodes(self, numbers: list[int] | None = None) -> Iterator[Episode]:
        recording, known = self._recording, self._known
        lengths, some_episodes = recording.lengths, recording.some_episodes
        awaited = set(lengths if numbers is None else numbers)
        order = iter(lengths)
        with known.running():
            for episode in some_episodes(numbers) if some_episodes and numbers is not None else recording.episodes():
                if episode.number not in awaited or lengths[episode.number] not in (None, episode.frames):
                    raise known.failure(f"its episode {episode.number} is not one that its `lengths` announce")
                if episode.number not in order:  # that uses up the numbers before it
                    raise known.failure(f"its episode {episode.number} is not in the order of its `lengths`")
                if misfit := _misfit(episode, recording.layout):
                    raise known.failure(f"its episode {episode.number} has {misfit}, which its layout says")
                awaited.remove(episode.number)
                number = int(episode.number)
                if episode.frames:
                    yield self._adopted(replace(episode, number=number))
                else:
                    self._reading.findings.add(Code.EPISODES_ROWS, "the episode has no rows", episode=number)
        if lost := awaited - self._reading.findings.faulty_episodes - recording.filtered.keys():
            raise known.failure(f"it neither gave its episode {min(lost)} nor reported a fault of it")

    def _adopted(self, episode: Episode) -> Episode:
        dropped, values = self._reading.dropped, self._recording.layout.values
        numbers = (to_numpy(episode.rows[name]) for name, feature in values.items() if feature.is_numeric)
        return replace(
            episode,
            rows=episode.rows.drop_columns([name for name in values if name in dropped]),
            videos={name: self._video(episode, name) for name in episode.videos if name not in dropped},
            notes=_as_json(episode.notes),
            metadata=_as_json(episode.metadata),
            fingerprint=episode.fingerprint or source_fingerprint(numbers, episode.frames),
        )

    def _video(self, episode: Episode, camera: str) -> Window | PictureStream:
        """A stream's `selection` is in the cache key of its clip, so it gets all that could change the pictures."""
        if isinstance(video := episode.videos[camera], Window):
            return video
        known = self._known
        versions = [known.package, *map(metadata.version, known.libraries)]
        selection = [known.name, versions, self._reading.settings.given, episode.number, camera]
        return PictureStream(partial(self._pictures, video, episode.frames), selection)

    def _pictures(self, stream: PictureStream, rows: int) -> Iterator[Any]:
        with self._known.running():
            for row, picture in enumerate(stream.read()):
                if row == rows:
                    raise BadInputError(Code.VIDEO_LENGTH, f"there are more images than the episode's {rows} rows")
                if picture.dtype.kind == "f":
                    raise self._known.failure(f"it gives images as {picture.dtype}, and not as uint8")
                yield picture
