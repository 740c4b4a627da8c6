"""Stops a build whose decisions would land on other episodes, and gives the corrected rows and recipe lines."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from episeal.model.findings import UserError, first_lines, some
from episeal.model.manifest import episode_id
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.planning.moved_episodes import SHEET, Misplaced, Place, Placement, is_unknown
from episeal.recipe.sheet_editing import with_rows_moved
from episeal.recipe.sheet_file import FINGERPRINT
from episeal.storage import files
from episeal.storage.decisions import load_bindings, save_bindings
from episeal.storage.plan import Plan


def refuse_misplaced_decisions(plan: Plan, records: Sequence[Record]) -> None:
    results = plan.results
    placement = Placement(plan, records, load_bindings(results))
    if not (misplaced := list(placement.misplaced())):
        save_bindings(results, placement.settled())
        results.corrected_sheet.unlink(missing_ok=True)
        return
    save_bindings(results, placement.disputed(misplaced))
    heading = f"{results.name}: no release was made, as these decisions would land on other episodes:"
    problems = first_lines([_problem(plan, one) for one in misplaced])
    remedies = [*_correct_sheet(plan, placement, misplaced), *_recipe_lines(placement, misplaced)]
    if unstated := sorted({one.choice.record for one in misplaced if not one.has_wrong_cell}):
        confirm = shlex.join(["episeal", "confirm", results.name, *(unstated if len(unstated) <= 10 else "*")])
        remedies.append(f"If the numbers are right for the sources as they are now: {confirm}")
    raise UserError("\n".join([heading, *problems, *remedies]))


def _problem(plan: Plan, one: Misplaced) -> str:
    choice, name = one.choice, episode_id(*one.choice.place)
    where = f"{plan.dataset.review}, row {choice.decision.row}" if choice.decision else f"`{choice.key}`"
    if is_unknown(one.meant.fingerprint):
        return f"{where}: the source of {name} has changed, and no fingerprint says which episode was there"
    if one.now_at == [choice.place]:
        cause = "is now sampled into other frames"
    elif len(one.now_at) > 1:
        cause = f"is now one of {some([episode_id(*place) for place in one.now_at])}, which have equal values"
    elif one.now_at:
        return f"{where}: what was {name} is now {episode_id(*one.now_at[0])}"
    elif not one.is_replaced:
        return f"{where}: what was {name} is no longer in any source"
    else:
        cause = "now has other content"
    cell = f"set its `{FINGERPRINT}` to {one.found.fingerprint}"
    return f"{where}: {name} {cause}." + (f" If the row still holds, {cell}." if choice.decision else "")


def _corrections(placement: Placement, misplaced: list[Misplaced]) -> dict[tuple[str, Place], Place | None]:
    """Return each choice's new place, or None if its episode was deleted. The rest are for the user to judge."""
    corrections: dict[tuple[str, Place], Place | None] = {}
    for one in [*misplaced, *placement.displaced_with(misplaced)]:
        if len(one.now_at) == 1 and one.now_at != [one.choice.place]:
            corrections[one.choice.key, one.choice.place] = one.now_at[0]
        elif not (one.now_at or one.is_replaced or is_unknown(one.meant.fingerprint)):
            corrections[one.choice.key, one.choice.place] = None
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
        with files.replacing(path) as partial:
            partial.write_bytes(with_rows_moved(plan.sheet, plan.dataset.sheet_path, moves))
        yield "A copy of the sheet has those rows moved with their episodes, and none for deleted episodes. To use it:"
        yield f"  {shlex.join(['cp', str(path), str(plan.dataset.sheet_path)])}"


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
