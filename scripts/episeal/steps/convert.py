"""Reads a batch of sources into drafts of their records."""

import datetime
from functools import partial

from episeal.kinds import record_steps
from episeal.kinds.job import for_each_record, working_on
from episeal.model.findings import UserError
from episeal.model.record import Record
from episeal.planning import keys
from episeal.planning.staleness import source_change, staleness
from episeal.release.licences import keep_licences
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record, save_record
from episeal.storage.run_state import Task
from episeal.video.gpu import Gpu


def convert(task: Task) -> None:
    """Leaves a draft of each record, so that a job that is stopped loses one record at most."""
    plan = task.plan

    def draft_of(entry: Entry, gpu: Gpu) -> None:
        if not _is_converted(plan, entry):
            save_record(plan.results.draft(entry.id), convert_record(plan, entry, task.threads, gpu))

    for_each_record(task, draft_of, "converted")


def _is_converted(plan: Plan, entry: Entry) -> bool:
    """By an earlier attempt of this run, or by a run that was stopped before it checked the draft."""
    has_draft = plan.results.draft(entry.id).exists()
    made = load_record(plan.results.draft(entry.id) if has_draft else plan.results.record(entry.id))
    if made is None or not (made.run == plan.run or (has_draft and not plan.afresh)):
        return False
    return staleness(plan, entry, made, None, files.is_untouched) is None


def convert_record(plan: Plan, entry: Entry, threads: int, gpu: Gpu) -> Record:
    record = Record(
        id=entry.id,
        source=entry.path,
        key=entry.key,
        settings=keys.record_settings(plan.dataset, plan.source_of(entry)),
        libraries=plan.libraries,
        run=plan.run,
        built_at=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    )
    with working_on(plan, entry, record, threads, gpu, partial(keys.clip_key, plan.libraries)) as job:
        job.earlier = None if plan.afresh else load_record(plan.results.record(entry.id))
        present, record.ignored, _ = files.list_files(job.path)
        hashed = in_order(lambda path: files.state_of(path, source=True), present.values(), threads)
        record.source_files = dict(
            zip(present, with_progress(hashed, len(present), f"{entry.id}: files hashed"), strict=True)
        )
        record_steps(plan.dataset.kind).convert(job)
        if record.payload is not None:
            keep_licences(job)
    if change := source_change(entry, record, files.is_untouched):
        raise UserError(
            f"{entry.path} changed while it was read: {change}.\nWait until nothing writes to it, and run again."
        )
    return record
