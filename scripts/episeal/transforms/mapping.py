"""`features`: slices and joins a source's bare arrays into named features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, to_numpy
from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import TASK_COLUMN, Feature
from episeal.model.recipe_lines import drop_or_skip
from episeal.recipe.mapping import Mapping, Part
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.casting import narrowed, note_error


class MapArrays(Transform[ops.MapArrays]):
    def describe(self, recording: Recording) -> Recording:
        features, origins = {}, {}
        for name, mapping in self.op.mappings.items():
            parts = [recording.layout.features[part.column] for part in mapping.parts]
            origins[name] = Origin(name, recording.origins[mapping.parts[0].column].formula)
            features[name] = parts[0] if parts[0].is_camera or origins[name].formula else _feature(name, mapping, parts)
        return replace(with_layout(recording, features=features), origins=origins)

    def apply(self, episode: Episode) -> Episode:
        columns, videos = dict[str, Any](), {}
        for name, mapping in self.op.mappings.items():
            if (feature := self.after.layout.features[name]).dtype == "video":
                videos[name] = episode.videos[mapping.parts[0].column]
                continue
            if feature.dtype == "image":
                columns[name] = episode.rows[mapping.parts[0].column]
                continue
            values, error = _joined(name, mapping, [to_numpy(episode.rows[part.column]) for part in mapping.parts])
            found = feature_of(values)
            # With a declared type, episodes may differ in the type that they store.
            if found.shape != feature.shape or (
                found.dtype != feature.dtype and not (mapping.dtype and found.is_numeric)
            ):
                message = f"`{name}` is {found.dtype} {found.shape} here, and elsewhere {feature.dtype} {feature.shape}"
                raise BadInputError(Code.FEATURE_CONFLICT, message, remedy=drop_or_skip(name))
            if error:
                note_error(self.before, name, error)
            columns[name] = from_numpy(values)
        return replace(episode, rows=pa.table(columns | {TASK_COLUMN: episode.rows[TASK_COLUMN]}), videos=videos)


def _feature(name: str, mapping: Mapping, parts: list[Feature]) -> Feature:
    rows = [np.zeros((1, *part.shape), part.dtype if part.is_numeric else object) for part in parts]
    feature = feature_of(_joined(name, mapping, rows)[0], mapping.names)
    if mapping.names and len(mapping.names) != feature.shape[-1]:
        message = f"`{name}` has {feature.shape[-1]} channels, and {len(mapping.names)} `names`"
        raise BadInputError(Code.SOURCE_SETTING, message)
    return feature


def _sliced(name: str, part: Part, values: NDArray[Any]) -> NDArray[Any]:
    if part.slice and not 0 <= part.slice[0] < part.slice[1] <= values.shape[-1]:
        message = f"`{name}` takes {list(part.slice)} of `{part.array}`, which has {values.shape[-1]} channels"
        raise BadInputError(Code.SOURCE_SETTING, message)
    return values[..., slice(*part.slice)] if part.slice else values


def _joined(name: str, mapping: Mapping, stored: list[NDArray[Any]]) -> tuple[NDArray[Any], float]:
    """Join the parts. Return the values, and the largest error from casting the parts to one type."""
    parts = [_sliced(name, part, values) for part, values in zip(mapping.parts, stored, strict=True)]
    if len(parts) == 1:
        return parts[0], 0.0
    if any(values.shape[1:-1] != parts[0].shape[1:-1] or values.dtype.hasobject for values in parts):
        message = f"`{name}` joins arrays that do not fit: {[values.shape[1:] for values in parts]}"
        raise BadInputError(Code.SOURCE_SETTING, message)
    dtype = np.dtype(mapping.dtype or np.result_type(*parts))
    cast, errors = zip(*(narrowed(name, values, dtype) for values in parts), strict=True)
    if max(errors) and not mapping.dtype:
        raise BadInputError(
            Code.SOURCE_SETTING, f"no single type holds all parts of `{name}` exactly; declare its `dtype`"
        )
    return np.concatenate(cast, axis=-1), max(errors)
