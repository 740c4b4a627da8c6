"""Reports the settings and review decisions that changed no episode. Only the whole release can tell that."""

from collections import defaultdict
from collections.abc import Iterator

from episeal.assemble.converted import Converted, Scope
from episeal.assemble.ordering import Ordering
from episeal.model.account import Setting
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.manifest import episode_id
from episeal.model.names import suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.pictures import PICTURE_KEYS
from episeal.recipe.review_sheet import Decision
from episeal.recipe.shaping import Shaping
from episeal.recipe.source import Source
from episeal.storage.plan import Plan


def report_without_effect(plan: Plan, order: Ordering, scopes: list[Scope], findings: Findings) -> None:
    for scope in scopes:
        for message in _of_scope(scope, order):
            findings.add(Code.SETTING_UNUSED, message + scope.place)
        if isinstance(scope.settings, Shaping) and scope.records:
            for message in _of_tasks(scope.settings, scope.records, order):
                findings.add(Code.SETTING_UNUSED, message + scope.place, is_local=True)
        if isinstance(scope.settings, Source):
            _report_replaced_tasks(scope.records, order, findings)
    for entry in plan.entries:
        for number, decision in sorted(entry.decisions.items()):
            for message in _of_decision(decision, episode_id(entry.id, number), number in order.eligible[entry.id]):
                findings.add(Code.SETTING_UNUSED, message)


def _of_scope(scope: Scope, order: Ordering) -> Iterator[str]:
    settings, records = scope.settings, scope.records
    if not records:
        yield "the entry does nothing, as its record is excluded"
        return
    is_trimmed = any(scope.level in order.trimmed_by[each.record.id] for each in records)
    is_emptied = any(episode.filtered for each in records for episode in each.record.episodes)
    has_pauses = any(scope.level in order.paused_by[each.record.id] for each in records)
    if settings.trim and not (is_trimmed or has_pauses or is_emptied):
        yield "`trim` removes no rows from any episode" + ". If it should, raise `below`" * bool(settings.trim.idle)
    elif settings.trim and settings.trim.pauses and not has_pauses:
        yield "`pauses` cuts nothing from any episode. If it should, raise `below`, or lower `pauses` or `margin`"
    if isinstance(settings, Shaping):
        yield from _replaced(settings, records, order)
    if isinstance(settings, Source):
        yield from _of_reading(settings, records)
        if settings.subtasks and order.subtasks.in_sources.isdisjoint(each.record.id for each in records):
            yield "`subtasks` does nothing, as no episode has any there"
    if isinstance(settings, Dataset):
        yield from _of_dataset(settings, records, order)


def _of_decision(decision: Decision, name: str, is_shipped: bool) -> Iterator[str]:
    """Yields messages for the unused parts of a decision. Labels count as used, as left-out episodes list them too."""
    if decision.keep is False:
        return
    if decision.reason:
        yield f"the review sheet gives {name} a `drop_reason`, but its `decision` is not drop"
    wishes = {
        "keeps": decision.keep,
        "relabels": decision.task,
        "sets the split of": decision.split,
        "trims": decision.is_trimmed,
        "gives subtasks to": decision.subtasks,
    }
    if not is_shipped and (what := next((verb for verb, given in wishes.items() if given), None)):
        yield f"the review sheet {what} {name}, which is left out"


def _report_replaced_tasks(records: list[Converted], order: Ordering, findings: Findings) -> None:
    """Warns if one `task` replaces several different tasks, which is usually a leftover in the recipe."""
    replaced: dict[str, set[str]] = defaultdict(set)
    for each in records:
        if task := each.source.fixed_task:
            replaced[task] |= order.source_tasks[each.record.id] - {task, *each.source.relabel.values()}
    for task, texts in replaced.items():
        if len(texts) > 1:
            message = f"{task!r} replaced {len(texts):,} different tasks: {some(list(map(repr, sorted(texts))))}"
            findings.add(Code.TASKS_REPLACED, message)


def _of_tasks(shaping: Shaping, records: list[Converted], order: Ordering) -> Iterator[str]:
    seen: set[str] = set()
    for each in records:
        if each.layout and shaping.tasks:
            seen |= {each.source.fixed_task} if each.source.fixed_task else order.source_tasks[each.record.id]
    for text in shaping.tasks:
        if text not in seen:
            yield f"`tasks` has {text!r}, which is not the task of any episode: {suggestion(text, sorted(seen))}"


def _replaced(shaping: Shaping, records: list[Converted], order: Ordering) -> Iterator[str]:
    for number, text in shaping.relabel.items():
        if not any(
            number in order.eligible[each.record.id] and each.source.relabel[number] == text for each in records
        ):
            yield f"`relabel` has episode {number}, which is left out or relabelled again"
    for key in ("task", "episodes", "trim", "transform", "last_row", "where"):
        if key in shaping.given and all(getattr(each.source, key) != getattr(shaping, key) for each in records):
            yield f"`{key}` is replaced by another under `per_record`"
    for key in ("rename", "reorder", "derive", *PICTURE_KEYS):
        for entry, value in getattr(shaping, key).items():
            if all(getattr(each.source, key).get(entry) != value for each in records):
                yield f"`{key}` has `{entry}`, which is replaced by another under `per_record`"


def _of_reading(source: Source, records: list[Converted]) -> Iterator[str]:
    codes = {finding.code for each in records for finding in each.record.findings}
    if source.spare_frames and Code.SPARE_FRAMES.id not in codes:
        yield "`spare_frames` does nothing, as no array or video has spare frames"
    accounts = [each.record.account for each in records if each.layout]
    if source.shift_actions is not None and all(
        own and Setting("source", "shift_actions") not in own.used for own in accounts
    ):
        yield "`shift_actions` does nothing, as only LIBERO's own files have observations that follow their actions"
    if source.message_types and not any(each.record.origin.get("message_types") for each in records):
        yield "`message_types` does nothing, as the types that are read are defined without it"


def _of_dataset(dataset: Dataset, records: list[Converted], order: Ordering) -> Iterator[str]:
    is_encoded = any(piece.made == "encoded" for file in order.videos for piece in file.pieces)
    has_video = any(layout.videos for layout in order.layouts.values())
    accounts = [each.record.account for each in records if each.layout]
    if dataset.max_drift and not any(each.record.origin.get("format") == "lerobot" for each in records):
        yield "`max_drift` does nothing, as only LeRobot sources have measured timestamps"
    if dataset.images_to_video and all(
        own and Setting("dataset", "images_to_video") not in own.used for own in accounts
    ):
        yield "`images_to_video` does nothing, as no source has colour images inside its parquet files"
    if dataset.reencode and not has_video:
        yield "`reencode` does nothing, as there is no video"
    if dataset.encoding and not is_encoded and not (dataset.reencode and has_video):
        yield "`encoding` does nothing, as no frame is encoded. LeRobot video in another codec needs `reencode: true`"
    if dataset.join_videos and not any(file.key for file in order.videos):
        yield "`join_videos` does nothing, as no camera has two files of one encoding that fit within its limits"
    if dataset.check.video == "full" and not any(layout.cameras for layout in order.layouts.values()):
        yield "`check: {video: full}` does nothing, as there is no camera"
    if dataset.resample and not order.totals.largest_shift:
        yield "`resample` does nothing, as each source's rate is a whole multiple of `fps`"
    if dataset.subtasks_as_tasks and not order.subtasks.changes_tasks:
        yield "`subtasks_as_tasks` does nothing, as no row has a subtask other than its task"
    if dataset.missing_cameras and not order.black.keys:
        yield "`missing_cameras` does nothing, as every record has every camera"
