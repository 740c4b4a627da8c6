"""Decides, from one sample episode, which arrays are read and what each of them holds."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from episeal.formats.arrays import pictures
from episeal.formats.arrays.conventions import ROTATION_FORMS, Convention
from episeal.formats.arrays.naming import as_rows, default_name, plan_features
from episeal.formats.arrays.tree import Array
from episeal.formats.footage import camera_feature
from episeal.formats.reading import Reading
from episeal.model.codes import Code
from episeal.model.columns import feature_of
from episeal.model.episode import Traits
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import STATE, Feature
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import ArraySettings

PICTURE_NAME = re.compile(r"im(age|g)|rgb|cam|colou?r|depth", re.IGNORECASE)


@dataclass
class Columns:
    """The plan for reading a source's arrays.

    `mappings` is keyed by feature, and the rest by array. `needed_by` names one feature that needs each array that is
    read. `findings` are about the sample episode, and count only if that sample is chosen.
    """

    arrays: dict[str, Array] = field(default_factory=dict)
    mappings: dict[str, Mapping] = field(default_factory=dict)
    needed_by: dict[str, str] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    flat_sizes: dict[str, pictures.Size] = field(default_factory=dict)
    findings: Findings = field(default_factory=lambda: Findings(repairing=True))

    def traits(self, convention: Convention, reading: Reading[ArraySettings]) -> Traits:
        def made_of(arrays: set[str]) -> frozenset[str]:
            return frozenset(name for name, mapping in self.mappings.items() if mapping.parts[0].array in arrays)

        deep = {path for path, feature in self.features.items() if feature.dtype == "image"}
        videos = {path for path, feature in self.features.items() if feature.dtype == "video"}
        state = self.mappings.get(STATE) if STATE not in reading.settings.features else None
        is_copy = convention.copies_state and state and tuple(one.array for one in state.parts) in convention.states
        flat = made_of({path for path in videos if pictures.has_flat_rows(self.arrays[path])})
        early = {path for path in self.arrays if not path.startswith(convention.late)}
        return Traits(
            deep=made_of(deep),
            unknown_colours=flat if convention.swaps_colours else frozenset(),
            assumed_colours=flat,
            differences=made_of({"actions"} if convention.has_differences else set()),
            pose_form=ROTATION_FORMS.get(tuple(part.array for part in state.parts)) if state else None,
            extra=frozenset([STATE] if is_copy else []),
            early_arrays=frozenset(early - videos if convention.late else ()),
            is_flip_inferred=convention.flip != "none" and "problem_info" not in convention.attributes,
        )


def _are_colour_levels(array: Array, users: dict[str, Mapping]) -> bool:
    """Returns whether an array holds integers from 0 to 255 that the recipe calls an image, or casts to bytes."""
    if array.fault or not any("image" in name or one.dtype == "uint8" for name, one in users.items()):
        return False
    return pictures.holds_pictures(array) and bool(np.isin(array.read(range(1)), range(256)).all())


def camera_arrays(arrays: dict[str, Array], convention: Convention, reading: Reading[ArraySettings]) -> set[str]:
    """Returns the arrays that hold images."""
    users: dict[str, dict[str, Mapping]] = defaultdict(dict)
    for name, mapping in reading.settings.features.items():
        for part in mapping.parts:
            users[part.array][name] = mapping
    return {
        path
        for path, array in arrays.items()
        if is_camera_array(array, users[path])
        or (array.fault and default_name(path, [path], convention) in reading.dropped)
    }


def is_camera_array(array: Array, users: dict[str, Mapping]) -> bool:
    """Floats that only features with a `dtype` and no `scale` use count as numbers, such as normals or points."""
    is_typed = users and all(mapping.dtype and not mapping.scale for mapping in users.values())
    is_numbers = is_typed and array.dtype.kind == "f" and not _are_colour_levels(array, users)
    is_flat = pictures.has_flat_rows(array) and any(mapping.size for mapping in users.values())
    return is_flat or (not is_numbers and pictures.holds_pictures(array))


def plan_columns(arrays: dict[str, Array], convention: Convention, reading: Reading[ArraySettings]) -> Columns:
    """Plans the columns from the first row of each needed array. All failures are reported, with one remedy."""
    columns, cameras = Columns(arrays), camera_arrays(arrays, convention, reading)
    columns.mappings = plan_features(list(arrays), cameras, convention, reading)
    users: dict[str, list[str]] = defaultdict(list)
    for name, mapping in columns.mappings.items():
        for part in mapping.parts if name not in reading.dropped else ():
            users[part.array].append(name)
            columns.needed_by[part.array] = name
            if mapping.size:
                columns.flat_sizes[part.array] = mapping.size
    faults: dict[str, BadInputError] = {}
    for path, name in columns.needed_by.items():
        try:
            mapping = columns.mappings[name].model_copy(update={"size": columns.flat_sizes.get(path)})
            columns.features[path] = feature_of_array(arrays[path], path, name, mapping, is_camera=path in cameras)
        except BadInputError as bad:
            faults[path] = bad.with_traceback(None)  # or it would keep the file open
    line = recipe_line("drop_features", list(dict.fromkeys(name for path in faults for name in users[path])))
    for path, fault in faults.items():
        message = fault.message if path in fault.message else f"`{path}`: {fault.message}"
        cure = fault.code.remedy if fault.code in (Code.FILE_UNREADABLE, Code.SOURCE_OUTSIDE) else ""
        remedy = (
            fault.remedy
            if fault.code in (Code.SOURCE_SETTING, Code.BARE_PIXELS)
            else f"To build without it, set {line}. {cure}".strip()
        )
        columns.findings.add(fault.code, message, file=fault.file, remedy=remedy)
    return columns


def feature_of_array(array: Array, path: str, name: str, mapping: Mapping, *, is_camera: bool) -> Feature:
    """`name` is a feature that needs the array, and `mapping` is that feature's."""
    flat_size = mapping.size
    if flat_size and not pictures.has_flat_rows(array):
        message = f"`size` is only for flat rows of pixels, but `{path}` has the shape {array.shape}"
        raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Remove `size` from `{name}`, or use `resize`.")
    if not array.shape[0]:
        raise BadInputError(Code.ROWS_LENGTH, f"`{array.name}` has no rows")
    if is_camera:
        camera = camera_feature(*np.atleast_3d(next(pictures.read_pictures(array, range(1), flat_size))).shape)
        return camera.changed(dtype="image") if pictures.holds_deep_pictures(array, flat_size) else camera
    first = array.read(range(1))
    sizes = pictures.likely_sizes(first[0], is_depth="depth" in path.lower()) if pictures.has_flat_rows(array) else []
    is_typed = array.dtype.kind == "u" and mapping.dtype
    if is_typed or not (sizes and (array.dtype.kind in "OV" or PICTURE_NAME.search(f"{path} {name}"))):
        return feature_of(as_rows(name, path, first))
    message = f"the rows of `{path}` look like raw pixels, but `{name}` has no `size`"
    origin = {"from": path} if mapping.parts else mapping.given
    line = recipe_line("features", {name: origin | {"size": sizes[0]}})
    remedy = f"Give the height and width in the source, as in {line}. Then check its images in the report."
    if array.dtype.kind != "u":
        raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
    as_numbers = recipe_line("features", {name: origin | {"dtype": array.dtype.name}})
    raise BadInputError(Code.BARE_PIXELS, message, remedy=f"{remedy} If they are numbers, set {as_numbers}.")
