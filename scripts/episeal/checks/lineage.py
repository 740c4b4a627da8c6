"""Works out from the ops where each stored feature must come from. comparison.py says why this is separate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.checks.framing import Framing
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.layout import Feature, Role
from episeal.recipe.mapping import Mapping


@dataclass(frozen=True)
class Lineage:
    """How a feature gets from the reader into the release.

    `parts` are the reader's features that make it up, each with the channels that it supplies, and `original` describes
    the first part. If the channels were reordered, `channels` has each stored channel's position in the joined parts.
    """

    old_name: str
    parts: list[tuple[str, slice]]
    original: Feature
    channel_names: list[str]
    framing: Framing
    dtype: str | None = None
    channels: list[int] | None = None
    becomes_video: bool = False
    depth_unit: str | None = None
    delay: float = 0
    row_roles: tuple[tuple[ops.Op, Role], ...] = ()  # the ops that do not just take it along with its rows

    def reordered(self, wanted: list[str]) -> "Lineage":
        is_named = len(self.channel_names) == len(wanted) and len(self.original.shape) == 1
        order = [self.channel_names.index(channel) if is_named else int(channel) for channel in wanted]
        # Names can be reordered only if there is one per channel.
        names = self.channel_names
        if len(names) > 1 and order != sorted(order):
            names = [names[position] for position in order] if len(names) == len(order) else []
        channels = order if self.channels is None else [self.channels[position] for position in order]
        return replace(self, channel_names=names, channels=channels)

    def values(self, episode: Episode) -> tuple[NDArray[np.generic], bool]:
        """Return the feature's values from the reader's episode, and whether they had to be cast."""
        pieces = [to_numpy(episode.rows[column])[..., channels] for column, channels in self.parts]
        if len(pieces) == 1 and not self.dtype:
            return pieces[0][..., self.channels or slice(None)], False
        dtype = np.dtype(self.dtype or np.result_type(*pieces))
        with np.errstate(invalid="ignore", over="ignore"):
            cast = [piece.astype(dtype, copy=False) for piece in pieces]
        values = np.concatenate(cast, axis=-1) if cast[1:] else cast[0]
        return values[..., self.channels or slice(None)], any(piece.dtype != dtype for piece in pieces)


Lineages = dict[str, Lineage | None]
"""The features at one point, by name. None stands for a computed one."""


def lineages(read: Recording, record_ops: Sequence[ops.Op]) -> Iterator[Lineages]:
    """Yield the features that each op starts from, and then those that the last one leaves."""
    features: Lineages = {}
    for name, feature in read.layout.features.items():
        size = feature.shape[1::-1] if name in read.traits.sideways else feature.shape[:2]
        features[name] = Lineage(name, [(name, slice(None))], feature, feature.listed_names, Framing(size))
    for op in record_ops:
        yield features
        features = _after(op, features)
    yield features


def _after(op: ops.Op, features: Lineages) -> Lineages:
    match op:
        case ops.MapArrays():
            return {name: _mapped(name, mapping, features) for name, mapping in op.mappings.items()}
        case ops.Drop():
            return {name: lineage for name, lineage in features.items() if name not in op.names}
        case ops.Rename():
            return {op.new_names.get(name, name): lineage for name, lineage in features.items()}
        case ops.CallFunction():
            return features | dict.fromkeys(op.results)
        case ops.Derive():
            return features | dict.fromkeys(op.formulas)
        case ops.FollowLanguage():
            return features | dict.fromkeys(op.columns)
    return {name: lineage and _changed(op, name, lineage) for name, lineage in features.items()}


def _mapped(name: str, mapping: Mapping, arrays: Lineages) -> Lineage | None:
    if (first := arrays.get(mapping.parts[0].column)) is None:  # a simulator's state and action are in no file
        return None
    parts = [(part.column, slice(*part.slice or (None,))) for part in mapping.parts]
    return replace(first, old_name=name, parts=parts, channel_names=mapping.names or [], dtype=mapping.dtype)


def _changed(op: ops.Op, name: str, lineage: Lineage) -> Lineage:
    match op:
        case ops.Reorder() if name in op.channels:
            return lineage.reordered(op.channels[name])
        case ops.Delay() if name in op.seconds:
            return replace(lineage, delay=op.seconds[name])
        case ops.RowChange() if name in op.roles:
            return replace(lineage, row_roles=(*lineage.row_roles, (op, op.roles[name])))
        case ops.ToVideo() if name in op.embedded:
            return replace(lineage, becomes_video=True)
        case ops.ToColours() if name in op.mappings:
            count = 3 if lineage.becomes_video else lineage.original.shape[2]
            channels = list(range(count)[lineage.parts[0][1]])
            framing = lineage.framing._replace(channels=channels, scale=op.mappings[name].scale or 1)
            return replace(lineage, framing=framing)
        case ops.ToDepthCameras() if name in op.units:
            return replace(lineage, depth_unit=op.units[name])
    return replace(lineage, framing=lineage.framing.after(op, name))
