"""Reads a batch of sources into drafts of their records."""

import datetime

from episeal.kinds import record_steps
from episeal.model.findings import UserError
from episeal.model.record import FileState, Record, digest_of
from episeal.planning import keys
from episeal.planning.staleness import source_change, staleness
from episeal.release.licences import keep_licences
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record, save_record
from episeal.storage.run_state import Task
from episeal.work.job import Job, Tools, for_each_record, working_on


def convert(task: Task) -> None:
    """Save a draft of each record, so that a stopped job loses at most one record or one part."""
    plan = task.plan

    def draft_of(entry: Entry, tools: Tools) -> None:
        if not is_converted(plan, entry) and (draft := convert_record(plan, entry, tools)):
            save_record(plan.draft(entry), draft)

    for_each_record(task, keys.RecordKeys(plan), draft_of, "converted")


def is_converted(plan: Plan, entry: Entry) -> bool:
    """Whether an earlier attempt of this run, or a run that stopped before checking its draft, converted it."""
    has_draft = plan.draft(entry).exists()
    made = load_record(plan.draft(entry) if has_draft else plan.results.record(entry.id))
    if made is None or not (made.run == plan.run or (has_draft and not plan.afresh)):
        return False
    return staleness(plan, entry, made, None, files.is_untouched) is None


def convert_record(plan: Plan, entry: Entry, tools: Tools) -> Record | None:
    """Convert one record. Return None if this share has nothing to do: the first takes a record without parts."""
    record = Record(
        id=entry.id,
        source=entry.path,
        key=entry.key,
        settings=keys.record_settings(plan.dataset, plan.source_of(entry)),
        libraries=plan.libraries,
        run=plan.run,
        built_at=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    )
    with working_on(plan, entry, record, tools) as job:
        _list_source(plan, entry, job)
        if not (job.share or plan.batches[0].joins):
            _hash(job, list(record.source_files))
        record_steps(plan.dataset.kind).convert(job)
        if record.payload is not None:
            keep_licences(job)
    if job.share and job.share.number and not record.parts:
        return None
    # The parts have hashed the videos that they use, and the shares divide the other files among them.
    others = [name for name in record.source_files if not (name.endswith(".mp4") and name in job.used)]
    _hash(job, list(job.share.of(others) if job.share and record.parts else record.source_files))

    if change := source_change(entry, record, files.is_untouched):
        for part in record.parts:
            plan.results.cached(part.key).unlink(missing_ok=True)
        raise UserError(
            f"{entry.path} changed while it was read: {change}.\nWait until nothing writes to it, and run again."
        )
    return record


def _list_source(plan: Plan, entry: Entry, job: Job) -> None:
    """Note each file's size and time, and its hash where that is known already."""
    record, earlier = job.record, load_record(plan.results.record(entry.id))
    job.earlier = None if plan.afresh else earlier
    present, record.ignored, _ = files.list_files(job.path)
    stamps = {name: files.stamp_of(path, source=True) for name, path in present.items()}
    before, holds = earlier.source_files if earlier else {}, job.cache.ledger.holds
    unchanged = {
        name: before[name].sha256
        for name in present
        if name in before and holds(present[name], before[name], source=True)
    }

    # It needs no new hash, so that all jobs on the source agree on it before any has read the whole.
    record.source_id = earlier.source_id if earlier else ""
    if not record.source_id or not unchanged.keys() == present.keys() == before.keys():
        record.source_id = digest_of([record.source_id, entry.id, stamps])

    known = {} if plan.afresh else unchanged
    for draft in filter(
        None, map(load_record, plan.shares_of(entry).glob("[!.]*.json") if plan.batches[0].joins else ())
    ):
        if draft.source_id == record.source_id:
            known |= {name: state.sha256 for name, state in draft.source_files.items() if state.sha256}
    record.source_files = {
        name: FileState(sha256=known.get(name, ""), bytes=size, changed_ns=time)
        for name, (size, time) in stamps.items()
    }


def _hash(job: Job, names: list[str]) -> None:
    names = [name for name in names if not job.record.source_files[name].sha256]
    list(with_progress(in_order(job.source_hash, names, job.threads), len(names), f"{job.title}: files hashed"))
