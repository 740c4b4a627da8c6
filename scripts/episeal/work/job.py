"""The work on one record. Bad input gives a rejected record, and the job still succeeds."""

import errno
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from episeal.model.codes import Code
from episeal.model.findings import AbsentPartError, BadInputError, Finding, Findings
from episeal.model.record import EpisodeOutcome, Record
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.runtime.progress import log, with_progress
from episeal.storage import files
from episeal.storage.cache import Cache
from episeal.storage.plan import Entry, Plan, Share
from episeal.storage.run_state import Task
from episeal.storage.store import StoredFiles
from episeal.video.gpu import Gpu


class Keys(Protocol):
    """The cache keys of a record's work, which `planning/keys.py` makes."""

    def clip(self, pictures: Any) -> str: ...

    def part(self, source: Source, source_id: str, episodes: list[int]) -> str: ...


class Tools(NamedTuple):
    """The resources that all records of one job share."""

    threads: int
    gpu: Gpu
    cache: Cache
    keys: Keys


@dataclass
class Job:
    """The context for converting or checking one record.

    A kind fills in `record.origin`, `record.payload`, the `lengths` and `fingerprints` of the source's episodes, why
    any are `filtered`, and which source files it has `used`. `earlier` is the previous conversion, whose clips may be
    reused. With a `share`, the job works only on that share of a large record's parts. `folder` holds a part's files.
    """

    record: Record
    path: Path
    source: Source
    dataset: Dataset
    findings: Findings
    files: StoredFiles
    scratch: Path
    threads: int
    gpu: Gpu
    cache: Cache
    keys: Keys
    share: Share | None = None
    is_recheck: bool = False
    folder: str = ""
    earlier: Record | None = None
    lengths: dict[int, int | None] = field(default_factory=dict)
    filtered: dict[int, str] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    @property
    def title(self) -> str:
        """The name in lines of progress, which tells the jobs of one large record apart."""
        return self.record.id + (f", job {self.share.number + 1} of {self.share.jobs}" if self.share else "")

    def source_hash(self, name: str) -> str:
        """Hashes a file of the source when it is first needed, so that several jobs can share that work."""
        if not self.record.source_files[name].sha256:
            self.note_source_hash(name, files.sha256_of(self.path / name if self.path.is_dir() else self.path))
        return self.record.source_files[name].sha256

    def note_source_hash(self, name: str, sha256: str) -> None:
        self.record.source_files[name] = self.record.source_files[name].model_copy(update={"sha256": sha256})

    def recorded(self, findings: Iterable[Finding]) -> list[Finding]:
        """Returns the findings in the form that a record stores."""
        named = (
            one.model_copy(update={"record": self.record.id, "message": _portable(one.message, self)})
            for one in findings
        )
        return list(dict.fromkeys(named))


def for_each_record(task: Task, keys: Keys, work: Callable[[Entry, Tools], None], done: str) -> None:
    """Runs `work` on each record. An error in one record fails the job only after the others have run."""
    plan, first_trouble = task.plan, None
    tools = Tools(task.threads, Gpu(plan.dataset.hardware), Cache(plan.results, plan.run, afresh=plan.afresh), keys)
    for entry in with_progress(plan.entries, len(plan.entries), f"{plan.dataset.name}: records {done}"):
        try:
            work(entry, tools)
        except Exception as error:
            error.add_note(entry.id)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.debug("%s failed", entry.id, exc_info=error)
            first_trouble = first_trouble or error
    task.say(*(f"{plan.dataset.name}: {notice}" for notice in tools.gpu.notices))
    if first_trouble:
        raise first_trouble


@contextmanager
def working_on(plan: Plan, entry: Entry, record: Record, tools: Tools) -> Iterator[Job]:
    """Yields a job, and stores its findings and files in the record. An uncaught fault rejects the record."""
    started, scratch = time.monotonic(), plan.folder / f"scratch-{uuid.uuid4().hex}"
    scratch.mkdir(parents=True)
    job = Job(
        record=record,
        path=Path(entry.path),
        source=plan.source_of(entry),
        dataset=plan.dataset,
        findings=Findings(repairing=True, earlier=record.findings),
        files=StoredFiles(plan.results, scratch, record.files),
        scratch=scratch,
        share=plan.batches[0].share,
        is_recheck=not plan.batches[0].converts,
        lengths={episode.number: episode.frames for episode in record.episodes},
        filtered={episode.number: episode.filtered for episode in record.episodes if episode.filtered},
        fingerprints={episode.number: episode.fingerprint for episode in record.episodes if episode.fingerprint},
        used=record.source_files.keys() - record.not_carried,
        **tools._asdict(),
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
    record.findings = job.recorded(job.findings)
    record.files = dict(sorted(job.files.states.items())) if ships else {}
    record.not_carried = [name for name in record.source_files if not ships or name not in job.used]
    record.episodes = [
        EpisodeOutcome(
            number=number,
            frames=frames,
            kept=ships and number not in faulty and number not in job.filtered,
            filtered=job.filtered.get(number),
            fingerprint=job.fingerprints.get(number),
        )
        for number, frames in job.lengths.items()
    ]
    if ships:
        record.status = "partial" if record.faults else "converted"
    else:
        record.status = "rejected" if record.faults else "filtered"


def _portable(message: str, job: Job) -> str:
    """Removes folders and memory addresses from a library's message, as a release must not depend on either."""
    for folder in (job.scratch.absolute(), job.scratch, job.path.absolute().parent):
        message = message.replace(f"{folder}/", "") if len(folder.parts) > 1 else message
    return re.sub(r" at 0x[0-9a-f]+", "", message)
