"""Stops a build that would overwrite the last copy of an episode, and says how to go on."""

import shlex
from collections.abc import Sequence

from episeal.model.findings import LINES_SHOWN, UserError, counted, first_lines
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.planning.last_copies import digest_of_source, missing_episodes, why_irreplaceable
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record
from episeal.storage.state import load_state


def discard_command(dataset: str, record_ids: list[str]) -> str:
    more = " ..." if record_ids[LINES_SHOWN:] else ""
    return shlex.join(["episeal", "discard", dataset, *record_ids[:LINES_SHOWN]]) + more


def refuse_overwriting(plan: Plan, converted: list[Entry]) -> None:
    """Raise if the draft of one of these entries was not allowed to replace its record."""
    results, refused = plan.results, dict[str, str]()
    for entry in converted:
        draft = load_record(results.draft(entry.id))
        earlier = load_record(results.record(entry.id)) if draft else None
        missing = missing_episodes(results, earlier, draft) if draft and earlier else []
        if draft and earlier and missing and (cause := why_irreplaceable(results, entry, earlier, draft)):
            refused[entry.id] = f"{entry.id}, with {counted(len(missing), 'episode')}: {entry.path} {cause}"
            refused[entry.id] += f" ({draft.faults[0].message})" if draft.faults else ""
    if not refused:
        return
    _withdraw_new_records(plan, {entry.source for entry in converted if entry.id in refused})
    heading = f"{results.name}: these records are the last copy of their episodes, so they were not converted again:"
    remedies = [
        "If a source is half moved, restore it. Or move the rest, folders included, and mark it `archived: true`.",
        "If new recordings took the old names, keep both: move the new ones to another folder, and add that folder "
        "as a second source with a `name`.",
        "If a source has only gained episodes, build it once with the recipe and sheet of its last build.",
        f"To give up the old episodes instead: {discard_command(results.name, list(refused))}",
    ]
    raise UserError("\n".join([heading, *first_lines(list(refused.values())), *remedies]))


def _withdraw_new_records(plan: Plan, sources: set[int]) -> None:
    """Make drafts again of those archived sources' records that are newer than the last release.

    The user will move their files with the other new ones. As records, they would then be released a second time.
    """
    results, state = plan.results, load_state(plan.results)
    for entry in (entry for entry in plan.entries if not entry.is_absent):
        is_new = state is not None and entry.id not in state.records and not results.draft(entry.id).exists()
        if is_new and entry.is_archived and entry.source in sources and results.record(entry.id).exists():
            files.move(results.record(entry.id), results.draft(entry.id), {})


def refuse_renamed_sources(plan: Plan, records: Sequence[Record]) -> None:
    """Raise if a new record has the files of an archived one. Both would be released, and one without its decisions."""
    state = load_state(plan.results) if any(entry.is_absent for entry in plan.entries) else None
    if state is None:
        return
    pairs = [(entry, record) for entry, record in zip(plan.entries, records, strict=True) if record.source_files]
    archived = {digest_of_source(record): record.id for entry, record in pairs if entry.is_absent}
    new = (record for entry, record in pairs if not entry.is_absent and entry.id not in state.records)
    if renamed := {archived[digest]: record.id for record in new if (digest := digest_of_source(record)) in archived}:
        heading = (
            f"{plan.dataset.name}: these archived sources are back under another name, and would be released twice:"
        )
        lines = first_lines([f"{old} is now {new}" for old, new in renamed.items()])
        line = recipe_line("exclude", list(renamed)[:LINES_SHOWN])
        raise UserError("\n".join([heading, *lines, f"Give them their old names again, or add {line} to the dataset."]))
