"""The work on one record. Bad input gives a rejected record, and the job still succeeds."""

import errno
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from episeal.model.findings import BadInputError, Finding, Findings
from episeal.model.record import FileState, Record
from episeal.model.scope import Scope, opened_by_reader, root_of
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.runtime.progress import log, with_progress
from episeal.storage.cache import Cache
from episeal.storage.plan import Entry, Plan, Share
from episeal.storage.results import Results
from episeal.storage.run_state import Task
from episeal.storage.store import StoredFiles
from episeal.video.gpu import Gpu
from episeal.work.outcome import Outcome, record_with
from episeal.work.source_files import SourceFiles


class Keys(Protocol):
    """The cache keys of a record's work, which `planning/keys.py` makes."""

    def clip(self, pictures: Any) -> str: ...

    def video_check(self, content: Any) -> str: ...

    def trace(self, content: Any) -> str: ...

    def part(self, source: Source, source_id: str, episodes: list[int]) -> str: ...


class Tools(NamedTuple):
    """The resources of a job, and the cache keys of one of its records."""

    threads: int
    gpu: Gpu
    cache: Cache
    keys: Keys


@dataclass(frozen=True)
class Job:
    """What a kind is given to convert or check one record.

    With a `share`, the job works only on that share of a large record's parts. With `is_recheck`, it checks again
    what an earlier run has checked.
    """

    record_id: str
    path: Path
    scope: Scope | None
    source_files: SourceFiles
    source: Source
    dataset: Dataset
    scratch: Path
    threads: int
    gpu: Gpu
    cache: Cache
    keys: Keys
    share: Share | None
    is_recheck: bool

    @property
    def title(self) -> str:
        """The name in lines of progress, which tells the jobs of one large record apart."""
        return self.record_id + (f", job {self.share.number + 1} of {self.share.jobs}" if self.share else "")

    def stored_files(self, states: dict[str, FileState] | None = None) -> StoredFiles:
        return StoredFiles(Results(self.dataset.name), self.scratch, states or {})

    def new_findings(self, earlier: Iterable[Finding]) -> Findings:
        return Findings(repairing=True, earlier=earlier, accepted={*self.source.accept, *self.dataset.accept})

    def recorded(self, findings: Iterable[Finding]) -> list[Finding]:
        """Returns the findings in the form that a record stores."""
        return [
            finding.model_copy(update={"record": self.record_id, "message": _portable(finding.message, self)})
            for finding in findings
        ]


def for_each_record(
    task: Task, keys: Callable[[Plan, Entry], Keys], work: Callable[[Entry, Tools], None], done: str
) -> None:
    """Runs `work` on each record. An error in one record fails the job only after the others have run."""
    plan, first_trouble = task.plan, None
    gpu = Gpu(plan.dataset.hardware)
    cache = Cache(plan.results, plan.run, afresh=plan.afresh)
    for entry in with_progress(plan.entries, len(plan.entries), f"{plan.dataset.name}: records {done}"):
        try:
            work(entry, Tools(task.threads, gpu, cache, keys(plan, entry)))
        except Exception as error:
            error.add_note(entry.id)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.debug("%s failed", entry.id, exc_info=error)
            first_trouble = first_trouble or error
    task.say(*(f"{plan.dataset.name}: {notice}" for notice in gpu.notices))
    if first_trouble:
        raise first_trouble


def worked_on(
    plan: Plan, entry: Entry, record: Record, tools: Tools, work: Callable[[Job, Findings], Outcome]
) -> Record:
    """Returns the record as some work leaves it. An uncaught fault rejects the record."""
    started = time.monotonic()
    job = Job(
        record_id=record.id,
        path=opened_by_reader(entry.path, entry.scope),
        scope=entry.scope,
        source_files=SourceFiles(root_of(entry.path, entry.scope), dict(record.source_files), record.source_id),
        source=plan.source_of(entry),
        dataset=plan.dataset,
        scratch=plan.folder / f"scratch-{uuid.uuid4().hex}",
        share=plan.batches[0].share,
        is_recheck=not plan.batches[0].converts,
        **tools._asdict(),
    )
    job.scratch.mkdir(parents=True)
    findings = job.new_findings(record.findings)
    try:
        outcome = work(job, findings)
    except BadInputError as bad:
        outcome = Outcome.of(record).rejected(bad)
    finally:
        shutil.rmtree(job.scratch, ignore_errors=True)
    if rejection := outcome.rejection:
        findings.add(
            rejection.code, rejection.message, file=rejection.file, remedy=rejection.remedy, is_local=rejection.is_local
        )
    seconds = round(record.seconds + time.monotonic() - started, 3)
    record = record.model_copy(update={"source_files": job.source_files.states, "seconds": seconds})
    return record_with(record, outcome, Findings(earlier=job.recorded(findings)))


def _portable(message: str, job: Job) -> str:
    """Removes folders and memory addresses from a library's message, as a release must not depend on either."""
    for folder in (job.scratch.absolute(), job.scratch, job.path.absolute().parent):
        message = message.replace(f"{folder}/", "") if len(folder.parts) > 1 else message
    return re.sub(r" at 0x[0-9a-f]+", "", message)
