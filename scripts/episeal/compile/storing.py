"""The first ops of a record, which make features and encodable cameras of what its reader found."""

from collections.abc import Iterator

from episeal import ops
from episeal.model.episode import Recording
from episeal.recipe.dataset import Dataset
from episeal.recipe.encoding import Encoding
from episeal.recipe.mapping import Mapping
from episeal.recipe.source import Source


def mappings_of(read: Recording, source: Source) -> dict[str, Mapping]:
    """Return how each feature is made from bare arrays. The recipe's own mappings win over the reader's."""
    mappings = {}
    for name, of_reader in (read.mappings or {}).items():
        mappings[name] = own = source.features.get(name, of_reader)
        if own.topic:  # the reader has made one array of it, and may know its names
            mappings[name] = own.model_copy(update={"parts": of_reader.parts, "names": own.names or of_reader.names})
    return mappings


def cast(recording: Recording, source: Source, mappings: dict[str, Mapping]) -> Iterator[ops.Cast]:
    numeric = recording.layout.measurements
    types: dict[str, str] = {name: made.dtype for name, made in mappings.items() if made.dtype and name in numeric}
    if types:
        yield ops.Cast(types, declared=frozenset(source.features))


def to_video(recording: Recording, dataset: Dataset) -> Iterator[ops.ToVideo]:
    layout = recording.layout
    embedded = frozenset(
        name
        for name, camera in layout.cameras.items()
        if dataset.images_to_video
        and camera.dtype == "image"
        and not (camera.is_depth or name in recording.traits.deep)
    )
    codec = (dataset.encoding or Encoding()).codec if dataset.reencode else None
    if embedded or layout.videos:
        yield ops.ToVideo(embedded, codec)


def to_colours(recording: Recording, mappings: dict[str, Mapping]) -> Iterator[ops.ToColours]:
    cameras = [name for name, camera in recording.layout.videos.items() if not camera.is_depth]
    if cameras:
        yield ops.ToColours({name: mappings.get(name, Mapping.of(name)) for name in cameras})
