"""The recipe's own checks: validity flags, channels that should agree, and camera diagnostics."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.checks import rotations
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.names import suggestion
from episeal.recipe.rig import Agreement, Check, Expression, Selection

FLAG_IS_SET = 0.5

Pick = Callable[[Episode], NDArray[np.float64]]


class Side(NamedTuple):
    """Side `a` or `b` of an agreement. The last `rows_ahead` rows that `pick` returns are not valid."""

    pick: Pick
    width: int
    features: frozenset[str]
    rows_ahead: int = 0


FormulaSide = Callable[[Expression, Layout, str], Side]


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


def _channels(selection: Selection, layout: Layout, where: str) -> list[int]:
    feature = layout.measurements.get(selection.feature)
    if feature is None:
        hint = suggestion(selection.feature, layout.measurements)
        raise BadInputError(Code.RIG_CHANNELS, f"{where}: there is no numeric feature `{selection.feature}`; {hint}")
    if selection.names:
        known = feature.channel_names
        for name in selection.names:
            if known.count(name) != 1:
                cause = "several channels" if name in known else "no channel"
                hint = "choose by `slice`." if name in known else suggestion(name, known)
                raise BadInputError(Code.RIG_CHANNELS, f"{where}: `{selection.feature}` has {cause} `{name}`; {hint}")
        return [known.index(name) for name in selection.names]
    start, end = selection.slice or (0, feature.size)
    if not 0 <= start < end <= feature.size:
        raise BadInputError(Code.RIG_CHANNELS, f"{where}: [{start}, {end}] is not within {feature.size} channels")
    return list(range(start, end))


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

    def _picker(self, selection: Selection, where: str) -> Pick:
        channels = _channels(selection, self._layout, f"check.{where}")
        self.features.add(selection.feature)
        return lambda episode: (
            to_numpy(episode.rows[selection.feature]).reshape(episode.frames, -1)[:, channels].astype(np.float64)
        )

    def _side(self, side: Selection | Expression, where: str) -> Side:
        if isinstance(side, Expression):
            return self._formula_side(side, self._layout, f"check.{where}")
        width = len(_channels(side, self._layout, f"check.{where}"))
        return Side(self._picker(side, where), width, frozenset({side.feature}))

    def _pair(self, agreement: Agreement, where: str) -> tuple[Side, Side]:
        a, b = self._side(agreement.a, f"{where}.a"), self._side(agreement.b, f"{where}.b")
        needed = rotations.WIDTHS.get(agreement.kind, a.width)
        if (a.width, b.width) != (needed, needed):
            message = f"check.{where}: a has {a.width} channels and b {b.width}; both need {needed}"
            raise BadInputError(Code.RIG_CHANNELS, message)
        if not (a.features or b.features):
            raise BadInputError(Code.RIG_CHANNELS, f"check.{where}: neither a nor b reads a feature")
        self.features |= a.features | b.features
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
