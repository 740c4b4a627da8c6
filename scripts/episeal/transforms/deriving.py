"""`derive`: new and changed features from formulas."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import BadInputError
from episeal.model.layout import Feature, Layout
from episeal.model.manifest import LABEL
from episeal.model.names import suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.labels import Label
from episeal.recipe.source_labels import label_for
from episeal.recipe.transforms import Derived
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.following import with_modality_of
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.jumps import Jumps
from episeal.transforms.formulas.values import Channel, FormulaError, Operand, Value


def refuse_to_replace(name: str, layout: Layout, setting: str) -> None:
    if name in layout.features and name not in layout.measurements:
        message = f"{setting} gives `{name}`, which is a camera, text or a column of tasks"
        raise BadInputError(Code.SOURCE_SETTING, message, remedy="Give the result another name.")


def stored_as(values: NDArray[Any], dtype: str, judged: int) -> NDArray[Any]:
    """Cast values once. Only the first `judged` rows must fit the type, as any others will be dropped."""
    with np.errstate(all="ignore"):
        stored = values.astype(dtype)
    is_held = np.isfinite(stored) if stored.dtype.kind == "f" else stored == values
    if not (is_held := is_held[:judged]).all():
        place = tuple(np.argwhere(~is_held)[0])
        cause = f"which {dtype} cannot hold" if np.isfinite(values[place]) else "which is not finite"
        raise FormulaError(f"gives {values[place]} in channel {place[-1]}, {cause}", row=int(place[0]))
    return stored


def built_ins(fps: float, rows: int, unused_rows: int = 0) -> dict[str, Operand]:
    """Return the names that every formula can read."""
    return {
        "pi": math.pi,
        "fps": float(fps),
        "frames": Value.unnamed(np.full((rows, 1), rows - unused_rows)),
        "frame_index": Value.unnamed(np.arange(rows)[:, None]),
    }


class Derive(Transform[ops.Derive]):
    """Evaluates formulas. A first pass without rows gives the shapes and names, and finds most mistakes."""

    def describe(self, recording: Recording) -> Recording:
        layout, origins = recording.layout, dict(recording.origins)
        read = {name for derived in self.op.formulas.values() for name in derived.formula.names}
        self._channels = {
            name: channels_of(name, feature, origins[name].padding)
            for name, feature in layout.measurements.items()
            if name in read
        }
        features = dict(layout.features)
        self._labels = {name for name in read if name.startswith(LABEL)} - features.keys()
        for name in self.op.formulas:  # a result hides a label from the formulas below it
            if name in self._labels and not self._is_read_up_to(name):
                self._labels.remove(name)
        values = self._inputs(
            {name: np.zeros((0, *features[name].shape)) for name in self._channels},
            0,
            dict.fromkeys(self._labels, 0),
        )
        self._shapes: dict[str, list[int]] = {}
        self._results: dict[str, list[Channel]] = {}
        for name, derived in self.op.formulas.items():
            refuse_to_replace(name, layout, "`derive`")
            try:
                self._require_names(derived, values)
                value = evaluate(derived.formula, values, derived.urdfs)
                channels = self._named(name, derived, value)
            except FormulaError as error:
                message = f"`{name}: {derived.value}`: {error}"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy="Correct the formula.") from error
            values[name] = Value(np.zeros((0, *value.shape)), channels)
            self._shapes[name], self._results[name] = value.shape, channels
            names = [channel.name for channel in channels] if channels[0].name and len(value.shape) == 1 else None
            features[name] = Feature(dtype=derived.dtype, shape=value.shape, names=names)
            origins[name] = _origin(name, derived, channels, origins, self._steps_to(name, recording.origins))
        self._jumps = Jumps(self.op.formulas, self.op.helpers, self.findings)
        recording = replace(with_layout(recording, features=features), origins=origins, statistics=None)
        return with_modality_of(recording, self._results, self.findings, self.op.dropped, self.op.helpers)

    def _is_read_up_to(self, result: str) -> bool:
        names = list(self.op.formulas)
        return any(result in self.op.formulas[name].formula.names for name in names[: names.index(result) + 1])

    def _steps_to(self, result: str, earlier: dict[str, Origin]) -> list[str]:
        """Return the formulas of the dropped features that lead to a result. The card shows them nowhere else."""
        names = list(self.op.formulas)
        needed, steps = set(self.op.formulas[result].formula.names), list[str]()
        for name in reversed(names[: names.index(result)]):
            if name in needed & self.op.helpers:
                needed = needed - {name} | self.op.formulas[name].formula.names
                steps.append(f"{name} = {self.op.formulas[name].value}")
        of_source = sorted(needed & self.op.dropped & earlier.keys() - {result})
        return steps + [f"{name} = {earlier[name].formula}" for name in of_source if earlier[name].formula]

    def _inputs(self, arrays: dict[str, NDArray[Any]], frames: int, labels: Mapping[str, Any]) -> dict[str, Operand]:
        """Return the names that a formula can read. A feature hides a built-in of the same name."""
        built_in = built_ins(self.before.layout.fps, frames, self.op.unused_rows)
        for name in self._labels:
            built_in[name] = Value.unnamed(np.full((frames, 1), labels[name], np.float64))
        return built_in | {name: Value(array, self._channels[name]) for name, array in arrays.items()}

    def _require_names(self, derived: Derived, values: dict[str, Operand]) -> None:
        for name in sorted(derived.formula.names - values.keys()):
            if name in self.before.layout.features:
                raise FormulaError(f"`{name}` does not hold numbers")
            if name in self.op.formulas:
                raise FormulaError(f"`{name}` is not derived yet. A formula sees only the entries above it")
            raise FormulaError(
                f"there is no feature `{name}`: {suggestion(name, {**self.before.layout.measurements, **values})}"
            )

    def _named(self, name: str, derived: Derived, value: Value) -> list[Channel]:
        """Name the result's channels. Either each gets a unique name, or none gets any."""
        names: list[str | None] = [*(derived.names or (channel.name for channel in value.channels))]
        real = [channel for channel in value.channels if not channel.is_padding]
        if derived.names and len(names) == len(real):
            given = iter(derived.names)
            names = [channel.name if channel.is_padding else next(given) for channel in value.channels]
        if derived.names and (len(set(names)), len(names)) != (len(value.channels),) * 2:
            raise FormulaError(
                f"it gives {len(value.channels)} channels, and `names` has {len(set(names))} different ones"
            )
        if not all(names) or len(set(names)) < len(names):
            had_names = any(
                self._results.get(one, self._channels.get(one, [Channel()]))[0].name for one in derived.formula.names
            )
            if had_names and len(real) > 1 and name not in self.op.helpers:
                cause = "some would have the same name" if all(names) else "some of them have none"
                self.findings.add(Code.DERIVED_NAMES, f"the channels of `{name}` are not named, as {cause}")
            names = [None] * len(names)
        return [channel._replace(name=new) for channel, new in zip(value.channels, names, strict=True)]

    def _labels_of(self, episode: Episode) -> dict[str, Label]:
        """A blank counts as a flag's, unless the sheet says otherwise. Only the gate sees the other records' values."""
        sheet, number, values = self.op.sheet, episode.number, {}
        for name in sorted(self._labels):
            value = label_for(name, "number", number, sheet, self.before.labels.get(number, {}))
            if value is None and sheet.kinds.get(name, "flag") != "flag":
                line = recipe_line("where", f"{name} >= 0")
                remedy = f"Fill it in, or leave such episodes out, as {line} does."
                raise BadInputError(Code.DERIVED_VALUE, f"a formula reads `{name}`, which is blank", remedy=remedy)
            if value is None:
                self.findings.add(Code.LABEL_BLANK, f"`{name}` is blank", episode=number)
            values[name] = value or 0
        return values

    def apply(self, episode: Episode) -> Episode:
        arrays = {name: to_numpy(episode.rows[name]) for name in self._channels}
        inputs = self._inputs(arrays, episode.frames, self._labels_of(episode))
        values = dict(inputs)
        judged = max(episode.frames - self.op.unused_rows, 0)
        for name, derived in self.op.formulas.items():
            try:
                array = evaluate(derived.formula, values, derived.urdfs).array
                array = np.broadcast_to(array, (episode.frames, *self._shapes[name]))
                array = stored_as(array, derived.dtype, judged)
                if array[..., [channel.is_padding for channel in self._results[name]]].any():
                    raise FormulaError("it changes the zeros that `pad` added. Put `pad` around the whole formula")
            except FormulaError as error:
                cause = error.in_episode(episode)
                raise BadInputError(Code.DERIVED_VALUE, f"`{name}: {derived.value}`: {cause}") from error
            values[name] = Value(array, self._results[name])
            episode = episode.with_column(name, from_numpy(array))
        self._jumps.report(episode, inputs, values, judged)
        return episode


def channels_of(name: str, feature: Feature, padding: tuple[bool, ...] | None = None) -> list[Channel]:
    """Describe a feature's channels. A single unnamed channel takes the feature's name."""
    width, names = feature.shape[-1], list[str | None](feature.listed_names)
    if len(names) != width or len(feature.shape) > 1:
        names = [name.rpartition(".")[2]] if feature.size == 1 else [None] * width
    padding = padding or (False,) * width
    return [Channel(names[position], (name, position), False, padding[position]) for position in range(width)]


def _origin(
    name: str, derived: Derived, channels: list[Channel], earlier: dict[str, Origin], steps: list[str]
) -> Origin:
    before = earlier.get(name, Origin(name))
    formula = (
        f"{before.formula}; then {derived.value}" if before.formula and name in derived.formula.names else derived.value
    )
    formula += f", where {' and '.join(steps)}" if steps else ""
    is_padded = "pad" in derived.formula.functions or any(channel.is_padding for channel in channels)
    return Origin(before.name, formula, tuple(channel.is_padding for channel in channels) if is_padded else None)
