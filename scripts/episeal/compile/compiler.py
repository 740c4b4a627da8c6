"""Compiles a record's settings into ops, in the order in which they run.

An op may depend on the features that the earlier ones give, so each is added to the pipeline before the next is made.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from episeal import ops
from episeal.compile import storing
from episeal.compile.accounting import Accountant
from episeal.compile.dropping import Dropping
from episeal.compile.intervals import Intervals
from episeal.compile.pictures import Views
from episeal.compile.reading import compile_selection, relabelling
from episeal.formats.sim.episode_files import SIMULATOR
from episeal.model.account import Setting
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import LANGUAGE_COLUMNS, OUTCOMES, Layout, Role
from episeal.model.names import suggestion
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms, Trim
from episeal.transforms.outcomes import role_by_formula
from episeal.transforms.pipeline import Pipeline
from episeal.transforms.user_function import results_ahead, results_of

MOST_REPEATS = 10  # of a row, at a higher rate


def compile_pipeline(
    read: Recording, source: Source, dataset: Dataset, findings: Findings, like: Pipeline | None = None
) -> Pipeline:
    """Return a record's ops, ready to apply. `like`, a pipeline of the same record, spares reading samples."""
    return _Compiler(read, source, dataset, findings, like).run()


class _Compiler:
    """`_dropped` has the present names of the features that are left out, whether or not they were read."""

    def __init__(
        self, read: Recording, source: Source, dataset: Dataset, findings: Findings, like: Pipeline | None
    ) -> None:
        self._read = read
        self._source = source
        self._dataset = dataset
        self._findings = findings
        self._results = {op.level: op.results for op in like.ops if isinstance(op, ops.CallFunction)} if like else {}
        self._is_first = like is None
        self._function_ahead: list[str] = []
        self._mappings = storing.mappings_of(read, source)
        self._recorded = list(read.origin["features"])
        self._dropping = Dropping(source, dataset, self._recorded)
        self._dropped = self._dropping.features
        self._accountant = Accountant(source, dataset, self._recorded)
        self._pipeline = Pipeline(read, findings)

    def run(self) -> Pipeline:
        source, dataset = self._source, self._dataset
        self._make_features()
        self._refuse_unfit_renames()
        self._rename(source)
        self._reorder(source)
        if source.fixed_task or source.tasks or source.relabel:
            self._add(relabelling(source))
        self._pipeline.end_naming()

        self._shift_actions()
        self._delay()
        if ranges := source.from_sheet.ranges:
            self._add(ops.KeepRange(self._used(source), self._outcomes_before(source), ranges, self._read.lengths))
        self._trim(source)
        self._compute(source)
        self._add(*self._views(source).swap_colours())
        self._frame(source)

        self._rename(dataset)
        self._reorder(dataset)
        self._trim(dataset)
        self._resample()
        self._compute(dataset)
        self._drop(self._dropped)
        self._frame(dataset)
        self._add(*self._views(dataset).depth_cameras())
        self._follow_language()
        self._pipeline.account = self._accountant.account()
        return self._pipeline

    @property
    def _layout(self) -> Layout:
        return self._pipeline.recording.layout

    @property
    def _outcomes(self) -> dict[str, Role]:
        return {name: role for name, role in self._layout.roles.items() if role in OUTCOMES}

    def _outcomes_before(self, level: Transforms) -> dict[str, Role]:
        """Return the outcomes, and the features that the formulas from this level on will make into outcomes."""
        is_source = level is self._source
        formulas = {**level.derive, **self._dataset.derive}
        roles = {}
        for name, feature in self._layout.measurements.items():
            is_renamed = is_source and name in self._dataset.rename
            own = level.derive if is_renamed else formulas
            if role := role_by_formula(name, feature, own, is_dropped=name in self._dropped):
                roles[name] = role
        return roles | self._outcomes

    def _add(self, *new_ops: ops.Op) -> None:
        for op in new_ops:
            self._pipeline.add(op)

    def _views(self, level: Transforms) -> Views:
        recording = self._pipeline.recording
        return Views(recording, level, self._dataset, self._mappings, self._accountant, self._findings)

    def _make_features(self) -> None:
        source = self._source
        if self._read.origin.get("format") == SIMULATOR:
            space = source.control_space or "joint_target"
            self._add(ops.Control(space, source.rate, bool(source.idle_filter), source.fingers))
        if self._read.mappings is not None:
            self._add(ops.MapArrays(self._mappings))
            storing.check_mappings(self._pipeline.recording, source, self._mappings, self._accountant)
        self._drop(self._dropping.unread)
        self._add(*storing.cast(self._pipeline.recording, source, self._mappings))
        self._add(*storing.to_video(self._pipeline.recording, self._dataset, self._accountant))
        self._add(*storing.to_colours(self._pipeline.recording, self._mappings))

    def _drop(self, names: Iterable[str]) -> None:
        if present := frozenset(self._layout.features.keys() & names):
            self._add(ops.Drop(present))

    def _refuse_unfit_renames(self) -> None:
        """Under a glob, some records may have the new name already. The gate judges the dataset's names."""
        source, features = self._source, self._layout.features
        known = {*self._recorded, *source.drop_features, *self._dataset.drop_features}
        kept_by_source = set(self._recorded) - set(source.drop_features)
        for old, new in source.rename.items():
            if features and not {old, new} & known:
                message = f"`rename` has `{old}`, which is not a feature: {suggestion(old, features)}"
                raise BadInputError(Code.SOURCE_SETTING, message)
            if {old, new} <= kept_by_source and new not in source.rename and new in self._dataset.drop_features:
                message = f"`rename` would give two features the name `{new}`, and the dataset would drop both"
                remedy = f"To replace `{new}` with `{old}`, move `{new}` to the source's `drop_features`."
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)

    def _rename(self, level: Transforms) -> None:
        self._drop(name for name in self._dropped if self._dropping.loses_name(level, name))
        present = self._layout.features.keys()
        read = {level.rename.get(name, name) for name in self._dropped & present}
        unread = {level.rename.get(name, name) for name in self._dropped - present}
        if new_names := {old: new for old, new in level.rename.items() if old in present}:
            self._add(ops.Rename(new_names))
        self._dropped = frozenset(read | (unread - self._layout.features.keys()))

    def _reorder(self, level: Transforms) -> None:
        if level.reorder and self._layout.features:
            self._add(ops.Reorder(level.reorder))

    def _shift_actions(self) -> None:
        if not (early := self._read.traits.early_arrays):
            return
        self._accountant.used.add(Setting("source", "shift_actions"))
        if self._source.shift_actions is False:
            return
        names = set()
        for name, origin in self._pipeline.recording.origins.items():
            arrays = {part.array for part in self._mappings[origin.name].parts}
            if arrays <= early:
                names.add(name)
            elif arrays & early:
                message = f"`{name}` joins `{min(arrays & early)}` with `{min(arrays - early)}`, which is a step later"
                remedy = (
                    "Join them with `derive`, or keep the rows as they are with the source's `shift_actions: false`."
                )
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
        message = (
            "LIBERO stores each action with its result, so the first action and the last observation were left out"
        )
        self._findings.add(Code.ACTIONS_SHIFTED, message)
        self._add(ops.ShiftActions(frozenset(names)))

    def _delay(self) -> None:
        """Both levels' delays run here, where every row and picture of the source is still at hand."""
        source = self._source
        if not (seconds := self._views(source).delays()):
            return
        columns = {name: self._pipeline.recording.origins[name].name for name in seconds}
        if self._read.mappings is not None:
            columns = {name: self._mappings[old].parts[0].column for name, old in columns.items()}
        self._add(ops.Delay(self._used(source), self._outcomes_before(source), seconds, columns, self._idle_trim()))

    def _idle_trim(self) -> Trim | None:
        """Return the first trim that can already tell which rows are idle, with its feature's present name."""
        source, dataset = self._source, self._dataset
        for name, feature in self._layout.measurements.items():
            if source.trim and source.trim.idle:
                trim = source.trim if source.trim.idle == name else None
            else:
                later_name = dataset.rename.get(name, name)
                is_changed = source.transform or name in source.derive or later_name in dataset.reorder
                trim = dataset.trim if dataset.trim and dataset.trim.idle == later_name and not is_changed else None
            if trim and len(trim.below) in (1, feature.shape[-1]):
                return trim.model_copy(update={"idle": name})
        return None

    def _used(self, level: Transforms, *, before_formulas: bool = True) -> ops.Names:
        """Return the features whose present values are released, or are read by a formula that is still to run."""
        own = level.derive if before_formulas else {}

        def is_used(name: str) -> bool:
            steps = [(name, own)]
            if level is self._source:
                steps.append((self._dataset.rename.get(name, name), self._dataset.derive))
            for known_as, formulas in steps:
                for result, derived in formulas.items():
                    if known_as in derived.formula.names or known_as == result:
                        return known_as in derived.formula.names
            return name not in self._dropped

        return frozenset(filter(is_used, self._layout.measurements))

    def _trim(self, level: Transforms) -> None:
        if level.trim:
            ranges = self._source.from_sheet.ranges
            self._add(
                ops.Trim(
                    self._used(level),
                    self._outcomes_before(level),
                    level.trim,
                    ranges,
                    self._accountant.word_for(level),
                )
            )
        if level.trim and level.trim.pauses:
            if level is self._dataset and self._is_first:
                self._intervals().check_pauses(self._source, level.trim, self._function_ahead)
            roles = dict.fromkeys(self._looking_ahead(), Role.LOOKAHEAD) | self._outcomes_before(level)
            self._add(ops.CutPauses(self._used(level), roles, level.trim, self._accountant.word_for(level)))

    def _resample(self) -> None:
        old, fps = self._layout.fps, self._dataset.fps
        if not fps or fps == old:
            return
        if round(old / fps) * fps != old and not self._dataset.resample:
            message = f"its rate of {old} is not a whole multiple of the dataset's `fps`, {fps}"
            remedy = "Add `resample: nearest`, choose an `fps` that divides it, or `exclude` the record."
            raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
        if fps > MOST_REPEATS * old:
            message = f"the dataset's `fps`, {fps}, is over {MOST_REPEATS} times its rate of {old}"
            raise BadInputError(Code.SOURCE_SETTING, message, remedy="Choose a lower `fps`, or `exclude` the record.")
        if self._is_first:
            self._check_intervals(max(round(old / fps), 1))
        ahead = dict.fromkeys(self._looking_ahead(), Role.LOOKAHEAD)
        if ahead and fps >= 2 * old:
            names = [self._pipeline.recording.origins[name].name for name in ahead]
            message = f"`{names[0]}` holds the next row's values, and at {fps:g} fps the next row is often a repeat"
            line = recipe_line("drop_features", names)
            remedy = f"Leave such features out with the source's {line}. The dataset's `derive` can make them anew."
            raise BadInputError(Code.SOURCE_SETTING, message, remedy=remedy)
        self._add(ops.Resample(self._used(self._dataset), ahead | self._outcomes_before(self._dataset), fps))

    def _looking_ahead(self) -> list[str]:
        """Return the features and cameras that hold what the next row will, such as robomimic's `next_obs`."""
        origins = self._pipeline.recording.origins
        return [
            name
            for name, role in self._layout.roles.items()
            if role is Role.LOOKAHEAD or (origins[name].name.startswith("next.") and role not in OUTCOMES)
        ]

    def _intervals(self) -> Intervals:
        return Intervals(self._pipeline.recording, self._dataset, self._dropped, self._findings)

    def _check_intervals(self, step: int) -> None:
        intervals = self._intervals()
        intervals.check_formulas(self._source)
        intervals.check_function(self._function_ahead)
        if self._source.control_space == "joint_pos":
            intervals.check_next_positions()
        if not self._findings.doubts_the_whole:
            selection = compile_selection(self._source, self._dataset)
            sample = partial(self._pipeline.spread_sample, selection)
            intervals.check_actions(sample)
            intervals.check_wraps(sample, step)

    def _compute(self, level: Transforms) -> None:
        self._call_function(level)
        unused_rows = self._dataset.rows_dropped_by(level)
        if level.derive:
            helpers = self._dropping.helpers(level)
            self._add(ops.Derive(level.derive, self._source.from_sheet, self._dropped, helpers, unused_rows))
            self._dropped = self._dropped - level.derive.keys() | helpers
        if unused_rows:
            # A formula that looks ahead or counts `frames` has made the new last row right already.
            settled = {name for name, rows in level.rows_ahead_of({}).items() if rows}
            settled |= {name for name, derived in level.derive.items() if "frames" in derived.formula.names}
            roles = {name: role for name, role in self._outcomes.items() if name not in settled}
            self._add(ops.DropLastRows(self._used(level, before_formulas=False), roles, unused_rows))

    def _call_function(self, level: Transforms) -> None:
        if level.transform is None:
            return
        op = ops.CallFunction(level.transform, {}, self._dropped, self._accountant.word_for(level))
        results = self._results.get(op.level)
        if results is None:
            sample = self._pipeline.sample(compile_selection(self._source, self._dataset))
            results = results_of(op, self._pipeline.recording, sample)
            changes_rate = self._dataset.fps not in (None, self._layout.fps)
            cuts_pauses = self._dataset.trim and self._dataset.trim.pauses
            if level is self._source and (changes_rate or cuts_pauses):
                self._function_ahead = results_ahead(op, self._pipeline.recording, sample)
        new_names = results.keys() - self._layout.features.keys()
        self._dropped |= {name for name in new_names if self._dropping.lists(level, name)}
        for name in results:
            if name in self._dropped and not any(name in derived.formula.names for derived in level.derive.values()):
                self._findings.add(Code.SETTING_UNUSED, f"`transform` returns `{name}`, which is in `drop_features`")
        self._accountant.returned[op.level] = list(results)
        self._add(replace(op, results=results))

    def _frame(self, level: Transforms) -> None:
        self._add(*self._views(level).flip_and_turn())
        self._add(*self._views(level).crop())
        self._add(*self._views(level).resize())

    def _follow_language(self) -> None:
        columns = tuple(name for name in LANGUAGE_COLUMNS if name in self._layout.features)
        if not columns:
            return
        cameras = self._read.origin["features"]  # only LeRobot sources have language columns
        dropped = {name for name in self._dropping.features if cameras[name]["dtype"] in ("video", "image")}
        lost_cameras = frozenset(dropped | self._pipeline.moved_cameras)
        origins = self._pipeline.recording.origins
        is_renamed = any(origins[name].name != name for name in self._layout.cameras)
        has_other_rows_or_tasks = any(isinstance(op, ops.RowChange | ops.Relabel) for op in self._pipeline.ops)
        has_subtasks = self._source.subtasks is not False
        if lost_cameras or is_renamed or has_other_rows_or_tasks or not has_subtasks:
            delays = {
                op.columns[name]: seconds
                for op in self._pipeline.ops
                if isinstance(op, ops.Delay)
                for name, seconds in op.seconds.items()
            }
            self._add(ops.FollowLanguage(columns, lost_cameras, delays, has_subtasks))
