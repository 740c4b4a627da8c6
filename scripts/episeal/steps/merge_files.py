"""Writes and proves one job's share of a large release's data files, into the cache."""

from episeal.kinds import release_steps
from episeal.model.findings import Findings
from episeal.storage.run_state import Task
from episeal.work.build import Build


def merge_files(task: Task) -> None:
    """Cache this share's files. One that fails its proof is not cached, so `merge` remakes it and reports why."""
    release_steps(task.plan.dataset.kind).make_files(Build(task.plan, task.threads), Findings())
