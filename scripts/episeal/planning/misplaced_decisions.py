"""Stops a build whose decisions would land on other episodes, and gives the corrected rows and recipe lines."""

import hashlib
import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from episeal.model.findings import LINES_SHOWN, UserError, first_lines, some
from episeal.model.manifest import episode_id
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.planning.moved_episodes import SHEET, Misplaced, Place, Placement, is_unknown
from episeal.planning.moved_files import bind_files, moved_files
from episeal.recipe.sheet_editing import with_rows_moved
from episeal.recipe.sheet_file import parse_sheet
from episeal.storage import files
from episeal.storage.decisions import FileBinding, load_bindings, save_bindings
from episeal.storage.plan import Plan
from episeal.storage.upgrade import upgraded_sheet


def refuse_misplaced_decisions(plan: Plan, records: Sequence[Record], identities: dict[str, str]) -> None:
    results, remembered = plan.results, load_bindings(plan.results)
    placement, named_files = Placement(plan, records, remembered), bind_files(plan, remembered.files)
    misplaced, moved = list(placement.misplaced()), list(moved_files(plan, identities, remembered.files, named_files))
    if not (misplaced or moved):
        save_bindings(results, placement.settled().model_copy(update={"files": named_files}))
        results.corrected_sheet.unlink(missing_ok=True)
        return
    moved_records = [binding.record for binding, _ in moved]
    sheet = {"sheet": str(plan.dataset.sheet_path), "sheet_sha256": hashlib.sha256(plan.sheet).hexdigest()}
    save_bindings(results, placement.disputed(misplaced).model_copy(update={"moved_files": moved_records} | sheet))
    heading = f"{results.name}: no release was made, as these decisions would land on other episodes:"
    problems = [*(_problem(plan, case) for case in misplaced), *itertools.starmap(_problem_with_file, moved)]
    disputed = sorted({*moved_records, *(case.choice.record for case in misplaced)})
    confirm = shlex.join(["episeal", "confirm", results.name, *(["*"] if disputed[LINES_SHOWN:] else disputed)])
    remedies = [
        *_correct_sheet(plan, placement, misplaced),
        *_recipe_lines(placement, misplaced),
        f"Remove any decision that no longer holds. If they are all right for the sources as they are now: {confirm}",
    ]
    raise UserError("\n".join([heading, *first_lines(problems), *remedies]))


def _problem_with_file(binding: FileBinding, now: str | None) -> str:
    if now is None:
        return f"`{binding.key}`: another file now has the name {binding.record}"
    return f"`{binding.key}`: what was {binding.record} is now {now}. Correct the name."


def _problem(plan: Plan, case: Misplaced) -> str:
    choice, name = case.choice, episode_id(*case.choice.place)
    where = f"{plan.dataset.review}, row {choice.decision.row}" if choice.decision else f"`{choice.key}`"
    if is_unknown(case.meant.fingerprint):
        return f"{where}: the source of {name} has changed, and no fingerprint says which episode was there"
    if case.now_at == [choice.place]:
        cause = "is now sampled into other frames"
    elif len(case.now_at) > 1:
        cause = f"is now one of {some([episode_id(*place) for place in case.now_at])}, which have equal values"
    elif case.now_at:
        return f"{where}: what was {name} is now {episode_id(*case.now_at[0])}"
    elif not case.is_replaced:
        return f"{where}: what was {name} is no longer in any source"
    else:
        cause = "now has other content, and no episode has the old"
    return f"{where}: {name} {cause}"


def _corrections(placement: Placement, misplaced: list[Misplaced]) -> dict[tuple[str, Place], Place | None]:
    """Return each choice's new place, or None if its episode was deleted. The rest are for the user to judge."""
    corrections: dict[tuple[str, Place], Place | None] = {}
    for case in [*misplaced, *placement.displaced_with(misplaced)]:
        if len(case.now_at) == 1 and case.now_at != [case.choice.place]:
            corrections[case.choice.key, case.choice.place] = case.now_at[0]
        elif not (case.now_at or case.is_replaced or is_unknown(case.meant.fingerprint)):
            corrections[case.choice.key, case.choice.place] = None
    return corrections


def _correct_sheet(plan: Plan, placement: Placement, misplaced: list[Misplaced]) -> Iterator[str]:
    path = plan.results.corrected_sheet
    moves = {
        episode_id(*old): new and (episode_id(*new), placement.fingerprint_at(new))
        for (key, old), new in _corrections(placement, misplaced).items()
        if key == SHEET
    }
    path.unlink(missing_ok=True)
    if moves:
        sheet = upgraded_sheet(parse_sheet(plan.sheet, plan.dataset.sheet_path), bool(plan.dataset.resample))
        with files.replacing(path) as partial:
            partial.write_bytes(with_rows_moved(sheet, moves))
        yield f"{path} has those rows moved with their episodes, and none for deleted episodes."
        yield f"To make it your sheet: {shlex.join(['episeal', 'follow', plan.results.name])}"


def _recipe_lines(placement: Placement, misplaced: list[Misplaced]) -> Iterator[str]:
    corrections = {old: new for old, new in _corrections(placement, misplaced).items() if old[0] != SHEET}
    entries: dict[tuple[str, str], dict[int, str]] = {(key, place[0]): {} for key, place in corrections}
    entries |= {(key, new[0]): {} for (key, _), new in corrections.items() if new}
    for choice in placement.choices:
        if (new := corrections.get((choice.key, choice.place), choice.place)) and (choice.key, new[0]) in entries:
            entries[choice.key, new[0]][new[1]] = choice.task
    lines = defaultdict(list)
    for (key, record), tasks in entries.items():
        lines[record].append(recipe_line(key, dict(sorted(tasks.items())) if key == "relabel" else sorted(tasks)))
    if lines:
        yield "In the source, or under its `per_record`, these records need:"
        yield from first_lines([f"{record}: {' and '.join(own)}" for record, own in lines.items()])
