"""Resolves the keys that change images. Their globs become names, and a depth map gets what its camera gets."""

from collections.abc import Iterator, Mapping
from typing import Any

from episeal import ops
from episeal.compile.accounting import Accountant
from episeal.model.account import Setting
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError, Findings, MissingSettingError, some
from episeal.model.layout import DEPTH_WORDS, MASK_WORDS, Layout, Role, words_of
from episeal.model.recipe_lines import recipe_line
from episeal.recipe import mapping
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import Flip, pattern_for
from episeal.recipe.transforms import Transforms

# These say what kind of image a feature holds. The other words of its name say which camera took it.
PICTURE_WORDS = {"observation", "obs", "sensor", "data", "image", "images", "rgb", "color", "colour", "map"}
PICTURE_WORDS |= DEPTH_WORDS | MASK_WORDS | {"instance", "class", "element", "semantic"}


class UnknownColoursError(MissingSettingError):
    """`cameras` need a `channel_order`. Each is given with its name before any renaming."""

    def __init__(self, cameras: dict[str, str]) -> None:
        cause = f"red and blue may be swapped in {some([f'`{name}`' for name in cameras])}, as such recorders do that"
        as_read, swapped = (recipe_line("channel_order", dict.fromkeys(cameras, order)) for order in ("rgb", "bgr"))
        remedy = (
            f"The report shows both readings. If the colours are true as they are, set the source's {as_read}. "
            f"If red and blue are swapped, set the source's {swapped}."
        )
        super().__init__(cause, {"channel_order": "bgr"}, remedy)
        self.cameras = cameras


def _place_of(name: str) -> list[str]:
    return [word for word in words_of(name) if word not in PICTURE_WORDS]


def _cameras_of(layout: Layout, in_source: Mapping[str, str]) -> dict[str, str | None]:
    """Map each camera to None, and each depth map or mask to the camera whose name it shares, now or in the source.

    For example, `top_depth` and `observation.depth.top` both belong to `observation.images.top` or `top_rgb`.
    """
    cameras = layout.with_role(Role.CAMERA)
    views: dict[str, str | None] = dict.fromkeys(cameras)
    for name in layout.depth_maps:
        then = [camera for camera in cameras if _place_of(in_source[camera]) == _place_of(in_source[name])]
        now = [camera for camera in cameras if _place_of(camera) == _place_of(name)]
        views[name] = next((alike[0] for alike in (then, now) if len(alike) == 1), None)
    return views


class Views:
    """A recording's cameras and depth maps as the ops so far leave them, and what one level says about them."""

    def __init__(
        self,
        recording: Recording,
        level: Transforms,
        dataset: Dataset,
        mappings: dict[str, mapping.Mapping],
        accountant: Accountant,
        findings: Findings,
    ) -> None:
        self._recording = recording
        self._level = level
        self._dataset = dataset
        self._accountant = accountant
        self._findings = findings
        self._features = recording.layout.features
        in_source = {name: origin.name for name, origin in recording.origins.items()}
        self._cameras = _cameras_of(recording.layout, in_source)
        self._mappings = {name: mappings[old] for name, old in in_source.items() if old in mappings}
        accountant.views[accountant.word_for(level)] = list(self._cameras)

    def _stated(self, level: Transforms, key: str, name: str, camera: str | None = None) -> Any:
        """Return what a level says about a view, or None. A feature's own `flip` or `channel_order` wins."""
        for view in (name, camera) if level is not self._dataset else ():
            if view in self._mappings and (own := getattr(self._mappings[view], key, None)):
                return own
        entries = getattr(level, key)
        if (pattern := pattern_for(entries, name, camera)) is None:
            return None
        self._accountant.used.add(Setting(self._accountant.word_for(level), key, pattern))
        return entries[pattern]

    def _resolved(self, key: str) -> dict[str, Any]:
        found = {name: self._stated(self._level, key, name, camera) for name, camera in self._cameras.items()}
        return {name: value for name, value in found.items() if value is not None}

    def swap_colours(self) -> Iterator[ops.SwapColours]:
        """`channel_order` states a fact, so only its most specific entry counts, and colours are swapped once."""
        traits = self._recording.traits
        swapped, unknown = set(), {}
        for name in self._cameras:
            feature, old_name = self._features[name], self._recording.origins[name].name
            has_colours = feature.is_camera and feature.shape[2] > 1 and not feature.is_depth
            order = self._stated(self._level, "channel_order", name)
            order = order or self._stated(self._dataset, "channel_order", self._dataset.rename.get(name, name))
            if not order and old_name in traits.swapped_colours:
                order = "bgr"
            if not order and has_colours and old_name in traits.unknown_colours:
                unknown[name] = old_name
            elif not order and old_name in traits.assumed_colours:
                self._findings.add(Code.SOURCE_COLOURS, f"the images of `{name}` were taken to be RGB")
            if order == "bgr" and has_colours:
                swapped.add(name)
        if unknown:
            raise UnknownColoursError(unknown)
        if swapped:
            yield ops.SwapColours(frozenset(swapped))

    def delays(self) -> dict[str, float]:
        """`delay` states a fact too, so a source's entry replaces the dataset's."""
        stated = {name: self._delay(name) for name in self._cameras}
        return {name: seconds for name, seconds in stated.items() if seconds}

    def _delay(self, name: str) -> float | None:
        """A map or a `next.` camera goes with its camera, unless an entry matches it and not that camera."""
        camera = self._cameras[name] or self._present_of(name)
        for level, names in ((self._level, {}), (self._dataset, self._dataset.rename)):
            own_name, cameras_name = names.get(name, name), camera and names.get(camera, camera)
            pattern = pattern_for(level.delay, own_name, cameras_name)
            if camera and pattern and pattern == pattern_for(level.delay, cameras_name or camera):
                break
            if pattern:
                self._accountant.used.add(Setting(self._accountant.word_for(level), "delay", pattern))
                return level.delay[pattern]
        return self._delay(camera) if camera else None

    def _present_of(self, name: str) -> str | None:
        """Return the camera whose next picture a camera holds."""
        origins = self._recording.origins
        if not origins[name].name.startswith("next."):
            return None
        present = origins[name].name.removeprefix("next.")
        return next((other for other in self._cameras if origins[other].name == present), None)

    def _upright_flip(self, name: str) -> Flip:
        """Where only the arrays suggest a layout, a recipe that turns a camera is taken to turn it upright."""
        dataset, camera = self._dataset, self._cameras[name]
        if self._level is dataset:
            return "none"
        if not self._recording.traits.is_flip_inferred:
            return self._recording.flip
        later_names = dataset.rename.get(name, name), camera and dataset.rename.get(camera, camera)
        is_turned = pattern_for(self._level.turn, name, camera) or any(
            pattern_for(entries, *later_names) for entries in (dataset.flip, dataset.turn)
        )
        if camera is None:
            what = f"`{name}` got only the recipe's own flip or turn" if is_turned else f"`{name}` was flipped"
            message = f"the arrays match LIBERO, which stores images upside down, and {what}"
            self._findings.add(Code.SOURCE_UPRIGHT, message)
        return "none" if is_turned else self._recording.flip

    def flip_and_turn(self) -> Iterator[ops.Op]:
        stated_flips = self._resolved("flip")
        stated_turns = self._resolved("turn")
        flips = {name: stated_flips.get(name) or self._upright_flip(name) for name in self._cameras}
        flips = {name: flip for name, flip in flips.items() if flip != "none"}
        turns = {name: degrees for name, degrees in stated_turns.items() if degrees}
        self._report_unmoved({*flips, *turns}, {*flips, *turns}, stated={*stated_flips, *stated_turns})
        if flips:
            yield ops.Flip(flips)
        if turns:
            yield ops.Turn(turns)

    def crop(self) -> Iterator[ops.Crop]:
        stated, entries = self._resolved("crop"), self._level.crop
        for name, box in stated.items():
            top, left, height, width = box
            camera, size = self._cameras[name], self._features[name].shape[:2]
            has_cameras_box = camera and pattern_for(entries, name, camera) == pattern_for(entries, camera)
            if camera and has_cameras_box and (other := self._features[camera].shape[:2]) != size:
                message = f"`{camera}` is cropped and has the size {other}, and its depth map `{name}` has {size}"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Give `{name}` its own entry in `crop`.")
            if top + height > size[0] or left + width > size[1]:
                message = f"`crop` takes {list(box)} of `{name}`, which is {size[0]} high and {size[1]} wide"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy="Give [top, left, height, width] within it.")
        boxes = {name: box for name, box in stated.items() if box != (0, 0, *self._features[name].shape[:2])}
        self._report_unmoved(set(boxes), set(boxes), stated=set(stated))
        if boxes:
            yield ops.Crop(boxes)

    def resize(self) -> Iterator[ops.Resize]:
        stated = self._resolved("resize")
        sizes = {name: size for name, size in stated.items() if list(size.size) != self._features[name].shape[:2]}
        moved = {name for name, size in sizes.items() if size.moves_content_of(*self._features[name].shape[:2])}
        self._report_unmoved(set(sizes), moved, stated=set(stated))
        if sizes:
            yield ops.Resize(sizes)

    def _report_unmoved(self, changed: set[str], moved: set[str], stated: set[str]) -> None:
        """Warn of the maps that no longer fit their cameras. In `moved` views, points shift against the edges."""
        layout = self._recording.layout
        for name in layout.depth_maps if changed else ():
            if self._cameras[name] is None and name not in changed | stated:
                message = f"`{name}` matches no camera by name, so it is not changed along with one"
                self._findings.add(Code.DEPTH_UNMOVED, message)
        sizes = [self._features[name].shape[:2] for name in moved]
        remedy = "Only depth and segmentation follow a camera, by their names. Move it with `transform`, or drop it."
        for name, feature in layout.measurements.items():
            if name not in self._cameras and (feature.shape[:2] in sizes or feature.shape[-2:] in sizes):
                message = f"`{name}` has a value for each pixel, and stays as it was"
                self._findings.add(Code.DEPTH_UNMOVED, message, remedy=remedy)

    def depth_cameras(self) -> Iterator[ops.ToDepthCameras]:
        recording = self._recording
        units: dict[str, str] = {}
        for name, feature in recording.layout.features.items():
            is_deep = recording.origins[name].name in recording.traits.deep
            is_map = (feature.is_numeric or is_deep or feature.is_depth) and feature.map_size
            unit = self._stated(self._dataset, "depth", name) if is_map or feature.is_depth else None
            if feature.is_depth and unit and feature.info.get("depth_unit") not in (None, unit):
                message = f"`depth` gives `{name}` the unit {unit}, and its source says {feature.info['depth_unit']}"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy="Remove it from `depth`.")
            if unit and is_map:
                units[name] = unit
            elif name in self._dataset.depth:
                message = f"`depth` has `{name}`, which is {feature.dtype} {feature.shape}"
                remedy = "Depth must be numbers or 16-bit images, with one value for each pixel."
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
            elif is_deep and not feature.is_depth:
                remedy = f"If it is depth, give the dataset its unit, as in {recipe_line('depth', {name: 'mm'})}."
                message = f"`{name}` is kept unchanged, as one image per row"
                self._findings.add(Code.DEPTH_UNDECLARED, message, remedy=remedy if is_map else "Nothing to do.")
        if units:
            yield ops.ToDepthCameras(units)
