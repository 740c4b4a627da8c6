"""Works out from the recipe where each stored feature must come from. comparison.py says why this is separate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.layout import Feature
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Mapping, Source

UNMAPPED = Mapping.of("itself")


class Lineage(NamedTuple):
    """How a feature gets from the reader into the release.

    `names` are its names after the source's `rename` and after the dataset's. `parts` are the reader's features that
    make it up, each with the channels that it supplies, and `original` describes the first part. If the channels were
    reordered, `channels` has each stored channel's position in the joined parts.
    """

    old_name: str
    names: tuple[str, str]
    mapping: Mapping
    parts: list[tuple[str, slice]]
    original: Feature
    channel_names: list[str]
    channels: list[int] | None = None

    def reordered(self, wanted: list[str] | None) -> "Lineage":
        if wanted is None:
            return self
        is_named = len(self.channel_names) == len(wanted) and len(self.original.shape) == 1
        order = [self.channel_names.index(channel) if is_named else int(channel) for channel in wanted]
        # Names can be reordered only if there is one per channel.
        names = self.channel_names
        if len(names) > 1 and order != sorted(order):
            names = [names[position] for position in order] if len(names) == len(order) else []
        channels = order if self.channels is None else [self.channels[position] for position in order]
        return self._replace(channel_names=names, channels=channels)

    def values(self, episode: Episode) -> tuple[NDArray[np.generic], bool]:
        """Return the feature's values from the reader's episode, and whether they had to be cast."""
        pieces = [to_numpy(episode.rows[column])[..., channels] for column, channels in self.parts]
        dtype = np.dtype(self.mapping.dtype or np.result_type(*pieces))
        with np.errstate(invalid="ignore", over="ignore"):
            cast = [piece.astype(dtype, copy=False) for piece in pieces]
        values = np.concatenate(cast, axis=-1) if cast[1:] else cast[0]
        return values[..., self.channels or slice(None)], any(piece.dtype != dtype for piece in pieces)


def lineages(read: Recording, source: Source, dataset: Dataset) -> list[dict[str, Lineage | None]]:
    """Return the features by name at three stages: the source's `trim`, the dataset's `trim`, and the end.

    None stands for a computed feature. Changes made by a user's function are not known here.
    """
    features: dict[str, Lineage | None] = {}
    for name in read.layout.features if read.mappings is None else read.mappings:
        # For a source of bare arrays, the recipe's own mappings count before those that the reader passed on.
        mapping = source.features.get(name, read.mappings[name]) if read.mappings else UNMAPPED
        if mapping.topic and read.mappings:  # the reader has made one column of it, and may know its names
            made = read.mappings[name]
            mapping = mapping.model_copy(update={"parts": made.parts, "names": mapping.names or made.names})
        parts = [(part.column, slice(*part.slice or (None,))) for part in mapping.parts]
        parts = parts if read.mappings else [(name, slice(None))]
        new_name = source.rename.get(name, name)
        features[new_name] = None
        if original := read.layout.features.get(parts[0][0]):  # a simulator's state and action are in no file
            channel_names = mapping.names or [] if read.mappings else original.listed_names
            names = new_name, dataset.rename.get(new_name, new_name)
            lineage = Lineage(name, names, mapping, parts, original, channel_names)
            features[new_name] = lineage.reordered(source.reorder.get(new_name))
    of_dataset = {}
    for old, earlier in (features | dict.fromkeys(source.derive)).items():
        name = dataset.rename.get(old, old)
        of_dataset[name] = earlier and earlier.reordered(dataset.reorder.get(name))
    return [features, of_dataset, of_dataset | dict.fromkeys(dataset.derive)]
