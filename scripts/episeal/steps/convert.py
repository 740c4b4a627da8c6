"""Reads a batch of sources into drafts of their records."""

import datetime
from collections.abc import Iterable, Sequence
from pathlib import Path

from episeal.kinds import record_steps
from episeal.model.findings import Findings
from episeal.model.record import FileState, Record, digest_of
from episeal.model.scope import root_of
from episeal.planning import keys
from episeal.planning.staleness import list_source, source_change, staleness
from episeal.release.licences import with_licences
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record, save_record
from episeal.storage.run_state import Task
from episeal.work.job import Job, Tools, for_each_record, worked_on
from episeal.work.outcome import Outcome
from episeal.work.source_files import SourceFiles, changed_while_read


def convert(task: Task) -> None:
    """Save a draft of each record, so that a stopped job loses at most one record or one part."""
    plan = task.plan

    def draft_of(entry: Entry, tools: Tools) -> None:
        if not is_converted(plan, entry):
            save_record(plan.draft(entry), convert_record(plan, entry, tools))

    for_each_record(task, keys.RecordKeys, draft_of, "converted")


def is_converted(plan: Plan, entry: Entry) -> bool:
    """Whether an earlier attempt of this run, or a run that stopped before checking its draft, converted it."""
    has_draft = plan.draft(entry).exists()
    made = load_record(plan.draft(entry) if has_draft else plan.results.record(entry.id))
    if made is None or not (made.run == plan.run or (has_draft and not plan.afresh)):
        return False
    return staleness(plan, entry, made, None, files.is_untouched) is None


def convert_record(plan: Plan, entry: Entry, tools: Tools) -> Record:
    record = Record(
        id=entry.id,
        source=entry.path,
        scope=entry.scope,
        key=entry.key,
        settings=keys.record_settings(plan.dataset, plan.source_of(entry)),
        libraries=plan.record_libraries(entry),
        run=plan.run,
        built_at=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    )
    first_key = len(tools.cache.added)
    record = worked_on(plan, entry, _with_source_files(plan, entry, record, tools), tools, _convert)
    unhashed: Sequence[str] = list(record.source_files)
    if share := plan.batches[0].share:
        # The parts have hashed the videos that they use, and the shares divide the other files among them.
        unused = set(record.not_carried)
        unhashed = share.of([name for name in unhashed if name in unused or not name.endswith(".mp4")])
    record = _hashed(record, unhashed, tools.threads)
    if change := source_change(entry, record, files.is_untouched):
        tools.cache.withdraw(tools.cache.added[first_key:])
        raise changed_while_read(Path(entry.path), change)
    return record


def _convert(job: Job, findings: Findings) -> Outcome:
    if not job.source_files.states:
        files.list_files(job.path)  # it raises the cause, if the source cannot be listed
    outcome = record_steps(job.dataset.kind).convert(job, findings)
    return outcome if outcome.payload is None else with_licences(job, outcome)


def _with_source_files(plan: Plan, entry: Entry, record: Record, tools: Tools) -> Record:
    """Note each file's size and time, and give the source its id. Jobs that share a source do not hash it first."""
    earlier = load_record(plan.results.record(entry.id))
    before = earlier.source_files if earlier and not plan.afresh else {}
    listing = list_source(entry)
    stamps = {name: files.stamp_of(path, source=True) for name, path in listing.files.items()}
    hashes = {
        name: before[name].sha256
        for name, path in listing.files.items()
        if name in before and tools.cache.ledger.holds(path, before[name], source=True)
    }
    states = {
        name: FileState(sha256=hashes.get(name, ""), bytes=size, changed_ns=time)
        for name, (size, time) in stamps.items()
    }
    record = record.model_copy(update={"source_files": states, "ignored": listing.litter})
    batch = plan.batches[0]
    if batch.share or batch.joins:
        content: object = [earlier and earlier.source_id, stamps]
    else:
        # A new video is hashed later, while it is copied. In the source's id, its size and time stand for it.
        new_videos = {name for name in states if name.endswith(".mp4") and name not in before}
        record = _hashed(record, [name for name in states if name not in new_videos], tools.threads)
        content = {name: sha256 or stamps[name] for name, sha256 in _hashes(record).items()}
    if plan.afresh:  # whatever made the user force it may also have spoilt the parts that other settings gave
        record.source_id = digest_of([entry.id, plan.run])
    elif earlier and earlier.source_id and _hashes(earlier) == _hashes(record):
        record.source_id = earlier.source_id
    else:
        record.source_id = digest_of([entry.id, entry.path, content])
    for draft in map(load_record, plan.shares_of(entry).glob("[!.]*.json") if batch.joins else ()):
        if draft and draft.source_id == record.source_id:
            hashed = {name: state for name, state in draft.source_files.items() if state.sha256}
            record.source_files |= hashed
    return record


def _hashes(record: Record) -> dict[str, str]:
    return {name: state.sha256 for name, state in record.source_files.items()}


def _hashed(record: Record, names: Iterable[str], threads: int) -> Record:
    source = SourceFiles(root_of(record.source, record.scope), dict(record.source_files), record.source_id)
    unknown = [name for name in names if not source.states[name].sha256]
    list(with_progress(in_order(source.sha256, unknown, threads), len(unknown), f"{record.id}: files hashed"))
    return record.model_copy(update={"source_files": source.states})
