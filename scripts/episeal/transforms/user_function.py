"""`transform`: calls the user's own function on each episode's numeric features."""

import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, to_numpy
from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import BadInputError, UserError
from episeal.model.layout import RESERVED_NAMES, Feature, is_safe_feature_name
from episeal.recipe.dropping import dropped_from
from episeal.recipe.user_function import UserFunction
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.deriving import refuse_to_replace, stored_as
from episeal.transforms.following import with_modality_of
from episeal.transforms.formulas.values import Channel, FormulaError

Arrays = dict[str, NDArray[Any]]


class FunctionError(UserError):
    """An error in the user's code, not in the recording. It fails the job, so nothing is skipped or cached."""


@contextmanager
def _users_code(function: UserFunction, when: str) -> Iterator[None]:
    lines = function.text.splitlines(keepends=True)
    linecache.cache[function.file] = len(function.text), None, lines, function.file  # a job may lack the file itself
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != function.file:
            frames = frames.tb_next
        told = "".join(traceback.format_exception(type(error), error, frames))
        raise FunctionError(
            f"{function.file}:{function.function} failed {when}:\n{told}Correct it, and run again."
        ) from error


@cache
def _loaded(function: UserFunction) -> Callable[[Arrays], Any]:
    module = ModuleType(f"episeal_transform_{function.sha256}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with _users_code(function, "while it was loaded"):
        exec(compile(function.text, function.file, "exec", dont_inherit=True), vars(module))
        loaded: Callable[[Arrays], Any] = getattr(module, function.function)
    return loaded


class CallFunction(Transform):
    def describe(self, recording: Recording) -> Recording:
        if (function := self.level.transform) is None:
            return recording
        layout, returned, is_sources = recording.layout, self.context.returned, self.level is self.source
        if is_sources not in returned:
            arrays = self._call(function, self.context.sample())
            returned[is_sources] = {name: self._feature(name, values) for name, values in arrays.items()}
        self._features = returned[is_sources]
        origins, channels = dict(recording.origins), {}
        dropped = dropped_from(self.dataset, self.source)
        for name, feature in self._features.items():
            is_alike = name in layout.features and layout.features[name].shape == feature.shape
            before = origins.get(name, Origin(name))
            if before.name in dropped and not any(name in one.formula.names for one in self.level.derive.values()):
                self.findings.add(Code.SETTING_UNUSED, f"`transform` returns `{name}`, which is in `drop_features`")
            origins[name] = Origin(before.name, str(function), before.padding if is_alike else None)
            channels[name] = [Channel(None, (name, place), True) for place in range(feature.shape[-1] * is_alike)]
        recording = with_layout(recording, features=layout.features | self._features)
        return with_modality_of(replace(recording, origins=origins, statistics=None), channels, self.context)

    def _feature(self, name: str, values: NDArray[Any]) -> Feature:
        """Describe a returned array. Channel names are kept if the shape is the same, and so is a float type."""
        refuse_to_replace(name, self.before.layout, "`transform`")
        feature, before = feature_of(values), self.before.layout.features.get(name)
        if before is None:
            return feature
        dtype = before.dtype if "float" in before.dtype and "float" in feature.dtype else feature.dtype
        return (before if before.shape == feature.shape else feature).changed(dtype=dtype)

    def _call(self, function: UserFunction, episode: Episode) -> Arrays:
        inputs = {name: to_numpy(episode.rows[name]).copy() for name in self.before.layout.measurements}
        call, when = _loaded(function), f"on episode {episode.number} of {self.before.root.name}"
        with _users_code(function, when):
            returned = call(inputs)
            arrays = {name: np.asarray(one) for name, one in returned.items()} if isinstance(returned, dict) else {}

        def refuse(what: str) -> FunctionError:
            return FunctionError(
                f"{function.file}:{function.function} returned {what} {when}. Correct it, and run again."
            )

        if not isinstance(returned, dict):
            raise refuse(f"{type(returned).__name__}, not a dict of the new or changed features,")
        for name, values in arrays.items():
            if not isinstance(name, str) or name in RESERVED_NAMES or not is_safe_feature_name(name):
                raise refuse(f"{name!r}, which cannot be the name of a feature,")
            if values.dtype.kind not in "biuf" or values.itemsize > 8 or not values.size:
                raise refuse(f"`{name}` as {values.dtype} {list(values.shape)}, which is not an array of numbers,")
            if values.shape[:1] != (episode.frames,):
                raise refuse(f"`{name}` with the shape {list(values.shape)}, for {episode.frames} rows,")
        for name in self.before.layout.measurements.keys() - arrays.keys():
            if name in inputs and np.asarray(inputs[name]).tobytes() != to_numpy(episode.rows[name]).tobytes():
                raise refuse(f"no `{name}`, although it changed that array,")
        return {name: values[:, None] if values.ndim == 1 else values for name, values in arrays.items()}

    def apply(self, episode: Episode) -> Episode:
        if (function := self.level.transform) is None:
            return episode
        arrays = self._call(function, episode)
        found, expected = (
            {name: f"{feature.dtype} {feature.shape}" for name, feature in features.items()}
            for features in ({name: self._feature(name, values) for name, values in arrays.items()}, self._features)
        )
        if found != expected:
            raise FunctionError(
                f"{function.file}:{function.function} returned {found} on episode {episode.number} of "
                f"{self.before.root.name}, and {expected} on another. It must return the same features for each."
            )
        for name, values in arrays.items():
            try:
                stored = stored_as(values, self._features[name].dtype, episode.frames)
            except FormulaError as error:
                message = f"`{name}` from {function.file}:{function.function}: {error.in_episode(episode)}"
                raise BadInputError(Code.DERIVED_VALUE, message) from error
            episode = episode.with_column(name, from_numpy(stored))
        return episode
