"""Converting and checking records. Bad input is data: it gives a rejected record, and the job succeeds."""

import datetime
import errno
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from episeal.kinds import load_kind
from episeal.kinds.contract import Job
from episeal.model.findings import Finding, Findings, UserError, having
from episeal.model.record import EpisodeOutcome, Record
from episeal.planning.staleness import source_change
from episeal.release.licences import keep_licences
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import log, with_progress
from episeal.storage import files
from episeal.storage.plan import Entry, Plan, load_record
from episeal.storage.run_state import say
from episeal.storage.store import RecordFiles
from episeal.video.gpu import Gpu


def for_each_record(plan: Plan, work: Callable[[Entry, Gpu], None], done: str) -> None:
    """One record's trouble fails the job only after its neighbours have had their turn."""
    gpu, first_trouble = Gpu(plan.dataset.hardware), None
    for entry in with_progress(plan.entries, len(plan.entries), f"{plan.dataset.name}: records {done}"):
        try:
            work(entry, gpu)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.debug("%s failed", entry.id, exc_info=error)
            first_trouble = first_trouble or error
    for notice in gpu.notices:
        say(plan, f"{plan.dataset.name}: {notice}")
    if first_trouble:
        raise first_trouble


@contextmanager
def _job(plan: Plan, entry: Entry, record: Record, threads: int, gpu: Gpu) -> Iterator[Job]:
    """Whatever the job finds and writes ends up in the record."""
    started, scratch = time.monotonic(), plan.folder / f"scratch-{uuid.uuid4().hex}"
    scratch.mkdir(parents=True)
    job = Job(
        record=record,
        path=Path(entry.path),
        source=plan.source_of(entry),
        dataset=plan.dataset,
        findings=Findings(repairing=True, earlier=record.findings),
        files=RecordFiles(plan.results, scratch, record.files),
        scratch=scratch,
        threads=threads,
        gpu=gpu,
    )
    try:
        with job.findings.catching():
            yield job
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    record.findings = [
        finding.model_copy(update={"record": record.id, "message": _portable(finding.message, job)})
        for finding in job.findings
    ]
    record.files = dict(sorted(job.files.states.items())) if record.payload is not None else {}
    if record.payload is None:
        record.status = "rejected" if record.faults else "filtered"
    else:
        record.status = "partial" if record.faults else "converted"
    record.seconds = round(record.seconds + time.monotonic() - started, 3)


def _portable(message: str, job: Job) -> str:
    """A library's error may name a folder or an address, and a release must not depend on either."""
    for folder in (job.scratch.absolute(), job.scratch, job.path.absolute().parent):
        message = message.replace(f"{folder}/", "") if len(folder.parts) > 1 else message
    return re.sub(r" at 0x[0-9a-f]+", "", message)


def convert_record(
    plan: Plan,
    entry: Entry,
    threads: int,
    gpu: Gpu,
    known_faults: Iterable[Finding] = (),
    earlier: Record | None = None,
) -> Record:
    record = Record(
        id=entry.id,
        source=entry.path,
        key=entry.key,
        settings=plan.dataset.settings_of(plan.source_of(entry)),
        libraries=plan.libraries,
        run=plan.run,
        built_at=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        findings=list(known_faults),
    )
    with _job(plan, entry, record, threads, gpu) as job:
        job.earlier = earlier or (None if plan.afresh else load_record(plan.results.record(entry.id)))
        present, record.ignored = files.list_files(job.path)
        hashed = in_order(lambda path: files.state_of(path, source=True), present.values(), threads)
        record.source_files = dict(
            zip(present, with_progress(hashed, len(present), f"{entry.id}: files hashed"), strict=True)
        )
        load_kind(plan.dataset.kind).convert(job)
        if record.payload is not None:
            keep_licences(job)
    if change := source_change(entry, record, files.is_untouched):
        raise UserError(
            f"{entry.path} changed while it was read: {change}.\nWait until nothing writes to it, and run again."
        )
    faulty = job.findings.faulty_episodes
    record.episodes = [
        EpisodeOutcome(
            number=number,
            frames=frames,
            kept=record.payload is not None and number not in faulty and number not in job.filtered,
            filtered=job.filtered.get(number),
        )
        for number, frames in job.lengths.items()
    ]
    record.not_carried = [name for name in record.source_files if record.payload is None or name not in job.used]
    return record


def commit(plan: Plan, entry: Entry, draft: Record, threads: int, gpu: Gpu) -> Record:
    """Verifies a draft, and makes it the record. Episodes that fail here are converted out of it."""
    while draft.payload is not None:
        known = set(draft.faults)
        with _job(plan, entry, draft, threads, gpu) as job:
            load_kind(plan.dataset.kind).verify(job)
        new = [fault for fault in having("fault", draft.findings) if fault not in known]
        if not new:
            break
        if any(fault.episode is None for fault in new):
            draft.payload, draft.files, draft.status = None, {}, "rejected"
            draft.episodes = [episode.model_copy(update={"kept": False}) for episode in draft.episodes]
        else:
            draft = convert_record(
                plan, entry, threads, gpu, [fault for fault in draft.faults if fault.episode is not None], draft
            )
    draft.findings, draft.run = list(dict.fromkeys(draft.findings)), plan.run
    files.write_json(plan.results.record(entry.id), draft)
    plan.results.draft(entry.id).unlink(missing_ok=True)
    return draft
