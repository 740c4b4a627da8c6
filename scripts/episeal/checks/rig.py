"""The recipe's own checks: validity flags, channels that should agree, and camera diagnostics."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.checks import rotations
from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.recipe.rig import Agreement, Check, Expression, Selection

FLAG_IS_SET = 0.5

Pick = Callable[[Episode], NDArray[np.float64]]


class Side(NamedTuple):
    """Channels that a check reads. The last `rows_ahead` rows that `pick` returns are not valid."""

    pick: Pick
    width: int
    features: frozenset[str]
    rows_ahead: int = 0


FormulaSide = Callable[[Selection | Expression, Layout, str], Side]
"""Takes channels or a formula, the layout, and their place in the recipe."""


def _errors(kind: str, a: Side, b: Side, episode: Episode) -> NDArray[np.float64]:
    compared = max(episode.frames - max(a.rows_ahead, b.rows_ahead), 0)
    values = {"a": a.pick(episode)[:compared], "b": b.pick(episode)[:compared]}
    with np.errstate(all="ignore"):
        errors = rotations.errors(kind, values["a"], values["b"])
    for name, array in (values | {"the error": errors[:, None]}).items():
        if len(places := np.argwhere(~np.isfinite(array))):
            row, channel = places[0]
            raise BadInputError(Code.RIG_LIMIT, f"{name} is {array[row, channel]} in row {row}, which is not finite")
    return errors


class RigChecks:
    """Runs the recipe's own checks. The constructor raises if the recipe names channels that the layout lacks."""

    def __init__(self, check: Check, layout: Layout, formula_side: FormulaSide) -> None:
        self._check, self._layout, self._formula_side = check, layout, formula_side
        self.features: set[str] = set()  # those that the checks read
        self._flags = {name: self._picker(flag, f"flags.{name}") for name, flag in check.flags.items()}
        self._pairs = {
            name: self._pair(agreement, f"agreements.{name}") for name, agreement in check.agreements.items()
        }
        self._diagnostics = {
            (camera, name): self._picker(diagnostic, f"cameras.{camera}.{name}")
            for camera, diagnostics in check.cameras.items()
            for name, diagnostic in diagnostics.items()
        }
        self._frames = 0
        self._set_in: dict[str, int] = defaultdict(int)
        self._first_unset: dict[str, int] = {}
        self._failed: dict[str, tuple[str, int]] = {}
        self._worst: dict[Any, tuple[float, int]] = {}
        self._values: dict[tuple[str, str], list[NDArray[np.float64]]] = defaultdict(list)

    def _side(self, given: Selection | Expression, where: str) -> Side:
        side = self._formula_side(given, self._layout, f"check.{where}")
        self.features |= side.features
        return side

    def _picker(self, given: Selection, where: str) -> Pick:
        side = self._side(given, where)
        if not side.features:
            raise BadInputError(Code.RIG_CHANNELS, f"check.{where}: `{given.value}` reads no feature")
        return side.pick

    def _pair(self, agreement: Agreement, where: str) -> tuple[Side, Side]:
        a = self._side(agreement.a, f"{where}.a")
        b = self._side(agreement.b, f"{where}.b")
        needed = rotations.WIDTHS.get(agreement.kind, a.width)
        if (a.width, b.width) != (needed, needed):
            message = f"check.{where}: a has {a.width} channels and b {b.width}; both need {needed}"
            raise BadInputError(Code.RIG_CHANNELS, message)
        if not (a.features or b.features):
            raise BadInputError(Code.RIG_CHANNELS, f"check.{where}: neither a nor b reads a feature")
        return a, b

    def add(self, episode: Episode) -> None:
        self._frames += episode.frames
        for name, pick in self._flags.items():
            is_set = (pick(episode) > FLAG_IS_SET).all(axis=1)
            self._set_in[name] += int(is_set.sum())
            if not is_set.all():
                self._first_unset.setdefault(name, episode.number)
        for name, (a, b) in self._pairs.items():
            try:
                if len(errors := _errors(self._check.agreements[name].kind, a, b, episode)):
                    self._note(name, errors, episode)
            except BadInputError as bad:
                self._failed.setdefault(name, (bad.message, episode.number))
        for key, pick in self._diagnostics.items():
            self._values[key].append(pick(episode).ravel())
            self._note(key, self._values[key][-1], episode)

    def _note(self, key: Any, values: NDArray[np.float64], episode: Episode) -> None:
        if key not in self._worst or values.max() > self._worst[key][0]:
            self._worst[key] = float(values.max()), episode.number

    def finish(self, findings: Findings) -> dict[str, Any]:
        """Report the failed checks, and return the keys to add to validation.json."""

        def enforce(key: str, value: float, limit: float | None, episode: int | None) -> None:
            if limit is not None and value > limit:
                findings.add(Code.RIG_LIMIT, f"{key} is {value:.6g}, above the limit of {limit:g}", episode=episode)

        results: dict[str, Any] = {}
        for name, flag in self._check.flags.items():
            results[f"{name}_frames"] = count = self._set_in[name]
            if flag.min_fraction is not None and count < flag.min_fraction * self._frames:
                message = (
                    f"{name} is set in {count:,} of {self._frames:,} frames, and min_fraction is {flag.min_fraction:g}"
                )
                findings.add(Code.RIG_LIMIT, message, episode=self._first_unset[name])
        for name, agreement in self._check.agreements.items():
            if name in self._failed or name not in self._worst:
                cause, number = self._failed.get(name, ("no episode is long enough for its `next`", None))
                remedy = "Repair or `exclude` the recording, or correct the formula under `check`."
                findings.add(Code.RIG_LIMIT, f"check.agreements.{name}: {cause}", episode=number, remedy=remedy)
                results[f"{name}_max_error"] = None
                continue
            results[f"{name}_max_error"], episode = self._worst[name]
            enforce(f"{name}_max_error", self._worst[name][0], agreement.limit, episode)
        results["camera_diagnostics"] = {camera: {} for camera in self._check.cameras}
        for (camera, name), values in self._values.items():
            diagnostic = self._check.cameras[camera][name]
            unit = f"_{diagnostic.unit}" if diagnostic.unit else ""
            (most, episode), p99 = self._worst[camera, name], float(np.percentile(np.concatenate(values), 99))
            results["camera_diagnostics"][camera] |= {f"{name}_p99{unit}": p99, f"{name}_max{unit}": most}
            enforce(f"{camera} {name}_max{unit}", most, diagnostic.limit, episode)
            enforce(f"{camera} {name}_p99{unit}", p99, diagnostic.p99_limit, None)
        return results
