"""`transform`: calls the user's own function on each episode's numeric features."""

import linecache
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy, to_numpy
from episeal.model.episode import Episode, Origin, Recording
from episeal.model.findings import BadInputError, UserError, some
from episeal.model.layout import RESERVED_NAMES, Feature, Layout, is_safe_feature_name
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.user_function import UserFunction, checksum_of, files_below
from episeal.storage.files import stamp_of
from episeal.transforms.base import Transform, with_layout
from episeal.transforms.deriving import refuse_to_replace, stored_as
from episeal.transforms.file_watch import FileWatch
from episeal.transforms.following import with_modality_of
from episeal.transforms.formulas.values import Channel, FormulaError

Arrays = dict[str, NDArray[Any]]
MODULE_PREFIX = "episeal_transform_"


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


class _Loaded:
    """The user's function, ready to be called. It may use no file that `files` lacks, as no cache key would have it."""

    def __init__(self, function: UserFunction, earlier: Iterable["_Loaded"]) -> None:
        self._function, self._watch = function, FileWatch(function.file)
        self._listed = [Path(os.path.abspath(name)) for name in function.files]  # noqa: PTH100
        self._stamps = {path: stamp_of(path) for name in self._listed for path in files_below(str(name))}
        if checksum_of(function.files) != function.checksum:
            raise self._changed()
        for other in earlier:
            other._watch.forget_modules()
        folders = {str(path.parent) for path in self._listed if path.suffix == ".py"}
        sys.path += sorted(folders.difference(sys.path))
        module = ModuleType(MODULE_PREFIX + function.sha256)
        sys.modules[module.__name__] = module  # dataclasses look their module up
        try:
            with _users_code(function, "while it was loaded"), self._watch.watching():
                exec(compile(function.text, function.file, "exec", dont_inherit=True), vars(module))
                self._call: Callable[[Arrays], Any] = getattr(module, function.function)
        except FunctionError:
            self._watch.forget_modules()
            raise

    def __call__(self, inputs: Arrays, when: str) -> tuple[Any, Arrays]:
        with _users_code(self._function, when):
            with self._watch.watching():
                returned = self._call(inputs)
            arrays = {name: np.asarray(one) for name, one in returned.items()} if isinstance(returned, dict) else {}
        used = self._watch.used
        self._refuse_unlisted(used)
        if any(stamp_of(path) != self._stamps[path] for path in used & self._stamps.keys()):
            raise self._changed()
        return returned, arrays

    def _changed(self) -> UserError:
        return UserError(f"The `files` of {self._function.file} have changed during the build. Run again.")

    def _refuse_unlisted(self, used: set[Path]) -> None:
        function = self._function
        unlisted = [path for path in sorted(used) if not self._is_listed(path) and used.isdisjoint(path.parents)]
        if unlisted:
            here = Path.cwd()
            names = [str(path.relative_to(here) if path.is_relative_to(here) else path) for path in unlisted]
            entry = function.entry(function.file, files=[*function.files, *names])
            raise FunctionError(
                f"{function.file}:{function.function} uses {some(names)}, and a change there must convert the records "
                f"again. To list that, write this with your own path:\n    {recipe_line('transform', entry)}"
            )

    def _is_listed(self, path: Path) -> bool:
        if any(
            path.is_relative_to(listed) or path.resolve().is_relative_to(listed.resolve()) for listed in self._listed
        ):
            return True
        return path.name == self._function.file and decode_source(path.read_bytes()) == self._function.text


_LOADED: dict[tuple[UserFunction, Path], _Loaded] = {}
_LOADING = threading.Lock()


def has_loaded_functions() -> bool:
    """Whether a user's file has run in this process, even if it then failed."""
    return any(name.startswith(MODULE_PREFIX) for name in list(sys.modules))


def _loaded(function: UserFunction) -> _Loaded:
    key = function, Path.cwd()
    with _LOADING:
        if key not in _LOADED:
            _LOADED[key] = _Loaded(function, _LOADED.values())
        return _LOADED[key]


class _Inputs(Arrays):
    """The function's argument. It notes each withheld feature that is asked for, as `get` and `in` would hide that."""

    def __init__(self, arrays: Arrays, withheld: frozenset[str]) -> None:
        super().__init__(arrays)
        self._withheld = withheld
        self.missed: set[str] = set()

    def __contains__(self, name: object) -> bool:
        is_there = super().__contains__(name)
        if not is_there:
            self.missed |= self._withheld & {name}
        return is_there

    def __missing__(self, name: str) -> NDArray[Any]:
        self.missed |= self._withheld & {name}
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def _refuse_missed(function: UserFunction, missed: set[str]) -> None:
    if missed:
        entry = function.entry(function.file, reads=[*function.reads, *sorted(missed)])
        raise FunctionError(
            f"{function.file}:{function.function} asks for `{min(missed)}`, which is in `drop_features`. "
            f"To let it read that, write this with your own path:\n    {recipe_line('transform', entry)}"
        )


def _feature(name: str, values: NDArray[Any], layout: Layout) -> Feature:
    """Describe a returned array. Channel names are kept if the shape is the same, and so is a float type."""
    refuse_to_replace(name, layout, "`transform`")
    feature, before = feature_of(values), layout.features.get(name)
    if before is None:
        return feature
    dtype = before.dtype if "float" in before.dtype and "float" in feature.dtype else feature.dtype
    return (before if before.shape == feature.shape else feature).changed(dtype=dtype)


def results_of(op: ops.CallFunction, recording: Recording, sample: Episode) -> dict[str, Feature]:
    """Return the features that a function gives. Only a call can tell."""
    return {name: _feature(name, values, recording.layout) for name, values in _call(op, recording, sample).items()}


def results_ahead(op: ops.CallFunction, recording: Recording, sample: Episode) -> list[str]:
    """Return the results that look ahead: a change of one row shows in the row before it, and in no later one.

    A filter also changes later rows, and a total also changes the first. Both are right at any rate.
    """
    row = sample.frames * 2 // 3
    order = np.arange(sample.frames)
    order[row] = 0
    ahead = []
    with suppress(FunctionError):  # it may refuse rows that are out of order
        plain = _call(op, recording, sample)
        for name, values in _call(op, recording, replace(sample, rows=sample.rows.take(order))).items():
            if name in plain and plain[name].shape == values.shape:
                is_same = np.isclose(values, plain[name], rtol=1e-9, atol=1e-12, equal_nan=True)
                is_same = is_same.reshape(sample.frames, -1)
                if (~is_same[row - 1] & is_same[0] & is_same[row + 1 :].all(axis=0)).any():
                    ahead.append(name)
    return ahead


def _call(op: ops.CallFunction, recording: Recording, episode: Episode) -> Arrays:
    function, withheld = op.function, op.dropped - set(op.function.reads)
    given = [name for name in recording.layout.measurements if name not in withheld]
    inputs = _Inputs({name: to_numpy(episode.rows[name]).copy() for name in given}, withheld)
    call, when = _loaded(function), f"on episode {episode.number} of {recording.root.name}"
    try:
        returned, arrays = call(inputs, when)
    finally:
        _refuse_missed(function, inputs.missed)

    def refuse(what: str) -> FunctionError:
        return FunctionError(f"{function.file}:{function.function} returned {what} {when}. Correct it, and run again.")

    if not isinstance(returned, dict):
        raise refuse(f"{type(returned).__name__}, not a dict of the new or changed features,")
    for name, values in arrays.items():
        if not isinstance(name, str) or name in RESERVED_NAMES or not is_safe_feature_name(name):
            raise refuse(f"{name!r}, which cannot be the name of a feature,")
        if values.dtype.kind not in "biuf" or values.itemsize > 8 or not values.size:
            raise refuse(f"`{name}` as {values.dtype} {list(values.shape)}, which is not an array of numbers,")
        if values.shape[:1] != (episode.frames,):
            raise refuse(f"`{name}` with the shape {list(values.shape)}, for {episode.frames} rows,")
    for name in set(given) - arrays.keys():
        if name in inputs and np.asarray(inputs[name]).tobytes() != to_numpy(episode.rows[name]).tobytes():
            raise refuse(f"no `{name}`, although it changed that array,")
    return {name: values[:, None] if values.ndim == 1 else values for name, values in arrays.items()}


class CallFunction(Transform[ops.CallFunction]):
    def describe(self, recording: Recording) -> Recording:
        layout, origins, channels = recording.layout, dict(recording.origins), {}
        for name, feature in self.op.results.items():
            is_alike = name in layout.features and layout.features[name].shape == feature.shape
            before = origins.get(name, Origin(name))
            origins[name] = Origin(before.name, str(self.op.function), before.padding if is_alike else None)
            channels[name] = [Channel(None, (name, place), True) for place in range(feature.shape[-1] * is_alike)]
        recording = with_layout(recording, features=layout.features | self.op.results)
        recording = replace(recording, origins=origins, statistics=None)
        return with_modality_of(recording, channels, self.findings, self.op.dropped)

    def apply(self, episode: Episode) -> Episode:
        function, arrays = self.op.function, _call(self.op, self.before, episode)
        returned = {name: _feature(name, values, self.before.layout) for name, values in arrays.items()}
        found = {name: f"{feature.dtype} {feature.shape}" for name, feature in returned.items()}
        expected = {name: f"{feature.dtype} {feature.shape}" for name, feature in self.op.results.items()}
        if found != expected:
            raise FunctionError(
                f"{function.file}:{function.function} returned {found} on episode {episode.number} of "
                f"{self.before.root.name}, and {expected} on another. It must return the same features for each."
            )
        for name, values in arrays.items():
            try:
                stored = stored_as(values, self.op.results[name].dtype, episode.frames)
            except FormulaError as error:
                message = f"`{name}` from {function.file}:{function.function}: {error.in_episode(episode)}"
                raise BadInputError(Code.DERIVED_VALUE, message) from error
            episode = episode.with_column(name, from_numpy(stored))
        return episode
