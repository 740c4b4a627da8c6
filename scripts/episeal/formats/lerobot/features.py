"""Reconciles the features that a dataset declares with what its files hold."""

import contextlib
import math
from collections import Counter

import pyarrow as pa

from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.columns import dtype_name, unnest
from episeal.model.findings import BadInputError, Findings, counted, some
from episeal.model.layout import CAMERA_AXES, INDEX_TYPES, MOST_AXES, Feature
from episeal.model.recipe_lines import recipe_line
from episeal.model.stream import Stream
from episeal.recipe.formulas import reference_to
from episeal.video.images import sample_picture

NAMES_PRINTED = 40


def with_one_spelling(feature: Feature) -> Feature:
    """Normalises the spellings that differ between lerobot's releases."""
    keys = feature.model_dump()
    keys["shape"] = keys["shape"] or [1]
    if feature.is_camera:
        older = keys.pop("video_info", None)
        info = (older if isinstance(older, dict) else {}) | feature.info
        is_depth = bool(info.pop("video.is_depth_map", False) or info.get("is_depth_map"))
        if info or is_depth:
            keys["info"] = info | {"is_depth_map": is_depth}
    return Feature.model_validate(keys)


def check_standard_columns(declared: dict[str, Feature], sample: pa.Table, file: str, findings: Findings) -> None:
    for name in INDEX_TYPES:
        if name not in sample.column_names:
            findings.add(Code.FEATURE_DERIVED, f"there is no column `{name}`", file=file)
        elif name not in declared:
            findings.add(Code.FEATURE_DERIVED, f"`{name}` is not declared", file=paths.INFO)
        elif pa.types.is_nested(sample.schema.field(name).type):
            findings.add(Code.FEATURE_SHAPE, f"`{name}` is stored as a list of one", file=file)
        elif (
            declared[name].shape != [1] or _type_code(declared[name].dtype, INDEX_TYPES[name]) is not Code.FEATURE_TYPE
        ):
            findings.add(
                Code.FEATURE_SHAPE,
                f"`{name}` is declared as {declared[name].dtype} {declared[name].shape}",
                file=paths.INFO,
            )


def _type_code(declared: str, stored: str) -> Code:
    """Returns the code for a type mismatch.

    lerobot casts to the declared type, which is harmless between two widths of float, or of integer.
    """
    harmless = {"float32", "float64"}, {"int32", "int64"}
    return Code.FEATURE_TYPE if any({declared, stored} <= types for types in harmless) else Code.FEATURE_SHAPE


def as_stored(name: str, feature: Feature, samples: list[pa.Table], findings: Findings) -> Feature:
    """Returns a column's feature, with the type and shape that sample episodes have."""
    columns = [sample[name] for sample in samples if name in sample.column_names]
    if feature.dtype == "language":
        return feature
    if feature.dtype == "image":
        return _as_camera(name, feature, [shape for shape, _ in filter(None, map(sample_picture, columns))], findings)

    forms = []
    for column in columns:
        with contextlib.suppress(ValueError):  # reported with the episode
            values, shape = unnest(column)
            forms.append((dtype_name(values) or str(values.type), shape or [1], shape == [1], values))
    if not forms:
        raise _conflict(name, "has nulls or rows of unequal length")
    dtype, shape, is_list_of_one, values = next(
        (form for form in forms if form[:2] == (feature.dtype, feature.shape)), forms[0]
    )
    if dtype_name(values) is None or 0 in shape or len(shape) > MOST_AXES:
        raise _conflict(name, f"is stored as {dtype} of shape {shape}, which LeRobot has no feature for")
    if (dtype == "string") != (feature.dtype in ("string", "str")):
        raise _conflict(name, f"is declared as {feature.dtype}, but stored as {dtype}")
    if math.prod(shape) != feature.size and len(feature.listed_names) == feature.size > 1:
        raise _conflict(name, f"has {feature.size} names, but rows of shape {shape}")
    if dtype != feature.dtype:
        findings.add(
            _type_code(feature.dtype, dtype),
            f"`{name}` is declared as {feature.dtype}, but stored as {dtype}",
            file=paths.INFO,
        )
    if shape != feature.shape or is_list_of_one:
        stored = "a list of one" if is_list_of_one else shape
        findings.add(
            Code.FEATURE_SHAPE, f"`{name}` is declared as {feature.shape}, but stored as {stored}", file=paths.INFO
        )
    return feature.changed(dtype=dtype, shape=shape)


def with_flat_names(name: str, feature: Feature, findings: Findings) -> Feature:
    """Flattens a vector's names into one list. Too few or too many names are dropped, as they fit no known channel."""
    if feature.is_camera or len(feature.shape) > 1 or not feature.is_numeric or not (names := feature.listed_names):
        return feature
    if 1 < len(names) != feature.size:
        message = (
            f"`{name}` has {len(names)} names for {counted(feature.size, 'channel')}, so a release leaves them out"
        )
        line = recipe_line(
            "derive",
            {
                name: {
                    "value": reference_to(name),
                    "dtype": feature.dtype,
                    "names": [f"channel_{i}" for i in range(feature.size)],
                }
            },
        )
        remedy = f"Correct meta/info.json, or put the correct names into {line}."
        findings.add(
            Code.NAMES_UNFIT, message, file=paths.INFO, remedy=remedy if feature.size <= NAMES_PRINTED else None
        )
        return feature.changed(names=None)
    groups = feature.names if isinstance(feature.names, dict) else {}
    if len(set(names)) < len(names) and len(groups) > 1 and all(isinstance(one, list) for one in groups.values()):
        names = [f"{group}.{channel}" for group, channels in groups.items() for channel in channels]
    if repeated := [channel for channel, count in Counter(names).items() if count > 1]:
        findings.add(Code.NAMES_UNFIT, f"`{name}` has several channels named {some(repeated)}", file=paths.INFO)
    if isinstance(feature.names, dict) or any(isinstance(one, list) for one in feature.names):
        findings.add(Code.NAMES_NESTED, f"the names of `{name}` are nested", file=paths.INFO)
        return feature.changed(names=names)
    return feature


def as_streamed(name: str, feature: Feature, streams: list[Stream], fps: float, findings: Findings) -> Feature:
    """Returns a video camera's feature, with the size and codec that sample files have."""
    if not streams:
        return feature
    channels = 1 if feature.is_depth else 3
    if streams[0].rotation.transposes and feature.shape[:2] == list(streams[0].shown_size):
        feature = feature.changed(shape=[streams[0].height, streams[0].width, *feature.shape[2:]])
    feature = _as_camera(name, feature, [[stream.height, stream.width, channels] for stream in streams], findings)
    actual = streams[0].as_info(fps, depth=feature.is_depth) | {
        "video.height": feature.shape[0],
        "video.width": feature.shape[1],
    }
    for key, value in actual.items():
        if feature.info.get(key, value) != value:
            message = f"`{name}` declares {key} {feature.info[key]}, but has {value}"
            findings.add(Code.FEATURE_TYPE, message, file=paths.INFO)
    return feature.changed(info=feature.info | actual)


def _as_camera(name: str, feature: Feature, shapes: list[list[int]], findings: Findings) -> Feature:
    if not shapes:
        raise _conflict(name, "is declared as an image, but holds no readable image")
    shape = feature.shape if feature.shape in shapes else shapes[0]
    has_axis_names = feature.names in (CAMERA_AXES, ["height", "width", "channel"])
    if feature.shape not in (shape, [shape[2], *shape[:2]]):
        findings.add(Code.FEATURE_SHAPE, f"`{name}` is declared as {feature.shape}, but is {shape}", file=paths.INFO)
    elif feature.shape != shape or not has_axis_names:
        message = f"`{name}` has shape {feature.shape} and axes {feature.names}, not {shape} and {CAMERA_AXES}"
        findings.add(Code.FEATURE_TYPE, message, file=paths.INFO)
    return feature.changed(shape=shape, names=feature.names if has_axis_names else CAMERA_AXES)


def _conflict(name: str, what: str) -> BadInputError:
    remedy = f"Correct the dataset, or leave the feature out with {recipe_line('drop_features', [name])}."
    return BadInputError(Code.FEATURE_CONFLICT, f"`{name}` {what}", paths.INFO, remedy)
