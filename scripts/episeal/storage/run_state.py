"""The state of a run: what each of its jobs did, and what it has to say.

A job's own output may go to a cluster's log, so the launcher prints the messages at the end. Each job has a file of
its own, since appending to one from several machines is not safe.
"""

import os
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from episeal.model.findings import some
from episeal.recipe.mistakes import Mistake
from episeal.runtime.progress import log
from episeal.storage import files
from episeal.storage.plan import Plan
from episeal.storage.results import Results

AGAIN = "run the same command again; finished records are kept."
COMMAND = "EPISEAL_COMMAND"  # the variable through which a job knows how its user starts a run


class JobState(BaseModel):
    """The outcome of one job.

    A killed job stays `started`. One that `refused` exits successfully, and a later job raises its `error`.
    `records` names some of those that it works on, if it is one of several such jobs.
    """

    format_version: Literal[1] = 1
    step: str
    export: str = ""
    records: str = ""
    started_ns: int = Field(default_factory=time.time_ns)
    status: Literal["started", "done", "refused", "failed"] = "started"
    messages: list[str] = []
    error: str = ""
    mistakes: list[Mistake] = []
    log: str = ""


@dataclass
class Task:
    """What a step is given. `part` names its plan within the run, and `export` is the format of an export's step."""

    step: str
    plan: Plan
    part: str
    threads: int = 1
    export: str = ""
    state: JobState = field(init=False)

    def __post_init__(self) -> None:
        self._path = _folder(self.plan.results, self.plan.run) / f"{self.step}.{self.part}.json"
        earlier_attempt = _read(self._path).messages if self._path.exists() else []
        records = some([entry.id for entry in self.plan.entries]) if self.part.startswith(("batch", "record")) else ""
        self.state = JobState(step=self.step, export=self.export, records=records, messages=earlier_attempt)

    def say(self, *messages: str) -> None:
        for message in messages:
            log.debug(message)
            self.state.messages.append(message)
        self.save()

    def save(self) -> None:
        try:
            files.write_text(self._path, self.state.model_dump_json())
        except OSError:  # the messages must reach the user even if the disk is full
            log.error("\n".join([*self.state.messages, self.state.error]).strip())


def _folder(results: Results, run: str) -> Path:
    return results.plan(run).with_name("jobs")


def _read(path: Path) -> JobState:
    return JobState.model_validate_json(path.read_bytes())


def job_states(results: Results, run: str, step: str = "*") -> list[JobState]:
    paths = _folder(results, run).glob(f"{step}.*.json")
    return sorted((_read(path) for path in paths if not path.name.startswith(".")), key=lambda job: job.started_ns)


def forget_jobs(results: Results, run: str) -> None:
    files.remove(_folder(results, run))


def note_command(recipes: list[Path], program: str) -> None:
    options = shlex.join(["--configfile", *map(str, recipes)]) if recipes else ""
    os.environ[COMMAND] = f"{program} {{}} {options}".strip()


def command(*words: str) -> str:
    """Return the command line that runs these targets, ready to paste."""
    return os.environ.get(COMMAND, "episeal run {}").replace("{}", shlex.join([*words, "--cores", "1"]), 1)
