"""The work on one record. Bad input is data: it gives a rejected record, and the job succeeds."""

import errno
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError, Findings
from episeal.model.record import EpisodeOutcome, Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.runtime.progress import log, with_progress
from episeal.storage.plan import Entry, Plan
from episeal.storage.run_state import Task
from episeal.storage.store import RecordFiles
from episeal.video.gpu import Gpu


@dataclass
class Job:
    """A kind fills in `record.origin` and `record.payload`, the `lengths` of the source's episodes, why any are
    `filtered`, and which of its files it has `used`. `earlier` is the last conversion, whose clips may serve again."""

    record: Record
    path: Path
    source: Source
    dataset: Dataset
    findings: Findings
    files: RecordFiles
    scratch: Path
    threads: int
    gpu: Gpu
    clip_key: Callable[[Any], str]
    earlier: Record | None = None
    lengths: dict[int, int | None] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)


def for_each_record(task: Task, work: Callable[[Entry, Gpu], None], done: str) -> None:
    """One record's trouble fails the job only after its neighbours have had their turn."""
    plan, gpu, first_trouble = task.plan, Gpu(task.plan.dataset.hardware), None
    for entry in with_progress(plan.entries, len(plan.entries), f"{plan.dataset.name}: records {done}"):
        try:
            work(entry, gpu)
        except Exception as error:
            error.add_note(entry.id)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.debug("%s failed", entry.id, exc_info=error)
            first_trouble = first_trouble or error
    task.say(*(f"{plan.dataset.name}: {notice}" for notice in gpu.notices))
    if first_trouble:
        raise first_trouble


@contextmanager
def working_on(
    plan: Plan, entry: Entry, record: Record, threads: int, gpu: Gpu, clip_key: Callable[[Any], str]
) -> Iterator[Job]:
    """Whatever the job finds and writes ends up in the record. A fault that escapes it rejects the record."""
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
        clip_key=clip_key,
        lengths={episode.number: episode.frames for episode in record.episodes},
        filtered={episode.number: episode.filtered for episode in record.episodes if episode.filtered},
        used=record.source_files.keys() - record.not_carried,
    )
    try:
        yield job
    except BadInputError as bad:
        job.findings.add(bad.code, bad.message, file=bad.file, remedy=bad.remedy)
        record.payload = None
        record.is_recipe_mistake = bad.code is Code.SOURCE_SETTING and not isinstance(bad, AbsentPartError)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    _fill_in(record, job)
    record.seconds = round(record.seconds + time.monotonic() - started, 3)


def _fill_in(record: Record, job: Job) -> None:
    ships, faulty = record.payload is not None, job.findings.faulty_episodes
    findings = (
        one.model_copy(update={"record": record.id, "message": _portable(one.message, job)}) for one in job.findings
    )
    record.findings = list(dict.fromkeys(findings))
    record.files = dict(sorted(job.files.states.items())) if ships else {}
    record.not_carried = [name for name in record.source_files if not ships or name not in job.used]
    record.episodes = [
        EpisodeOutcome(
            number=number,
            frames=frames,
            kept=ships and number not in faulty and number not in job.filtered,
            filtered=job.filtered.get(number),
        )
        for number, frames in job.lengths.items()
    ]
    if ships:
        record.status = "partial" if record.faults else "converted"
    else:
        record.status = "rejected" if record.faults else "filtered"


def _portable(message: str, job: Job) -> str:
    """A library's error may name a folder or an address, and a release must not depend on either."""
    for folder in (job.scratch.absolute(), job.scratch, job.path.absolute().parent):
        message = message.replace(f"{folder}/", "") if len(folder.parts) > 1 else message
    return re.sub(r" at 0x[0-9a-f]+", "", message)
