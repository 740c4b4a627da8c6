"""Reads a batch's drafts back, and commits them as records."""

import logging

from episeal.kinds import record_steps
from episeal.model.findings import Findings, UserError, counted
from episeal.model.record import Record
from episeal.planning import keys
from episeal.planning.last_copies import (
    has_more_episodes,
    keep_earlier_version,
    keep_unreadable,
    missing_episodes,
    why_irreplaceable,
)
from episeal.planning.staleness import stored_damage
from episeal.runtime.progress import log
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record, save_record
from episeal.storage.run_state import Task, command
from episeal.work.job import Job, Tools, for_each_record, worked_on
from episeal.work.outcome import Outcome


def check_video(task: Task) -> None:
    plan = task.plan

    def check(entry: Entry, tools: Tools) -> None:
        # A draft is gone if an earlier attempt at this job has committed it.
        draft = load_record(plan.draft(entry)) if plan.batches[0].converts else _intact_record(plan, entry)
        if draft and plan.batches[0].share:
            _verified(plan, entry, draft, tools)  # its parts go into the cache, where `join_parts` finds them
        elif draft:
            announce(plan, commit(plan, entry, draft, tools))

    for_each_record(task, keys.RecordKeys, check, "checked")


def announce(plan: Plan, record: Record) -> None:
    """Log how a record ended. Only a faulty or a large one is worth a line on the terminal."""
    kept = counted(sum(episode.kept for episode in record.episodes), "episode")
    is_large = len(record.parts) > 1
    parts = f" in {len(record.parts):,} parts" if is_large else ""
    level = logging.INFO if record.faults or is_large else logging.DEBUG
    verdict = f"has faults, and gives only {kept}" if record.faults else f"gives {kept}"
    ending = "cannot be used" if record.status == "rejected" else verdict + parts
    log.log(level, "%s: %s %s", plan.dataset.name, record.id, ending)


def _intact_record(plan: Plan, entry: Entry) -> Record | None:
    """Load a record to check it again. Raise if our copy is damaged, so that the source is not blamed."""
    record = load_record(plan.results.record(entry.id))
    if record and (
        damage := stored_damage(plan.results, record, lambda path, expected, **_: files.has_hash(path, expected.sha256))
    ):
        target = command(str(plan.results.record(entry.id)), "--force")
        raise UserError(f"{plan.dataset.name}: {entry.id} is damaged: {damage}.\nTo convert it again, run: {target}")
    return record


def _verified(plan: Plan, entry: Entry, draft: Record, tools: Tools) -> Record:
    def verify(job: Job, findings: Findings) -> Outcome:
        return record_steps(plan.dataset.kind).verify(job, Outcome.of(draft), findings)

    return draft if draft.payload is None else worked_on(plan, entry, draft, tools, verify)


def commit(plan: Plan, entry: Entry, draft: Record, tools: Tools) -> Record:
    """Verify a draft, and make it the record once its files are on the disk.

    An earlier record with episodes that the draft lacks is set aside. If that is not allowed, the draft stays a draft,
    and the gate stops the build.
    """
    results = plan.results
    draft = _verified(plan, entry, draft, tools)
    draft.run = plan.run
    stored = [results.stored(file.sha256) for file in draft.files.values()]
    files.flush([*stored, *{folder for path in stored for folder in (path.parent, results.store)}])
    earlier = load_record(results.record(entry.id))
    if earlier is None and results.record(entry.id).is_file():
        keep_unreadable(results.record(entry.id), draft)
    is_missing_some = bool(earlier and missing_episodes(results, earlier, draft))
    if earlier and is_missing_some and why_irreplaceable(results, entry, earlier, draft):
        save_record(results.draft(entry.id), draft)
        return draft
    if earlier and (is_missing_some or has_more_episodes(earlier, draft)):
        keep_earlier_version(plan, earlier)
    save_record(results.record(entry.id), draft, durable=True)
    for path in (plan.draft(entry), results.draft(entry.id)):
        path.unlink(missing_ok=True)
    return draft
